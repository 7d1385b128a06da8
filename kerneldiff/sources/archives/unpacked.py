"""An archive's files in the cache: unpacked once, and again if the cache is damaged."""

import hashlib
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.sources.release.blobs import Blobs
from kerneldiff.support import mark_used, read_record, write_record

AREA = "archives-v1"
_WORTH_A_PROCESS = 512 * 1024  # Bytes of archive. A smaller one is done before Python starts.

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
        with self._obtain() as path:
            self._options.progress(f"Unpacking {self._what}")
            files = None if verify else _unpack_aside(path, self._options.cache)
            if not files:
                from kerneldiff.sources.archives.archive import unpack

                files = unpack(path, self._what, self._blobs, verify=verify)
        files = dict(sorted(files.items()))
        write_record(self._manifest, files)
        return files


def _unpack_aside(path: Path, cache: Path) -> dict[str, str] | None:
    """In a process of its own, because threads that unpack only hold each other up.

    None if that does not pay, or fails: unpacking here then gives the reason.
    """
    try:
        if path.stat().st_size < _WORTH_A_PROCESS:
            return None
        command = (sys.executable, "-P", "-m", "kerneldiff.sources.archives.archive", path, cache)
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        files: dict[str, str] = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return None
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
