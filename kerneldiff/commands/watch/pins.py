"""What a project depends on, from its requirement, project and lock files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kerneldiff.commands.watch.table import parse_toml
from kerneldiff.errors import InputError
from kerneldiff.sources import dig, logical_lines, parse_requirement, poetry_requirements
from kerneldiff.support import read_text

USUAL_FILES = ("uv.lock", "poetry.lock", "requirements.txt", "pyproject.toml")

_INCLUDE = re.compile(r"(?:-([rc])|--([rc])(?:equirement|onstraint)\b)[\s=]*(.+)")
_LOCKED = re.compile(r"(?m)^\s*\[\[\s*package\s*\]\]")
_MEANT_AS_PIN = re.compile(r"\s*\w[\w.-]*\s*(\[.*\])?(\s*[=<>~!]|\s+v?\d+\.\d)")

Read = Callable[[Path], str | None]  # A file's text, or None if there is no such file.


@dataclass(frozen=True)
class Dependency:
    name: str
    specifier: SpecifierSet
    path: Path
    line: int
    direct: bool  # Not from a lock or constraints file.
    applies: bool  # Its marker holds on this machine.

    @property
    def pinned(self) -> Version | None:
        for clause in sorted(self.specifier, key=str):
            if clause.operator in ("==", "==="):
                try:
                    return Version(Version(clause.version).public)  # An index has no `+cpu`.
                except InvalidVersion:
                    continue
        return None


def read_file(path: Path) -> str | None:
    return read_text(path) if path.is_file() else None


def read_dependencies(paths: Sequence[Path], read: Read = read_file) -> list[Dependency]:
    found: list[Dependency] = []
    for path in paths:
        if (text := read(path)) is None:
            continue
        # Some tools name a requirements file .lock.
        is_lock = path.suffix == ".lock" and (path.name in USUAL_FILES or _LOCKED.search(text))
        if is_lock or path.suffix == ".toml":
            reader = _from_lock if is_lock else _from_pyproject
            found += reader(parse_toml(text, str(path)), text.split("\n"), path)
        else:
            found += _from_requirements(text, path, read, {path}, direct=True)
    return found


def choose(dependencies: Iterable[Dependency], name: str) -> Dependency | None:
    """The first that holds on this machine and is exact, else the nearest to that."""
    own = (dependency for dependency in dependencies if dependency.name == name)
    return min(own, key=lambda d: (d.pinned is None, not d.applies, not d.specifier), default=None)


def _dependency(requirement: Requirement, path: Path, line: int, direct: bool) -> Dependency:
    try:
        applies = requirement.marker is None or requirement.marker.evaluate()
    except (ValueError, KeyError):
        applies = False
    name = canonicalize_name(requirement.name)
    return Dependency(name, requirement.specifier, path, line, direct, applies)


def _from_requirements(
    text: str, path: Path, read: Read, seen: set[Path], direct: bool
) -> Iterator[Dependency]:
    for number, line in logical_lines(text):
        if include := _INCLUDE.fullmatch(line):
            name = include[3].strip("\"'").replace("\\", "/")
            inner = Path(os.path.normpath(path.parent / name))
            if inner in seen or "://" in name:
                continue
            seen.add(inner)
            if len(name) > 255 or (included := read(inner)) is None:
                raise InputError(f"{path}, line {number}: there is no file {name}")
            required = direct and "r" in include.group(1, 2)
            yield from _from_requirements(included, inner, read, seen, required)
        else:
            yield from _declared(line, path, number, direct)


def _declared(text: str, path: Path, line: int, direct: bool) -> Iterator[Dependency]:
    if requirement := parse_requirement(text):
        yield _dependency(requirement, path, line, direct)
    elif _MEANT_AS_PIN.match(text) and "${" not in text:
        # Passing over a mistyped pin would check against another release.
        raise InputError(f"{path}, line {line}: not a valid requirement")


def _from_lock(document: dict[str, Any], lines: list[str], path: Path) -> Iterator[Dependency]:
    """uv and Poetry both list `[[package]]` tables, each with its name above its version."""
    starts = [n for n, line in enumerate(lines, 1) if _LOCKED.match(line)]
    for package, start in zip(_listed(document.get("package")), starts, strict=False):
        source = dig(package, "source")
        if any(dig(source, kind) for kind in ("editable", "virtual")):
            continue  # The project itself.
        text = f"{dig(package, 'name')}=={dig(package, 'version')}"
        markers = _listed(dig(package, "resolution-markers") or dig(package, "markers"))
        marker = " or ".join(f"({m})" for m in markers if isinstance(m, str))
        if requirement := parse_requirement(f"{text}; {marker}") or parse_requirement(text):
            after = enumerate(lines[start : start + 8], start + 1)
            line = next((n for n, text in after if text.lstrip().startswith("version")), start)
            yield _dependency(requirement, path, line, direct=False)


def _from_pyproject(document: dict[str, Any], lines: list[str], path: Path) -> Iterator[Dependency]:
    groups = [
        dig(document, "project", "dependencies"),
        *_values(dig(document, "project", "optional-dependencies")),
        *_values(dig(document, "dependency-groups")),
    ]
    for text in (text for group in groups for text in _listed(group) if isinstance(text, str)):
        quoted = rf"""["']\s*{re.escape(text.partition(";")[0].strip())}\s*["';]"""
        yield from _declared(text, path, _line_of(quoted, lines), direct=True)
    poetry = dig(document, "tool", "poetry")
    for group in (poetry, *_values(dig(poetry, "group"))):
        table = dig(group, "dependencies")
        for text in poetry_requirements(table if isinstance(table, dict) else {}):
            if requirement := parse_requirement(text):
                line = _line_of(rf"""^\s*["']?{re.escape(requirement.name)}["']?\s*=""", lines)
                yield _dependency(requirement, path, line, direct=True)


def _line_of(pattern: str, lines: list[str]) -> int:
    code = ((n, line) for n, line in enumerate(lines, 1) if not line.lstrip().startswith("#"))
    return next((n for n, line in code if re.search(pattern, line)), 1)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _values(table: Any) -> list[Any]:
    return list(table.values()) if isinstance(table, dict) else []
