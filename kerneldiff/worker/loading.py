"""Finds an object in a release, with only what it needs where the rest does not import."""

from __future__ import annotations

import functools
import hashlib
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .failures import Unavailable
from .lenient import LenientFinder, Loader
from .settings import WorkerSettings
from .stand_ins import require

_MOST_NAMED = 4


def load(
    module: str, qualname: str, settings: WorkerSettings, path: str = ""
) -> tuple[object, tuple[str, ...]]:
    """The object, and notes for the user. Call it under `stand_ins.refusing_stand_ins`."""
    finder = _finder(settings.root)
    try:
        loaded = _import(module, Path(settings.root, path) if path else None, finder)
        found: object = loaded
        for name in filter(None, qualname.split(".")):
            found = require(getattr(found, name))
    except (Exception, SystemExit) as error:
        raise finder.explain(error) from error
    return found, _notes(loaded.__name__, finder)


def import_leniently(settings: WorkerSettings) -> None:
    """From now on, a plain `import` of the release's modules is as lenient as `load`."""
    _finder(settings.root)


@functools.cache
def _finder(root: str) -> LenientFinder:
    finder = LenientFinder(root)
    place = next(n for n, other in enumerate(sys.meta_path) if other is PathFinder)
    sys.meta_path.insert(place, finder)
    return finder


def _import(name: str, file: Path | None, finder: LenientFinder) -> ModuleType:
    if file is None:
        module = importlib.import_module(name)
        places = [vars(module).get("__file__") or "", *vars(module).get("__path__", ())]
        if not any(finder.owns(place) for place in places):
            raise Unavailable(f"{name} is not a module of this release")
        return module
    if not (file.parent / "__init__.py").exists() and str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # A script imports its neighbours by their bare names.
    return importlib.import_module(name) if _leads_to(name, file) else _import_file(file, finder)


def _leads_to(name: str, file: Path) -> bool:
    if name in sys.modules:
        return vars(sys.modules[name]).get("__file__") == str(file)
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError, SyntaxError):
        return False
    return spec is not None and spec.origin == str(file)


def _import_file(file: Path, finder: LenientFinder) -> ModuleType:
    """For a file that its own name does not reach. Its folder serves as its package."""
    package = "_release_" + hashlib.sha256(bytes(file.parent)).hexdigest()[:12]
    if package not in sys.modules:
        folder = ModuleSpec(package, None, is_package=True)
        folder.submodule_search_locations = [str(file.parent)]
        sys.modules[package] = importlib.util.module_from_spec(folder)
    name = f"{package}.{file.name.replace('.', '_')}"
    if name not in sys.modules:
        loader = Loader(name, str(file), finder)
        spec = ModuleSpec(name, loader, origin=str(file))
        spec.has_location = True
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _notes(module: str, finder: LenientFinder) -> tuple[str, ...]:
    parts = module.split(".")
    chain = [".".join(parts[: n + 1]) for n in range(len(parts))]
    gaps = [gap for name in chain for gap in finder.gaps.get(name, ())]
    missing = sorted({_outermost_missing(gap.missing_module) for gap in gaps} - {""})
    failures = [str(gap) for gap in gaps if not gap.missing_module]
    notes = []
    if missing:
        more = " and others" if len(missing) > _MOST_NAMED else ""
        notes.append(f"loaded without {', '.join(missing[:_MOST_NAMED])}{more}")
    if failures:
        notes.append(f"loaded without statements that fail on import ({failures[0]})")
    return tuple(notes)


def _outermost_missing(module: str) -> str:
    package = module.partition(".")[0]
    return module if package in sys.modules else package
