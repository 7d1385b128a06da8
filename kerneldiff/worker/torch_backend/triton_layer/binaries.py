"""Compiles a kernel for a GPU once, whichever of a package's releases and workers launch it.

Triton's own key for a binary leaves out some of what a kernel's names mean, so that one release
could run another's code. Ours is the front end's IR, which holds all of that and no line numbers.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import triton
from triton.compiler import ASTSource, make_backend

from .compiling import front_end

_THREADS = 4  # The compiler's later stages let go of Python's lock.


class Binaries:
    def __init__(self, folder: str) -> None:
        self.on_miss: Callable[[], None] | None = None  # It is called once.
        self._folder, self._tritons = Path(folder), triton.compiler.compile
        self._pool: ThreadPoolExecutor | None = None
        os.environ.update(TRITON_CACHE_DIR=folder, TRITON_DISABLE_LINE_INFO="1")
        triton.compile = triton.compiler.compile = self._compile

    @contextlib.contextmanager
    def for_others(self) -> Iterator[None]:
        """Kernels are compiled side by side for other processes, and this one cannot use them."""
        with ThreadPoolExecutor(_THREADS) as self._pool:
            yield

    def _compile(self, source: Any, target: Any = None, options: Any = None, **rest: Any) -> Any:
        if not isinstance(source, ASTSource):  # A file of IR, which Triton keys by its text.
            return self._tritons(source, target, options, **rest)
        target = target or triton.runtime.driver.active.get_current_target()
        backend = make_backend(target)
        parsed = backend.parse_options({**(options or {}), **source.parse_options()})
        module = front_end(source, backend, parsed, target)
        key = hashlib.sha256(f"{target}{parsed.hash()}{module.str_nodebug()}".encode()).hexdigest()
        source.hash, source.make_ir = lambda: key, lambda *_: module
        claim = self._folder / f"{key}.claim"  # It is empty until the binary is there.

        def finish(waiting: int) -> Any:
            with claim.open("ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX | waiting)
                compiled = self._tritons(source, target, options, **rest)
                if not os.fstat(file.fileno()).st_size:
                    _build_launcher(compiled)
                    file.write(b"x")
                return compiled

        is_missing = not (claim.exists() and claim.stat().st_size)
        if self._pool:
            return self._pool.submit(finish, fcntl.LOCK_NB) if is_missing else claim
        if is_missing and self.on_miss:
            self.on_miss()
            self.on_miss = None
        try:
            return finish(0)
        finally:
            del source.make_ir  # A compiled kernel keeps its source.


def _build_launcher(compiled: Any) -> None:
    """It is C, and takes a fifth of the time. If this fails, the launch says why."""
    with contextlib.suppress(Exception):
        triton.runtime.driver.active.launcher_cls(compiled.src, compiled.metadata)
