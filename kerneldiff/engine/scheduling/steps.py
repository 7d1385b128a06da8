"""Steps that run side by side, and come out as they would one after another.

A step decides what to do from the steps before it. Where it asks something that those have not
settled yet, it is put aside until one of them moves, and its thread takes a later step. So it waits
only for what it reads, and no decision depends on which steps happened to end first.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

from kerneldiff.support import in_parallel

Item = TypeVar("Item")
Chore = Callable[[], object]


class Headway(IntEnum):
    UNDECIDED = 0
    WORKING = 1
    DONE = 2


@dataclass(eq=False)
class Step:
    decide: Callable[[], Chore | None]  # May raise `Waiting`, and is then called again.
    headway: Headway = Headway.UNDECIDED

    def require(self, headway: Headway = Headway.DONE) -> None:
        if self.headway < headway:
            raise Waiting([self])


class Waiting(Exception):
    """The answer may be known once any of these earlier steps has moved."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps


def at_least(count: int, holds: Callable[[Item], object], items: Iterable[Item]) -> bool:
    """Waits only while the items that are not known yet could change the answer."""
    unknown, awaited = 0, []
    for item in items:
        if count <= 0:
            break
        try:
            count -= bool(holds(item))
        except Waiting as waiting:
            unknown += 1
            awaited += waiting.steps
    if 0 < count <= unknown:
        raise Waiting(awaited)
    return count <= 0


def run_steps(steps: Sequence[Step], threads: int, must_stop: Callable[[], bool]) -> None:
    """A free thread takes the earliest step that can go on. Decisions are made one at a time."""
    queue = _StepQueue(steps, must_stop)
    in_parallel(lambda _: queue.serve(), range(threads), threads)


class _StepQueue:
    def __init__(self, steps: Sequence[Step], must_stop: Callable[[], bool]) -> None:
        self._undecided = dict.fromkeys(steps)
        self._must_stop = must_stop
        self._aside: set[Step] = set()
        self._waiters: dict[Step, list[Step]] = {}
        self._changed = threading.Condition()

    def serve(self) -> None:
        try:
            while taken := self._take():
                step, chore = taken
                chore()
                with self._changed:
                    self._advance(step, Headway.DONE)
        finally:  # Nothing is left, or else nothing more is wanted.
            with self._changed:
                self._undecided.clear()
                self._changed.notify_all()

    def _take(self) -> tuple[Step, Chore] | None:
        with self._changed:
            while self._undecided:
                for step in list(self._undecided):
                    if step in self._aside:
                        continue
                    if self._must_stop():
                        return None
                    if chore := self._decide(step):
                        return step, chore
                if self._undecided:
                    self._changed.wait()
            return None

    def _decide(self, step: Step) -> Chore | None:
        try:
            chore = step.decide()
        except Waiting as waiting:
            self._aside.add(step)
            for awaited in set(waiting.steps):
                self._waiters.setdefault(awaited, []).append(step)
            return None
        del self._undecided[step]
        self._advance(step, Headway.WORKING if chore else Headway.DONE)
        return chore

    def _advance(self, step: Step, headway: Headway) -> None:
        step.headway = headway
        self._aside.difference_update(self._waiters.pop(step, ()))
        self._changed.notify_all()
