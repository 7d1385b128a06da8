"""The packages that a release needs: those it declares, and the well-known ones it imports."""

import functools
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kerneldiff.options import Options
from kerneldiff.sources import Release, build_system, exact_version, is_buildable
from kerneldiff.static import is_test_path

_FRAMEWORKS = frozenset({"jax", "jaxlib", "torch", "triton"})


@dataclass(frozen=True)
class Needs:
    requirements: frozenset[str]  # Without markers.
    provided: frozenset[str]  # The release itself, which a dependency may ask for in turn.
    notes: tuple[str, ...]
    forced: frozenset[str] = frozenset()  # Those of the requirements that no policy may replace.


@functools.cache
def known() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("packages.toml").read_text())


def is_listed(name: str, kind: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in known()[kind])


def name_of(requirement: str) -> str:
    return Requirement(requirement).name


def package_of(module: str) -> str:
    """A guess, which is never enough to install it."""
    return str(known()["modules"].get(module) or canonicalize_name(module))


def needs_of(release: Release, imports: frozenset[str], python: str, options: Options) -> Needs:
    device = options.device
    declared, _ = _declared(release, python)
    own = _own_packages(release)
    wanted, notes = [Requirement("numpy")], []
    if "jax" in own:
        imports |= {"jaxlib"}  # Older releases of JAX leave it to an extra.
    if options.build and is_buildable(release):
        declared += _build_tools(release, python, {one.name for one in declared})
    if "cuda" in imports and _imports_cutile(release):
        imports |= {"cuda.tile"}
    for requirement in declared:
        name = requirement.name
        if name in own:
            continue
        if requirement.url:
            notes.append(f"{name} is left out: only wheels from an index are installed")
        elif device == "cpu" and is_listed(name, "accelerator"):
            notes.append(f"{name} is left out: it needs an accelerator")
        elif device == "cpu" and is_listed(name, "torch_bound"):
            notes.append(f"{name} is left out: it is tied to one build of PyTorch")
        elif not is_listed(name, "heavy") or _is_imported(name, release, imports):
            wanted.append(requirement)

    names = {requirement.name for requirement in wanted}
    # A release that names one framework imports another only to convert or compare.
    on_jax = not {"jax", "jaxlib"}.isdisjoint(names | own)
    foreign = {"torch"} if on_jax else {"jax", "jaxlib"} if "torch" in names else set()
    if "torch" in names | (imports - foreign):
        imports |= {"packaging"}  # Many such releases compare versions with it, undeclared.
    elif device == "cpu":
        foreign.add("triton")
    for module in sorted(imports - foreign):
        found = provider(module, release, python, device)
        if not found or found.name in names:
            continue
        # An optional dependency waits until a call fails without it.
        light = module in known()["modules"] and not is_listed(found.name, "heavy")
        if light or module in _FRAMEWORKS:
            wanted.append(found)
    requirements = {spelled(requirement, device) for requirement in wanted}
    if device != "cpu" and "jax" in own:
        requirements |= _plugins(release, python, device)
    forced = frozenset(spelled(one, device) for one in forced_on(release, python, device))
    replaced = set(map(name_of, forced))
    if "jax" in replaced:
        replaced.add("jaxlib")  # JAX chooses its own.
    kept = {text for text in requirements if name_of(text) not in replaced}
    return Needs(forced | kept, frozenset(own), tuple(dict.fromkeys(notes)), forced)


def forced_on(release: Release, python: str, device: str) -> list[Requirement]:
    """`--old-with` or `--new-with`, and the one PyTorch that its binaries can load into."""
    forced = list(_parsed(release.run_with))
    if device == "cpu" and all(one.name != "torch" for one in forced):
        pins = [r for r in _declared(release, python)[0] if r.name == "torch" and exact_version(r)]
        if pins and _extends_torch_on_cpu(release):
            forced.append(pins[0])
    return forced


@functools.lru_cache(maxsize=64)
def _extends_torch_on_cpu(release: Release) -> bool:
    binaries = map(release.read, release.binaries)
    return any(b"libc10.so" in data and b"libc10_cuda.so" not in data for data in binaries)


def _build_tools(release: Release, python: str, declared: set[str]) -> list[Requirement]:
    """A build runs where the release will, so that both have the same PyTorch."""
    asked = (r for r in _parsed(build_system(release).requires) if _holds(r, python, ""))
    tools = {one.name: one for one in (*_parsed(tuple(known()["build_tools"])), *asked)}
    return [tool for name, tool in tools.items() if name not in declared]


