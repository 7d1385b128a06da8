"""An archive's files in the cache: unpacked once, and again if the cache is damaged."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.sources.blobs import Blobs
from kerneldiff.sources.storage import mark_used, read_record, write_record

AREA = "archives-v1"

Obtain = Callable[[], AbstractContextManager[Path]]


class Unpacked:
    """`key` stands for the archive's content; `obtain` is called only when it is needed."""

    def __init__(self, key: str, what: str, obtain: Obtain, options: Options) -> None:
        self._what, self._obtain, self._options = what, obtain, options
        self._blobs = Blobs(options.cache)
        self._manifest = options.cache / AREA / key
        self._repairing = threading.Lock()
        self.files: dict[str, str] = read_record(self._manifest) or self._unpack(verify=False)
        mark_used(self._manifest)

    def load(self, digest: str) -> bytes:
        data = self._blobs.get(digest)
        if data is None:
            with self._repairing:
                if self._blobs.get(digest) is None:
                    self._unpack(verify=True)
            data = self._blobs.get(digest)
        if data is None:
            raise CouldNotCheck(f"{self._what} changed while it was being read; run again")
        return data

    def _unpack(self, *, verify: bool) -> dict[str, str]:
        from kerneldiff.sources.archive import unpack

        with self._obtain() as path:
            self._options.progress(f"Unpacking {self._what}")
            files = dict(sorted(unpack(path, self._what, self._blobs, verify=verify).items()))
        write_record(self._manifest, files)
        return files


def unpack_local(path: Path, options: Options, sha256: str | None = None) -> Unpacked:
    try:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    if sha256 and found != sha256:
        raise CouldNotCheck(f"{path} has the wrong hash: sha256 {found}, expected {sha256}")
    return Unpacked(found, path.name, lambda: nullcontext(path), options)
