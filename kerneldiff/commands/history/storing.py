"""Results on disk, each under a digest of everything that went into it."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from pydantic import TypeAdapter

from kerneldiff.environments import given_environment, installed_pythons
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Report
from kerneldiff.options import Options
from kerneldiff.sources import Listed
from kerneldiff.support import cache_key, mark_used, read_record, write_record

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Stored = TypeVar("Stored", bound="DataclassInstance")

_FLEETING = ("progress", "notice", "started")
_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = ("libcst", "numpy", "autograd", "ml-dtypes", "tree-sitter-cuda")
# A release's dependencies are those of its date, which can still arrive for a while after it.
_SETTLES_IN = timedelta(days=3)


class StoredResult(Generic[Stored]):
    def __init__(self, kind: type[Stored], options: Options, ingredients: Iterable[object]) -> None:
        self._kind: type = kind
        self._path = options.cache / "histories-v1" / cache_key(*map(repr, ingredients))

    @property
    def is_filled(self) -> bool:
        return self._path.exists()

    def read(self) -> Stored | None:
        if (stored := read_record(self._path)) is None:
            return None
        mark_used(self._path)
        found: Stored = _adapter(self._kind).validate_python(stored)
        return found

    def write(self, value: Stored) -> None:
        with contextlib.suppress(CouldNotCheck):  # On a full disk the run goes on.
            write_record(self._path, asdict(value))


_adapter = functools.cache(TypeAdapter)


def report_slot(
    package: str, listed: Sequence[Listed], options: Options
) -> StoredResult[Report] | None:
    """None where it depends on the moment, on other files, or on hardware that may differ."""
    fleeting = options.budget or options.repro or options.skeletons or options.scheduler
    outside = options.workload or options.tests not in (None, "none")
    if fleeting or outside or options.device != "cpu":
        return None
    releases = [(item.version, item.fingerprint, item.yanked, item.date) for item in listed]
    settings = vars(replace(options, jobs=1, offline=False)) | dict.fromkeys(_FLEETING)
    machine = () if options.static else _environments(listed, options)
    code = digest_of_code(options), _digests([*options.probes, *filter(None, [options.calls])])
    return StoredResult(Report, options, (package, releases, settings, code, *machine))


def digest_of_code(options: Options, layers: Sequence[str] = ("",)) -> str:
    """Of these folders of kerneldiff, its model, its libraries and every rule."""
    rules = _PACKAGE / "rules" if (_PACKAGE / "rules").is_dir() else _PACKAGE.parent / "rules"
    files = {_PACKAGE / "model.py"}
    for pattern in ("*.py", "*.toml"):
        files.update(file for layer in layers for file in (_PACKAGE / layer).rglob(pattern))
    files.update(file for folder in (rules, *options.rules) for file in folder.glob("*.toml"))
    return cache_key(*_digests(sorted(files)), *map(importlib.metadata.version, _LIBRARIES))


def _environments(listed: Sequence[Listed], options: Options) -> Iterator[object]:
    if options.python:
        yield given_environment(options.python).key
        return
    yield sorted(installed_pythons(options))
    yield sorted(item for item in os.environ.items() if item[0].startswith("PIP_"))
    now = datetime.now(UTC)
    if any(item.date is None or now - item.date < _SETTLES_IN for item in listed):
        yield now.date()


def _digests(files: Iterable[Path]) -> list[str]:
    digests = []
    for file in files:
        with contextlib.suppress(OSError):  # Whoever reads it for its content says what is wrong.
            digests.append(f"{file.name} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    return digests
