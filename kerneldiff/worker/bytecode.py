"""Bytecode that all workers share and none can write.

Compiling a framework takes several times as long as importing it, and a worker may not write
`.pyc` files. So it sends each module's source to its supervisor, which compiles it once and keeps
the result under the source's hash. Compiling runs none of the code.
"""

from __future__ import annotations

import _imp
import contextlib
import hashlib
import marshal
import os
import threading
import zlib
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any, BinaryIO

from .frames import receive, send

_LONGEST_SOURCE = 4 << 20
_MOST_STORED = 512 << 20  # Bytes that one worker may add to the cache.


def compile_through(requests: int, replies: int) -> None:
    """In the worker: have the supervisor compile what has no `.pyc`."""
    asking, answers = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
    compile_here = SourceFileLoader.source_to_code
    owner, lock = os.getpid(), threading.Lock()

    def source_to_code(loader: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        suits = isinstance(data, bytes) and len(data) <= _LONGEST_SOURCE and isinstance(path, str)
        if suits and os.getpid() == owner and lock.acquire(blocking=False):
            try:
                send(asking, data)
                compiled = receive(answers)
            finally:
                lock.release()
            if compiled:
                code = marshal.loads(compiled)
                _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
                return code
        return compile_here(loader, data, path, *args, **kwargs)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]


def answer(requests: BinaryIO, replies: BinaryIO, cache: Path) -> None:
    """In the supervisor: serve one worker. An empty reply leaves the compiling to it."""
    folder = cache / MAGIC_NUMBER.hex()
    stored = 0
    with contextlib.suppress(OSError):
        os.utime(folder)  # Pruning goes by this.
    with contextlib.suppress(OSError), requests, replies:
        while (source := receive(requests, _LONGEST_SOURCE)) is not None:
            digest = hashlib.sha256(source).hexdigest()
            entry = folder / digest[:2] / digest[2:]
            compiled = _read(entry)
            if not compiled and stored < _MOST_STORED and (compiled := _compile(source)):
                stored += max(len(compiled), 4096)
                _write(entry, compiled)
            send(replies, compiled)


def _compile(source: bytes) -> bytes:
    try:
        return marshal.dumps(compile(source, "<module>", "exec", dont_inherit=True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return b""


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _read(entry: Path) -> bytes:
    try:
        data = entry.read_bytes()
    except OSError:
        return b""
    return data[4:] if data[:4] == _checksum(data[4:]) else b""


def _write(entry: Path, compiled: bytes) -> None:
    # The checksum stands in for an atomic write: a partial entry reads as none.
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(_checksum(compiled) + compiled)
