"""When it is worth listening for real calls. Whatever goes wrong there costs only a note."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kerneldiff.discovery import Sample
from kerneldiff.engine.configuration import Run
from kerneldiff.engine.samples.inner import hear_beneath
from kerneldiff.engine.samples.jobs import read_job
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.shipped_examples import hear_examples
from kerneldiff.engine.samples.testing import PackageTests, TestBatch
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.engine.selection.selection import Selection
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.static import Definition
from kerneldiff.support import in_parallel


@dataclass(frozen=True)
class Leads:
    """Calls that ran, and may show how to call an entry point that did not."""

    wrapper: Run | None
    twin: Run | None


class Observer:
    """Each method hears calls only of the entry points that it is given, whatever else is said."""

    def __init__(self, selection: Selection, options: Options, runner: Runner) -> None:
        self._selection, self._options, self._runner = selection, options, runner
        self.observed = Observed(selection.codes, selection.transitions, options)
        self._tests = PackageTests(self.observed, options, runner)

    def follow_job(self) -> None:
        self._selection.follow(read_job(self.observed, self._options, self._runner))

    def first_tests(self) -> list[TestBatch]:
        """Without a job: those that the diff changes, or that the user named."""
        first = [] if self._options.has_job else self._selection.first
        return self._batches(first, only_changed=not self._options.tests)

    def record(self, batch: TestBatch, ahead: bool = False) -> None:
        with self._at_worst_a_note("The package's tests"):
            self._tests.record(batch, ahead)

    def hear(self, entry: Entry, batches: Iterable[TestBatch]) -> None:
        with self._at_worst_a_note("The package's tests"):
            for batch in batches:
                if (newest := entry.definitions[-1]) and batch.tests(newest):
                    self._tests.hear(batch, newest)

    def beneath(self, entry: Entry, wrapper: Run) -> None:
        """Hears how a call that has run calls this one."""
        if not self._count(entry):
            with self._at_worst_a_note(f"The calls of {entry.name}"):
                hear_beneath(self.observed, wrapper.bound, entry.definitions)

    def rescue(self, wanting: Sequence[Entry], failed: Mapping[Entry, Leads]) -> list[Entry]:
        """Of entry points that missed changed lines, or `failed` to run: those with new calls."""
        known = {entry: self._count(entry) for entry in wanting}
        batches = self._batches(wanting, only_changed=False)
        in_parallel(self.record, batches, self._options.jobs)
        for entry in wanting:
            self.hear(entry, batches)
            if entry in failed and (wrapper := failed[entry].wrapper):
                self.beneath(entry, wrapper)
        unheard = {e: newest for e in failed if not self._count(e) and (newest := _newest(e))}
        if unheard and self._options.tests != "none":
            with self._at_worst_a_note("The package's examples"):
                hear_examples(self.observed, self._runner, list(unheard.values()))
        for entry, definition in unheard.items():
            if not self._count(entry):
                self.observed.lend(self._of_twin(entry, wanting, failed[entry]), definition)
        return [entry for entry in wanting if self._count(entry) > known[entry]]

    def _of_twin(self, entry: Entry, peers: Sequence[Entry], leads: Leads) -> list[Sample]:
        """What has just been heard of one, or else the call that one has run."""
        twins = (_newest(peer) for peer in peers if self._selection.are_twins(entry, peer))
        heard = (self.observed.heard_of(twin) for twin in twins if twin)
        ran = leads.twin and leads.twin.bound.sample
        return next(filter(None, heard), [ran] if ran else [])

    def _count(self, entry: Entry) -> int:
        return self.observed.count(entry.definitions)

    def _batches(self, entries: Iterable[Entry], only_changed: bool) -> list[TestBatch]:
        with self._at_worst_a_note("The package's tests"):
            return self._tests.batches(list(filter(None, map(_newest, entries))), only_changed)
        return []

    @contextlib.contextmanager
    def _at_worst_a_note(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_users = isinstance(error, InputError) and self._options.tests
            is_ours = not isinstance(error, CouldNotCheck) and os.environ.get("KERNELDIFF_DEBUG")
            if is_users or is_ours:
                raise
            self.observed.notes[f"{what} could not be read: {error}"] = None


def _newest(entry: Entry) -> Definition | None:
    return None if is_peripheral(entry.place[0]) else entry.definitions[-1]
