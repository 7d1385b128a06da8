"""Warm workers, and whose turn it is to use one."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from kerneldiff.errors import CouldNotCheck
from kerneldiff.running.process import Worker


@dataclass(eq=False)
class Turn:
    """The right to keep one core busy, with a worker of this kind."""

    kind: Hashable
    topic: Hashable  # A worker that had the same one has compiled code for it.
    worker: Worker | None = None


class Pool:
    def __init__(self, jobs: int) -> None:
        self._jobs = max(jobs, 1)
        self._most_alive = 2 * self._jobs + 1
        self._changed = threading.Condition()
        self._waiting: list[Turn] = []
        self._busy: list[Turn] = []
        self._idle: list[Turn] = []  # Least recently used first.
        self._closed = False

    @contextlib.contextmanager
    def turn(self, kind: Hashable, topic: Hashable) -> Iterator[Turn]:
        """Waits for a free core. The turn comes with a warm worker, if one is idle."""
        turn = Turn(kind, topic)
        try:
            with self._changed:
                self._waiting.append(turn)
                self._admit()
                self._changed.wait_for(lambda: turn in self._busy or self._closed)
                self.check_open()
                surplus = max(len(self._idle) + len(self._busy) - self._most_alive, 0)
                evicted, self._idle = self._idle[:surplus], self._idle[surplus:]
            _close(evicted)
            yield turn
        finally:
            with self._changed:
                (self._busy if turn in self._busy else self._waiting).remove(turn)
                closed = self._closed
                if turn.worker and turn.worker.alive and not closed:
                    self._idle.append(turn)
                self._admit()
            if closed:
                _close([turn])

    def start(self, turn: Turn, make: Callable[[], Worker]) -> Worker:
        self.check_open()
        turn.worker = worker = make()
        self.check_open()
        worker.await_start()
        return worker

    def check_open(self) -> None:
        if self._closed:
            raise CouldNotCheck("the run was stopped")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            idle, self._idle = self._idle, []
            for turn in (*self._busy, *idle):
                if turn.worker:
                    turn.worker.interrupt()
            self._changed.notify_all()
        _close(idle)

    def _admit(self) -> None:
        """Give free cores first to turns with a warm worker, then to kinds that have none yet."""
        while self._waiting and len(self._busy) < self._jobs:
            warm = {turn.kind for turn in self._idle}
            running = Counter(turn.kind for turn in self._busy)
            turn = min(self._waiting, key=lambda t: (t.kind not in warm, running[t.kind]))
            if last := [other for other in reversed(self._idle) if other.kind == turn.kind]:
                best = max(last, key=lambda other: other.topic == turn.topic)
                self._idle.remove(best)
                turn.worker = best.worker
            self._waiting.remove(turn)
            self._busy.append(turn)
        self._changed.notify_all()


def _close(turns: list[Turn]) -> None:
    for turn in turns:
        if turn.worker:
            turn.worker.close()
