"""Warm workers, and whose turn it is to use one."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from kerneldiff.errors import CouldNotCheck
from kerneldiff.running.process import Worker

# A second worker imports and compiles everything again, so a core must first idle for this long.
_PATIENCE = 2.0
_WORKER_BYTES = 1 << 29
_MOST_KEPT = 16
_WARM, _IDLE, _FIRST, _DUPLICATE = range(4)  # What admitting a turn takes, cheapest first.


@dataclass(eq=False)
class Turn:
    """The right to keep one core busy, with a worker of this kind."""

    kind: Hashable
    topic: Hashable
    rare: bool = False  # Few calls will want its worker, so that is the first to go.
    worker: Worker | None = None
    ended: int = 0  # Turns are numbered from 1 as they end.
    topics: set[Hashable] = field(default_factory=set)  # The worker has compiled code for these.


class Pool:
    def __init__(self, jobs: int, memory: int, sharers: int = 1) -> None:
        self._jobs = max(jobs, 1)
        fitting = min(memory // _WORKER_BYTES, _MOST_KEPT) // sharers
        self._most_alive = max(2 * self._jobs + 1, fitting)
        self._changed = threading.Condition()
        self._waiting: list[Turn] = []
        self._busy: list[Turn] = []
        self._idle: list[Turn] = []  # Least recently used first.
        self._free_since: float | None = None  # Since when a core has idled while turns wait.
        self._ends = itertools.count(1)
        self._last_ended: dict[Hashable, int] = {}
        self._closed = False

    @contextlib.contextmanager
    def turn(self, kind: Hashable, topic: Hashable, rare: bool = False) -> Iterator[Turn]:
        """Waits for a free core. The turn comes with a warm worker, if one is idle."""
        turn = Turn(kind, topic, rare)
        try:
            with self._changed:
                self._waiting.append(turn)
                self._admit()
                while turn not in self._busy and not self._closed:
                    if not self._changed.wait(None if self._free_since is None else _PATIENCE / 4):
                        self._admit()
                self.check_open()
                surplus = max(len(self._idle) + len(self._busy) - self._most_alive, 0)
                evicted = [self._evict(kind) for _ in range(min(surplus, len(self._idle)))]
            _close(evicted)
            yield turn
        finally:
            with self._changed:
                (self._busy if turn in self._busy else self._waiting).remove(turn)
                turn.ended = self._last_ended[kind] = next(self._ends)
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

    def _evict(self, newcomer: Hashable) -> Turn:
        """A history goes round its releases, and there the longest idle is the next one needed."""
        if rare := next((turn for turn in self._idle if turn.rare), None):
            self._idle.remove(rare)
            return rare
        last = self._last_ended.get(newcomer)
        in_a_round = last is not None and self._idle[0].ended > last
        return self._idle.pop(-1 if in_a_round else 0)

    def _admit(self) -> None:
        before = self._free_since, len(self._busy)
        while self._waiting and len(self._busy) < self._jobs:
            turn = min(self._waiting, key=self._cost)
            if self._cost(turn) == _DUPLICATE:
                self._free_since = self._free_since or time.monotonic()
                if time.monotonic() < self._free_since + _PATIENCE:
                    break
            if idle := [other for other in reversed(self._idle) if other.kind == turn.kind]:
                best = max(idle, key=lambda other: turn.topic in other.topics)
                self._idle.remove(best)
                turn.worker, turn.topics = best.worker, best.topics
            turn.topics.add(turn.topic)
            self._waiting.remove(turn)
            self._busy.append(turn)
        else:
            self._free_since = None
        if before != (self._free_since, len(self._busy)):
            self._changed.notify_all()

    def _cost(self, turn: Turn) -> int:
        idle = [other.topics for other in self._idle if other.kind == turn.kind]
        busy = [other.topics for other in self._busy if other.kind == turn.kind]
        if any(turn.topic in topics for topics in idle):
            return _WARM
        if idle and not any(turn.topic in topics for topics in busy):
            return _IDLE
        return _DUPLICATE if busy else _FIRST


def _close(turns: list[Turn]) -> None:
    for turn in turns:
        if turn.worker:
            turn.worker.close()
