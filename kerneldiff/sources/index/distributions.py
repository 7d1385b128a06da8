"""The files that an index offers, and which of them stands for a version."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from kerneldiff.sources.archives.archive import SUFFIXES


@dataclass(frozen=True, kw_only=True)
class Distribution:
    filename: str
    version: Version
    url: str  # Without a login.
    hashes: Mapping[str, str] = field(default_factory=dict)
    size: int | None = None
    upload_time: datetime | None = None
    yanked: bool = False
    requires_python: str | None = None

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def path(self) -> Path | None:
        return local_path(self.url)


def local_path(location: str) -> Path | None:
    """The path that a location names, or None if it is on a server."""
    if location.startswith("file:"):
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(location).path))
    return None if "://" in location else Path(location)


def version_in(filename: str, project: str) -> Version | None:
    """None unless the file is a wheel or an sdist of the project."""
    project = canonicalize_name(project)
    try:
        if filename.endswith(".whl"):
            name, version, _, _ = parse_wheel_filename(filename)
            return version if name == project else None
        suffix = next((s for s in SUFFIXES if filename.endswith(s)), None)
        words = filename.removesuffix(suffix).split("-") if suffix else []
        for count in range(1, len(words)):
            if canonicalize_name("-".join(words[:count])) == project:
                return Version("-".join(words[count:]))
    except (InvalidWheelFilename, InvalidVersion):
        pass
    return None


def usable_hashes(hashes: Mapping[str, str]) -> dict[str, str]:
    """The one hash to verify: sha256 if it is there."""
    known = {n: v.lower() for n, v in hashes.items() if v.isascii() and v.isalnum()}
    for name in ("sha256", "sha512", "sha384", "sha224", "sha1", "md5"):
        if name in known and name in hashlib.algorithms_available:
            return {name: known[name]}
    return {}


def merged(files: Iterable[Distribution]) -> list[Distribution]:
    """One entry a file name. The first place wins; a later one may add its date and yanking."""
    by_name: dict[str, Distribution] = {}
    for file in files:
        first = by_name.setdefault(file.filename, file)
        if first is not file:
            by_name[file.filename] = replace(
                first,
                upload_time=first.upload_time or file.upload_time,
                yanked=first.yanked or file.yanked,
            )
    return sorted(by_name.values(), key=lambda file: (file.version, file.filename))


def best_wheel(files: Sequence[Distribution]) -> Distribution | None:
    """A pure wheel, else one for this machine, else any: they all hold the same Python."""
    wheels = [file for file in files if file.is_wheel]
    if len(wheels) < 2:
        return next(iter(wheels), None)
    from packaging.tags import sys_tags

    supported = set(sys_tags())
    platforms = {tag.platform for tag in supported}

    def rank(file: Distribution) -> tuple[bool, ...]:
        tags = parse_wheel_filename(file.filename)[3]
        offered = {tag.platform for tag in tags}
        return file.yanked, "any" not in offered, not tags & supported, not offered & platforms

    return min(wheels, key=rank)


def compiled_wheel(files: Sequence[Distribution]) -> Distribution | None:
    """The platform wheel that pip would install here."""
    wheels = [file for file in files if file.is_wheel and not file.filename.endswith("-any.whl")]
    if not wheels:
        return None
    from packaging.tags import sys_tags

    by_tag = {tag: file for file in wheels for tag in parse_wheel_filename(file.filename)[3]}
    return next((by_tag[tag] for tag in sys_tags() if tag in by_tag), None)


def best_file(files: Sequence[Distribution]) -> Distribution:
    """Of one version's files, the sdist, or a wheel where there is none."""
    offered = [file for file in files if not file.yanked] or files
    return next((f for f in offered if not f.is_wheel), None) or best_wheel(offered) or offered[0]
