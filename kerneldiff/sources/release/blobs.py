"""Files kept by content, so that releases share the ones they have in common."""

import hashlib
import io
import os
from collections.abc import Callable
from pathlib import Path

from kerneldiff.sources.release.model import content_digest, file_digest
from kerneldiff.support import MIB, temporary_file, write_atomically, write_once

AREA = "files-v1"

_verified: dict[str, tuple[int, int]] = {}  # Size and modification time when last hashed.


class Blobs:
    def __init__(self, cache: Path) -> None:
        self.folder = cache / AREA

    def path(self, digest: str) -> Path:
        return Path(self._name(digest))

    def get(self, digest: str) -> bytes | None:
        """None if it is missing or damaged."""
        name = self._name(digest)
        try:
            with io.FileIO(name) as file:
                data = file.readall()
                status = os.fstat(file.fileno())
        except OSError:
            return None
        state = len(data), status.st_mtime_ns
        if _verified.get(name) != state:
            if content_digest(data) != digest:
                return None
            _verified[name] = state
        return data

    def is_sound(self, digest: str) -> bool:
        name, path = self._name(digest), self.path(digest)
        try:
            status = path.stat()
            state = status.st_size, status.st_mtime_ns
            if _verified.get(name) != state and file_digest(path) == digest:
                _verified[name] = state
        except OSError:
            return False
        return _verified.get(name) == state

    def put(self, data: bytes, *, verify: bool = False) -> str:
        """Without `verify`, a file that is there is trusted until it is read."""
        digest = content_digest(data)
        if verify:
            if not self.is_sound(digest):
                write_atomically(self.path(digest), data)
        elif not os.access(name := self._name(digest), os.F_OK):
            write_once(name, data)
        return digest

    def _name(self, digest: str) -> str:
        """Needed for every file of every archive, where a `Path` would cost as much as hashing."""
        return f"{self.folder}/{digest[:2]}/{digest[2:]}"

    def put_stream(self, read: Callable[[int], bytes], size: int) -> str:
        """For a file too large to hold in memory."""
        hasher = hashlib.sha1(b"blob %d\0" % size)
        with temporary_file(self.folder) as (temporary, file):
            while chunk := read(MIB):
                hasher.update(chunk)
                file.write(chunk)
            file.flush()
            path = self.path(hasher.hexdigest())
            path.parent.mkdir(exist_ok=True)
            temporary.replace(path)
        return hasher.hexdigest()
