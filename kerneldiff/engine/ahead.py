"""Puts cores to use while a round waits for its slowest entry point.

What a round checks depends on all the results before it, so that runs repeat. Meanwhile, the checks
that will probably come next are rehearsed. A near miss still leaves its compiled code cached.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping

from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.support import meanwhile


class Ahead:
    def __init__(
        self,
        jobs: int,
        guess: Callable[[], Mapping[Entry, Effort]],
        check: Callable[[Entry, Effort], object],
    ) -> None:
        self._guess, self._check = guess, check
        self._free = jobs // 2  # Each check keeps two releases busy.
        self._made: set[tuple[Entry, Effort]] = set()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def besides(self, cores: int, guess: Callable[[], Mapping[Entry, Effort]]) -> Iterator[None]:
        """While other work keeps these cores busy, the rest follow this guess."""
        with self._lock:
            usual, self._guess = self._guess, functools.cache(guess)
            self._free -= cores // 2
        self.fill()
        try:
            yield
        finally:
            with self._lock:
                self._guess = usual
                self._free += cores // 2

    def expect(self, efforts: Mapping[Entry, Effort]) -> None:
        """The checks of a round that begins."""
        with self._lock:
            self._free -= len(efforts)
            self._made.update(efforts.items())

    def release(self) -> None:
        """A check has ended."""
        with self._lock:
            self._free += 1

    def fill(self) -> None:
        with self._lock:
            guesses = self._guess().items() if self._free > 0 else ()
            for guess in [one for one in guesses if one not in self._made][: self._free]:
                self._free -= 1
                self._made.add(guess)
                meanwhile(functools.partial(self._rehearse, *guess))

    def _rehearse(self, entry: Entry, effort: Effort) -> None:
        try:
            self._check(entry, effort)
        finally:
            self.release()
            self.fill()