@functools.lru_cache(maxsize=64)
def _imports_cutile(release: Release) -> bool:
    """Several packages share the top-level name `cuda`."""
    sources = (release.read(path) for path in release.files if path.endswith(".py"))
    return any(re.search(rb"\bcuda(\.| import )tile\b", source) for source in sources)


def provider(module: str, release: Release, python: str, device: str) -> Requirement | None:
    """The package of a top-level module, if the release names it or it is well known."""
    name = package_of(module)
    unusable = device == "cpu" and any(is_listed(name, k) for k in ("accelerator", "torch_bound"))
    if unusable or name in _own_packages(release) or module in _own_modules(release):
        return None
    declared, optional = _declared(release, python)
    named = [found for found in (*declared, *optional) if found.name == name and not found.url]
    if named:
        return min(named, key=_specialised)
    return Requirement(name) if module in known()["modules"] else None


def _specialised(requirement: Requirement) -> tuple[bool, bool]:
    """Extras for unusual hardware, or for testing, pin exact versions."""
    return "==" in str(requirement.specifier), '"cpu"' not in str(requirement.marker)


def spelled(requirement: Requirement, device: str) -> str:
    """With the extras that suit the device."""
    extras = {canonicalize_name(extra) for extra in requirement.extras}
    if device == "cpu":
        extras = {extra for extra in extras if not is_listed(extra, "accelerator_extras")}
    elif requirement.name == "jax" and not any(is_listed(e, "accelerator_extras") for e in extras):
        extras.add(known()["jax_extra"][device])
    brackets = f"[{','.join(sorted(extras))}]" if extras else ""
    return f"{requirement.name}{brackets}{requirement.specifier}"


def _plugins(release: Release, python: str, device: str) -> set[str]:
    """What a release of JAX itself needs for the device."""
    extra = known()["jax_extra"][device]
    return {spelled(r, device) for r in _parsed(release.requires) if _holds(r, python, extra)}


def _declared(release: Release, python: str) -> tuple[list[Requirement], list[Requirement]]:
    """Those that it always needs, and those of its extras."""
    always, optional = [], []
    for requirement in _parsed(release.requires):
        extras = re.findall(r'extra == "([^"]+)"', str(requirement.marker))
        if _holds(requirement, python, ""):
            always.append(requirement)
        elif any(_holds(requirement, python, extra) for extra in extras):
            optional.append(requirement)
    return always, optional


@functools.lru_cache(maxsize=256)
def _parsed(texts: Iterable[str]) -> tuple[Requirement, ...]:
    requirements = []
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        requirement.name = canonicalize_name(requirement.name)
        requirements.append(requirement)
    return tuple(requirements)


def _holds(requirement: Requirement, python: str, extra: str) -> bool:
    facts = {"python_version": python, "python_full_version": f"{python}.0", "extra": extra}
    try:
        return requirement.marker is None or requirement.marker.evaluate(facts)
    except (UndefinedComparison, UndefinedEnvironmentName, ValueError):
        return False


@functools.lru_cache(maxsize=64)
def _own_modules(release: Release) -> frozenset[str]:
    names = (release.module_name(path) for path in release.files if path.endswith(".py"))
    roots = [f"{root}/".lstrip("/") for root in release.import_roots]
    # A folder without an __init__.py yields to an installed package of its name.
    return frozenset(
        name
        for name in names
        if "." not in name
        and any(
            f"{r}{name}{end}" in release.files for r in roots for end in (".py", "/__init__.py")
        )
    )


def _own_packages(release: Release) -> set[str]:
    modules = known()["modules"]
    own = {modules[module] for module in _own_modules(release) if module in modules}
    name = canonicalize_name(release.name)
    # A folder's name says nothing of what it holds; a name on an index does.
    return own | {name} if release.installable and re.fullmatch(r"[a-z0-9-]+", name) else own


def _is_imported(name: str, release: Release, imports: frozenset[str]) -> bool:
    """Whether the reached code imports it, or any module does so unconditionally."""
    modules = {module for module, package in known()["modules"].items() if package == name}
    modules = modules or {name.replace("-", "_")}
    if modules & imports:
        return True
    statement = re.compile(rf"^(?:import|from) +(?:{'|'.join(modules)})\b".encode(), re.M)
    paths = (path for path in release.files if path.endswith(".py") and not is_test_path(path))
    return any(statement.search(release.read(path)) for path in paths)
