"""What one step may know: the results of earlier stages, and the choices made before it.

Each question raises `Waiting` while an earlier step could still change its answer. An entry point
counts only for the code that the call graph puts beneath it, since that is known before it runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from kerneldiff.engine.scheduling.seen import Look, Sighting
from kerneldiff.engine.scheduling.steps import Headway, Step, Waiting, at_least
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.entries import ChangedFunction, Entry
from kerneldiff.engine.selection.selection import Selection

MOST_FALLBACKS = 4  # For one changed function. Each has a stage of its own.


class Stage(IntEnum):
    KERNEL = 0
    WRAPPER = 1
    FALLBACK = 2
    RESCUE = FALLBACK + MOST_FALLBACKS
    SECOND = RESCUE + 1
    LAST = SECOND + 1


@dataclass(eq=False)
class LookStep(Step):
    stage: int = Stage.KERNEL
    place: int = 0  # Among all steps.
    look: Look | None = None  # Once it has decided.
    seen: Sighting | None = None  # Once it is done.


class Ledger:
    """The steps that may look at each entry point, in their order."""

    def __init__(self, selection: Selection) -> None:
        self.steps: dict[Entry, list[LookStep]] = {}
        self.probes: list[LookStep] = []
        self.targets: dict[Entry, list[ChangedFunction]] = defaultdict(list)  # It leads to these.
        for target in selection.changed:
            for entry in target.routes:
                self.targets[entry].append(target)
        self._selection = selection
        self.aims_beneath = cache(self._aims_beneath)

    def expect(self, step: LookStep, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.steps.setdefault(entry, []).append(step)

    def reaches(self, entry: Entry, path: str, qualname: str) -> bool:
        return (path, qualname) in self._selection.reach(entry)

    def _aims_beneath(self, entry: Entry) -> frozenset[Aim]:
        reach = self._selection.reach(entry)
        beneath = (aim for aim in self._selection.aims if not aim.places.isdisjoint(reach))
        return frozenset(beneath).union(*(target.aims for target in self.targets[entry]))


Claim = Callable[[Entry], Set[Aim]]  # The changed statements that an entry point takes for itself.


@dataclass(frozen=True)
class Sight:
    ledger: Ledger
    stage: int
    place: int

    def seen(self, entry: Entry) -> Sighting | None:
        """Its latest look in an earlier stage."""
        found = None
        for step in self.ledger.steps.get(entry, ()):
            if step.stage >= self.stage:
                break
            if found and step.stage < Stage.RESCUE:
                continue  # These choose only what nothing has looked at.
            step.require(Headway.WORKING)
            if step.look and step.look.entry is entry:
                step.require(Headway.DONE)
                found = step.seen or found
        return found

    def chosen(self, entry: Entry) -> Look | None:
        """The look that an earlier step of this stage gives it."""
        for step in self.ledger.steps.get(entry, ()):
            if step.stage == self.stage and step.place < self.place:
                step.require(Headway.WORKING)
                if step.look and step.look.entry is entry:
                    return step.look
        return None

    def probes(self) -> list[Sighting]:
        for step in self.ledger.probes:
            step.require()
        return [step.seen for step in self.ledger.probes if step.seen]

    def above(self, path: str, qualname: str) -> Iterable[Entry]:
        return (entry for entry in self.earlier() if self.ledger.reaches(entry, path, qualname))

    def earlier(self) -> Iterable[Entry]:
        """The entry points that an earlier stage may have looked at."""
        return (entry for entry, steps in self.ledger.steps.items() if steps[0].stage < self.stage)

    def has_run(self, target: ChangedFunction, times: int) -> bool:
        """Whether so many entry points and probes have entered it."""

        def ran(entry: Entry) -> object:
            return (seen := self.seen(entry)) and target.ran(seen.executed)

        def ways() -> Iterable[Entry]:
            yield from target.routes
            above = self.above(target.definition.path, target.definition.qualname)
            yield from (entry for entry in above if entry not in target.routes)

        probed = sum(target.ran(seen.executed) for seen in self.probes())
        return at_least(times - probed, ran, ways())

    def checked_by(self, entry: Entry) -> Set[Aim]:
        return (seen.ran | seen.same) if (seen := self.seen(entry)) else set()

    def unclaimed(self, aims: Set[Aim], claim: Claim) -> set[Aim]:
        left, doubtful, awaited = self._sift(aims, claim)
        if doubtful:
            raise Waiting(awaited)
        return left

    def any_unclaimed(self, aims: Set[Aim], claim: Claim) -> bool:
        left, doubtful, awaited = self._sift(aims, claim)
        if doubtful and doubtful == left:
            raise Waiting(awaited)
        return bool(left)

    def _sift(self, aims: Set[Aim], claim: Claim) -> tuple[set[Aim], set[Aim], list[Step]]:
        """Those that nothing has claimed, those of them that may yet be, and by which steps."""
        left, pending = set(aims), []
        for entry in self.earlier():
            if not left:
                break
            if own := left & self.ledger.aims_beneath(entry):
                try:
                    left -= own.intersection(claim(entry))
                except Waiting as waiting:
                    pending.append((own, waiting.steps))
        doubtful = {aim for own, _ in pending for aim in own & left}
        return left, doubtful, [step for own, steps in pending if own & left for step in steps]
