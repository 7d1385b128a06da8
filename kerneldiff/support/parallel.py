"""Work side by side, which Ctrl-C does not wait for."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def meanwhile(work: Callable[[], object]) -> None:
    """For work that only warms a cache: if its failure matters, the real thing meets it too."""

    def attempt() -> None:
        with contextlib.suppress(Exception):
            work()

    threading.Thread(target=attempt, daemon=True).start()


def in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = 8
) -> list[Result]:
    """Python joins a `ThreadPoolExecutor`'s threads at exit, so a stalled server would hold it."""
    work = [(item, Future[Result]()) for item in items]
    if len(work) < 2:
        return [function(item) for item, _ in work]
    waiting = deque(work)

    def serve() -> None:
        with contextlib.suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(function(item))
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in range(min(threads, len(work))):
            threading.Thread(target=serve, daemon=True).start()
        return [future.result() for _, future in work]
    finally:
        waiting.clear()
