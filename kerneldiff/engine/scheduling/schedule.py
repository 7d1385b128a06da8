"""All the steps that a check of releases may take, in the order in which they get a core."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from kerneldiff.engine.observing import Observer
from kerneldiff.engine.samples.testing import TestBatch
from kerneldiff.engine.scheduling.looks import Looks
from kerneldiff.engine.scheduling.seen import Look, Sighting
from kerneldiff.engine.scheduling.sight import Ledger, LookStep, Sight, Stage
from kerneldiff.engine.scheduling.steps import Chore, Headway, Step
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.selection import Selection

_HEARD_TOGETHER = 32  # Entry points. Each reading of tests starts a process.


class Schedule:
    def __init__(
        self,
        selection: Selection,
        looks: Looks,
        observer: Observer,
        check: Callable[[Look], Sighting | None],
    ) -> None:
        self.steps: list[Step] = []
        self._selection, self._looks = selection, looks
        self._observer, self._check = observer, check
        self._ledger = Ledger(selection)

    @property
    def order(self) -> list[Entry]:
        """The entry points that have been chosen, each at its first look."""
        looks = (step.look for step in self.steps if isinstance(step, LookStep))
        return list(dict.fromkeys(look.entry for look in looks if look))

    def add_probe(self, run: Callable[[], Sighting]) -> None:
        def chore() -> None:
            step.seen = run()

        step = self._add(Stage.KERNEL, lambda sight: chore)
        self._ledger.probes.append(step)

    def add_entry_points(self, has_job: bool) -> None:
        """A job's own calls are all that matters to its user."""
        looks, is_crowded = self._looks, self._selection.is_crowded
        self._add_first_looks()
        first = list(self._ledger.steps)
        for stage in range(Stage.FALLBACK, Stage.RESCUE):
            for target in self._selection.changed:
                if ways := looks.ways_to(target):
                    self._add_look(stage, ways, partial(looks.fallback, target))
        entries = list(self._ledger.steps)
        if not has_job:
            self._add_rescues(_groups(first, entries) if is_crowded else [entries])
        for entry in entries:
            self._add_look(Stage.SECOND, [entry], partial(looks.second, entry))
        self._add_references([] if has_job or is_crowded else entries)
        for entry in looks.glances:
            self._add_look(Stage.LAST, [entry], partial(looks.glance, entry))

    def _add_first_looks(self) -> None:
        looks, observer = self._looks, self._observer

        def record(batch: TestBatch) -> Chore:
            return partial(observer.record, batch, ahead=True)

        recordings = {batch: Step(partial(record, batch)) for batch in observer.first_tests()}
        self.steps += recordings.values()

        def decide(entry: Entry, batches: list[TestBatch], sight: Sight) -> Look:
            for batch in batches:
                recordings[batch].require()
            return (looks.wrapper if entry.wrapped else looks.kernel)(entry, sight)

        for stage, entries in ((Stage.KERNEL, looks.kernels), (Stage.WRAPPER, looks.wrappers)):
            for entry in entries:
                own = [batch for batch in recordings if batch.tests(entry.definitions[-1])]
                hear = partial(observer.hear, entry, own)
                self._add_look(stage, [entry], partial(decide, entry, own), hear)

    def _add_rescues(self, groups: Iterable[Sequence[Entry]]) -> None:
        """Real calls are sought for those that want them, which are then checked again."""
        looks, rescued = self._looks, set[Entry]()

        def listen(group: Sequence[Entry], sight: Sight) -> Chore | None:
            wanting = {entry: seen for entry in group if (seen := looks.wanting(entry, sight))}
            failed = {e: looks.leads(e, sight) for e, one in wanting.items() if not one.usual}
            if not wanting:
                return None
            return lambda: rescued.update(self._observer.rescue(list(wanting), failed))

        def decide(entry: Entry, listening: Step, sight: Sight) -> Look | None:
            if not (seen := looks.wanting(entry, sight)):
                return None
            listening.require()
            return looks.rescue(entry, seen, sight) if entry in rescued else None

        for group in groups:
            listening = self._add(Stage.RESCUE, partial(listen, group))
            for entry in group:
                self._add_look(Stage.RESCUE, [entry], partial(decide, entry, listening))

    def _add_references(self, entries: Iterable[Entry]) -> None:
        """Kernels may share one, so these are chosen in turn."""

        def decide(entry: Entry, before: Step, sight: Sight) -> Look | None:
            before.require(Headway.WORKING)
            return self._looks.reference(entry, sight)

        before = Step(lambda: None, Headway.DONE)
        for entry in entries:
            before = self._add_look(Stage.LAST, [], partial(decide, entry, before))

    def _add_look(
        self,
        stage: int,
        entries: Iterable[Entry],
        choose: Callable[[Sight], Look | None],
        prepare: Chore = lambda: None,
    ) -> LookStep:
        """`entries` are all that it may choose."""

        def chore(look: Look) -> None:
            prepare()
            if look.wrapper:
                self._observer.beneath(look.entry, look.wrapper)
            step.seen = self._check(look)

        def decide(sight: Sight) -> Chore | None:
            step.look = choose(sight)
            return partial(chore, step.look) if step.look else None

        step = self._add(stage, decide)
        self._ledger.expect(step, entries)
        return step

    def _add(self, stage: int, decide: Callable[[Sight], Chore | None]) -> LookStep:
        sight = Sight(self._ledger, stage, len(self.steps))
        self.steps.append(step := LookStep(partial(decide, sight), stage=stage, place=sight.place))
        return step


def _groups(first: list[Entry], entries: list[Entry]) -> list[list[Entry]]:
    """Those that end early together. Few of the further ways to a function are ever taken."""
    starts = range(0, len(first), _HEARD_TOGETHER)
    return [*(first[start : start + _HEARD_TOGETHER] for start in starts), entries[len(first) :]]
