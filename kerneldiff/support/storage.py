"""Writes that a crash, a full disk or another run cannot leave half done."""

import contextlib
import hashlib
import io
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from kerneldiff.errors import CouldNotCheck

TEMPORARY = ".tmp-"  # The prefix of whatever is still being written.


def temporary_name(folder: Path) -> Path:
    return folder / f"{TEMPORARY}{os.urandom(8).hex()}"


@contextlib.contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turn a full disk, or a folder that is read-only, into a message."""
    try:
        yield
    except OSError as error:
        raise CouldNotCheck(f"Cannot write to {place}: {error.strerror or error}") from error


@contextlib.contextmanager
def temporary_file(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file, which is removed afterwards unless it has been renamed."""
    path = temporary_name(folder)
    with writing_to(folder):
        try:
            file = path.open("xb")
        except FileNotFoundError:
            folder.mkdir(parents=True, exist_ok=True)
            file = path.open("xb")
        try:
            with file:
                yield path, file
        finally:
            path.unlink(missing_ok=True)


def write_atomically(path: Path, *parts: bytes, durable: bool = False) -> None:
    """`durable` also outlasts a power cut; a cache entry can simply be made again."""
    with temporary_file(path.parent) as (temporary, file):
        file.writelines(parts)
        file.flush()
        if durable:
            os.fsync(file.fileno())
        temporary.replace(path)


def write_once(name: str, data: bytes) -> None:
    """Quickly, for the many small files of an archive, which another process may be writing too.

    Its file is left in place: to rename over a file makes ext4 write the new one to disk at once.
    """
    temporary = f"{name.rpartition('/')[0]}/{TEMPORARY}{os.urandom(8).hex()}"
    try:
        with io.FileIO(temporary, "x") as file:
            is_whole = file.write(data) == len(data)
        if is_whole and not os.access(name, os.F_OK):
            return os.rename(temporary, name)  # noqa: PTH104
    except OSError:
        pass  # Its folder is missing, or the usual way will say what is wrong.
    with contextlib.suppress(OSError):
        os.unlink(temporary)  # noqa: PTH108
    if not os.access(name, os.F_OK):
        write_atomically(Path(name), data)


def write_checked(path: Path, body: bytes) -> None:
    """Store bytes under a checksum, so that damage shows even when they still parse."""
    write_atomically(path, _checksum(body), body)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` stored, or None if it is missing or damaged."""
    try:
        with path.open("rb", buffering=0) as file:
            checksum, body = file.read(len(_checksum(b""))), file.read()
    except OSError:
        return None
    return body if checksum == _checksum(body) else None


def _checksum(body: bytes) -> bytes:
    return b"%08x\n" % zlib.crc32(body)


def write_record(path: Path, value: Any) -> None:
    write_checked(path, json.dumps(value, sort_keys=True).encode())


def read_record(path: Path) -> Any:
    """What `write_record` stored, or None if it is missing or damaged."""
    body = read_checked(path)
    return None if body is None else json.loads(body)


def mark_used(path: Path) -> None:
    """Pruning goes by modification time."""
    with contextlib.suppress(OSError):
        os.utime(path)


def cache_key(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
