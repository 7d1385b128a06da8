"""Ends a kernel that waits for what never comes, which JAX's TPU interpreter would do for ever."""

from __future__ import annotations

import threading
from types import ModuleType
from typing import Any

_MOST_ROUNDS = 10_000  # Of its polling, with no signal between them.
_NEVER = "the kernel waits for a copy or a signal that was never started"


class _OnOneCore(threading.Condition):
    """A semaphore's condition, where no other core can signal it."""

    _rounds = 0

    def __enter__(self) -> bool:
        self._rounds += 1
        if self._rounds > _MOST_ROUNDS:
            raise RuntimeError(_NEVER)
        return super().__enter__()

    def notify_all(self) -> None:
        self._rounds = 0
        super().notify_all()

    def wait(self, timeout: float | None = None) -> bool:
        raise RuntimeError(_NEVER)


def install(module: ModuleType) -> None:
    if (semaphore := vars(module).get("Semaphore")) is None:
        return
    create = semaphore.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        if len(getattr(self, "count_by_core", getattr(self, "counts", ()))) == 1:
            self.cv = _OnOneCore()

    semaphore.__init__ = init
