"""Measure and prune every area of the cache."""

import contextlib
import math
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kerneldiff.errors import InputError
from kerneldiff.options import Options
from kerneldiff.sources.archives import unpacked
from kerneldiff.sources.release import blobs
from kerneldiff.support import read_record, temporary_name, writing_to

# Nothing else is touched, in case the cache was pointed at a folder with other things in it.
_AREA = re.compile(r"[a-z-]+-v\d+")
_SHARD = re.compile(r"[0-9a-f]{2}")
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Area:
    name: str
    entries: int
    size: int  # Bytes. A file that is linked from several places counts once.


def cache_usage(options: Options) -> list[Area]:
    counted: set[int] = set()
    return [_measure(area.name, list(_entries(area)), counted) for area in _areas(options)]


def prune_cache(options: Options, older_than_days: float | None = None) -> list[Area]:
    """Remove what has not been used for that long, or everything. Returns what was removed."""
    if older_than_days is not None and not 0 <= older_than_days < math.inf:
        raise InputError(f"The age to prune at must be 0 days or more, not {older_than_days:g}")
    cutoff = math.inf if older_than_days is None else time.time() - older_than_days * _DAY_SECONDS
    counted: set[int] = set()
    removed = []
    # Files go last, when it is known which of them the remaining archives still need.
    for area in sorted(_areas(options), key=lambda area: area.name == blobs.AREA):
        stale = [entry for entry in _entries(area) if _last_use(entry, area) < cutoff]
        if area.name == blobs.AREA:
            needed = _needed_files(options)
            stale = [entry for entry in stale if entry.parent.name + entry.name not in needed]
        if stale:
            removed.append(_measure(area.name, stale, counted))
        for entry in stale:
            _remove(entry)
    return sorted(removed, key=lambda area: area.name)


def _areas(options: Options) -> list[Path]:
    return [path for path in _children(options.cache) if _AREA.fullmatch(path.name)]


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _entries(area: Path) -> Iterator[Path]:
    if (area / "CACHEDIR.TAG").exists():  # Another tool's cache: it goes whole or not at all.
        yield area
        return
    for child in _children(area):
        if _SHARD.fullmatch(child.name) and _is_folder(child):
            yield from _children(child)
        elif child.suffix != ".lock":  # Another run may be holding it.
            yield child


def _last_use(entry: Path, area: Path) -> float:
    paths = [entry, *entry.glob("*"), *entry.glob("*/*")] if entry == area else [entry]
    return max((status.st_mtime for status in _statuses(paths)), default=math.inf)


def _needed_files(options: Options) -> set[str]:
    manifests = map(read_record, _children(options.cache / unpacked.AREA))
    return {digest for manifest in manifests if manifest for digest in manifest.values()}


def _statuses(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    for path in paths:
        with contextlib.suppress(OSError):  # Another run may have just removed it.
            yield path.lstat()


def _files(entry: Path) -> Iterator[Path]:
    yield entry
    for parent, _, names in os.walk(entry) if _is_folder(entry) else ():
        yield from (Path(parent, name) for name in names)


def _measure(name: str, entries: list[Path], counted: set[int]) -> Area:
    size = 0
    for status in _statuses(file for entry in entries for file in _files(entry)):
        if stat.S_ISREG(status.st_mode) and status.st_ino not in counted:
            counted.add(status.st_ino)
            size += status.st_size
    return Area(name, len(entries), size)


def _remove(entry: Path) -> None:
    """A folder is renamed first, so that no run finds half of it."""
    with writing_to(entry.parent), contextlib.suppress(FileNotFoundError):
        if not _is_folder(entry):
            entry.unlink()
            return
        area = entry if _AREA.fullmatch(entry.name) else entry.parent
        doomed = entry.rename(temporary_name(entry.parent))
        area.mkdir(exist_ok=True)
        shutil.rmtree(doomed.rename(area / doomed.name))
