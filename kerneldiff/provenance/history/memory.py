"""A finished history, kept under a digest of everything that went into it."""

import contextlib
import hashlib
import importlib.metadata
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import TypeAdapter

import kerneldiff
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Report
from kerneldiff.options import Options, silent
from kerneldiff.running.pythons import given_environment, installed_pythons
from kerneldiff.sources.series import Listed
from kerneldiff.sources.storage import cache_key, mark_used, read_record, write_record

# A release's dependencies are those of its date, which can still arrive for a while after it.
_SETTLES_IN = timedelta(days=3)
_LIBRARIES = ("libcst", "numpy", "autograd", "ml-dtypes")


class Memory:
    def __init__(self, package: str, listed: Sequence[Listed], options: Options) -> None:
        self._path: Path | None = None
        # These depend on the moment, on files outside the cache, or on hardware that may differ.
        fleeting = options.budget or options.repro or options.skeletons or options.scheduler
        if not fleeting and options.device == "cpu":
            key = cache_key(package, *map(repr, _ingredients(listed, options)))
            self._path = options.cache / "histories-v1" / key

    def recall(self) -> Report | None:
        if self._path is None or (stored := read_record(self._path)) is None:
            return None
        mark_used(self._path)
        return TypeAdapter(Report).validate_python(stored)

    def keep(self, report: Report) -> None:
        if self._path is not None:
            with contextlib.suppress(CouldNotCheck):  # On a full disk the report still counts.
                write_record(self._path, asdict(report))


def _ingredients(listed: Sequence[Listed], options: Options) -> Iterator[object]:
    yield [(item.version, item.fingerprint, item.yanked, item.date) for item in listed]
    neutral = replace(options, progress=silent, jobs=1, offline=False)
    yield {name: value for name, value in vars(neutral).items() if not callable(value)}
    own = Path(kerneldiff.__file__).parent
    rules = own / "rules" if (own / "rules").is_dir() else own.parent / "rules"
    files = [*own.rglob("*.py"), *own.rglob("*.toml"), *options.probes]
    files += [file for folder in (rules, *options.rules) for file in folder.glob("*.toml")]
    yield [_digest(file) for file in sorted(files)]
    yield [importlib.metadata.version(name) for name in _LIBRARIES]
    if options.static:
        return
    if options.python:
        yield given_environment(options.python).key
        return
    yield sorted(installed_pythons())
    yield sorted(item for item in os.environ.items() if item[0].startswith("PIP_"))
    now = datetime.now(UTC)
    if any(item.date is None or now - item.date < _SETTLES_IN for item in listed):
        yield now.date()


def _digest(file: Path) -> str:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError:
        return ""  # Whoever reads it for its content says what is wrong.
