"""A release's files on disk, for a worker to import."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources.release.blobs import Blobs
from kerneldiff.sources.release.model import Release
from kerneldiff.support import (
    cache_key,
    mark_used,
    read_record,
    temporary_name,
    write_record,
    writing_to,
)

AREA = "trees-v1"


def write_tree(release: Release, options: Options) -> Path:
    """The folder is shared and must not be written to. Its files are hard links into the cache."""
    from filelock import FileLock

    release = _with_metadata(release)
    key = cache_key(*(f"{path}\0{digest}" for path, digest in sorted(release.files.items())))
    entry = options.cache / AREA / key
    root, stamp = entry / "root", entry / "stamp"
    with writing_to(entry):
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            if (recorded := read_record(stamp)) is None or recorded != _stamp(root, release):
                _write(root, release, Blobs(options.cache))
                write_record(stamp, _stamp(root, release))
    mark_used(entry)
    return root


@lru_cache(maxsize=64)
def cached_loader(release: Release, cache: Path) -> Callable[[str], bytes]:
    """In place of its `load`, for another process, which has no archive or repository open."""
    blobs = Blobs(cache.absolute())
    with writing_to(blobs.folder):
        for digest in release.files.values():
            _keep(release, digest, blobs)
    return partial(_load, blobs)


def _load(blobs: Blobs, digest: str) -> bytes:
    if (data := blobs.get(digest)) is None:
        raise CouldNotCheck(f"{blobs.path(digest)} left the cache during the run")
    return data


def _keep(release: Release, digest: str, blobs: Blobs) -> None:
    if not blobs.is_sound(digest):
        blobs.put(release.load(digest), verify=True)


def _with_metadata(release: Release) -> Release:
    """Many packages ask `importlib.metadata` for their own version when they are imported."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", release.name).lower()[:100]
    path = f"{release.import_roots[0]}/{name}.dist-info/METADATA".lstrip("/")
    if path in release.files:
        return release
    version = "".join((release.packaged_version or "0").split())
    text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    declared = release.packaged_version or {"pyproject.toml", "setup.py"} & release.files.keys()
    return release.with_files({path: text.encode()}, release.version) if declared else release


def _stamp(root: Path, release: Release) -> str | None:
    """Changes when a file is edited, replaced or lost."""
    hasher = hashlib.sha256()
    try:
        for path in sorted(release.files):
            status = os.lstat(f"{root}/{path}")
            hasher.update(b"%d %d\n" % (status.st_size, status.st_mtime_ns))
    except OSError:
        return None
    return hasher.hexdigest()


def _write(root: Path, release: Release, blobs: Blobs) -> None:
    for leftover in root.parent.iterdir():
        if leftover.is_dir():
            shutil.rmtree(leftover)
    draft = temporary_name(root.parent)
    for folder in {path.rpartition("/")[0] for path in release.files} | {""}:
        (draft / folder).mkdir(parents=True, exist_ok=True)
    for path, digest in release.files.items():
        _keep(release, digest, blobs)
        try:
            os.link(blobs.path(digest), f"{draft}/{path}")
        except OSError:  # The file system has no links, or this file has too many.
            (draft / path).write_bytes(release.load(digest))
    draft.rename(root)
