"""One declaration of one package."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kerneldiff.errors import InputError
from kerneldiff.sources import parse_requirement

_ARCHIVE = re.compile(r"(?:.*/)?([^/]+?)-(\d[^-/]*)(?:-[^/]+\.whl|\.tar\.\w+|\.tgz|\.zip)")


@dataclass(frozen=True)
class Dependency:
    name: str
    specifier: SpecifierSet
    path: Path
    line: int
    direct: bool  # Not from a lock or constraints file.
    applies: bool  # Its marker holds on this machine.
    source: str | None = None  # A git URL or an archive, which takes the index's place.

    @property
    def pinned(self) -> Version | None:
        for clause in sorted(self.specifier, key=str):
            if clause.operator in ("==", "==="):
                try:
                    return Version(Version(clause.version).public)  # An index has no `+cpu`.
                except InvalidVersion:
                    continue
        return _version_in(self.source) if self.source else None

    @property
    def exact(self) -> str | Version | None:
        """What an install takes, if there is no choice."""
        return self.source or self.pinned


def choose(dependencies: Iterable[Dependency], name: str) -> Dependency | None:
    """The first that holds on this machine and is exact, else the nearest to that."""
    own = (dependency for dependency in dependencies if dependency.name == name)
    return min(own, key=lambda d: (d.exact is None, not d.applies, not d.specifier), default=None)


def declared(
    text: str, path: Path, line: int, *, direct: bool, source: str | None = None
) -> Iterator[Dependency]:
    """From a requirement as pip takes it. A folder, or a URL with no name, declares nothing."""
    location, _, marker = text.partition("; ")
    if name := _name_in(location.strip()):
        source, text = location.strip(), f"{name}; {marker}" if marker else name
    if requirement := parse_requirement(text):
        name, source = (
            canonicalize_name(requirement.name),
            _located(source or requirement.url, path),
        )
        yield Dependency(
            name, requirement.specifier, path, line, direct, _applies(requirement), source
        )
    elif not re.search(r"\$\{|^\s*(\.|[\w+:.~-]*[/\\]|\S+ *@)", text):
        # Passing over a mistyped pin would check against another release.
        raise InputError(f"{path}, line {line}: not a valid requirement")


def git_source(url: Any, revision: Any, folder: Any = None) -> str:
    """In pip's spelling."""
    source = f"git+{str(url).removeprefix('git+')}" + (f"@{revision}" if revision else "")
    return source + (f"#subdirectory={folder}" if folder else "")


def _applies(requirement: Requirement) -> bool:
    try:
        return requirement.marker is None or requirement.marker.evaluate()
    except (ValueError, KeyError):
        return False


def _name_in(location: str) -> str | None:
    """Of a bare URL or archive."""
    if re.match(r"[\w.-]+ *(\[.*\])? *@", location):
        return None
    address, _, fragment = location.partition("#")
    if egg := parse_qs(fragment).get("egg"):
        return egg[0]
    archive = _ARCHIVE.fullmatch(address.partition("?")[0])
    return archive[1] if archive else None


def _located(source: str | None, path: Path) -> str | None:
    """A folder is the project's own code, and no release."""
    if not source or source.startswith("git+") or re.match("https?://", source):
        return source
    if not _ARCHIVE.fullmatch(source.partition("#")[0]):
        return None
    return source if "://" in source else str(path.parent / source)


def _version_in(source: str) -> Version | None:
    address = unquote(re.split("[#?]", source)[0])
    archive = _ARCHIVE.fullmatch(address)
    text = archive[2] if archive else address.rpartition("@")[2]
    try:
        return Version(Version(text).public) if "." in text else None
    except InvalidVersion:
        return None


def line_of(pattern: str, text: str, start: int = 1) -> int:
    lines = enumerate(text.split("\n")[start - 1 :], start)
    code = ((number, line) for number, line in lines if not line.lstrip().startswith("#"))
    return next((number for number, line in code if re.search(pattern, line)), start)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def as_table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
