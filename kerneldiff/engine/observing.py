"""When it is worth listening for real calls. Whatever goes wrong there costs only a note."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping

from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.inner import hear_beneath
from kerneldiff.engine.samples.jobs import read_job
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.shipped_examples import hear_examples
from kerneldiff.engine.samples.testing import PackageTests
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.engine.survey import Survey
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.running import Runner

_MOST_WRAPPERS = 12


class Observer:
    def __init__(self, survey: Survey, options: Options, runner: Runner) -> None:
        self._survey, self._selection = survey, survey.selection
        self._options, self._runner = options, runner
        self.observed = Observed(self._selection.codes, self._selection.transitions, options)
        self._tests = PackageTests(self.observed, options, runner)
        self._wrappers: set[Entry] = set()

    def begin(self) -> None:
        """The user's job, or else the tests that the diff changes or that the user named."""
        if self._options.has_job:
            job = read_job(self.observed, self._options, self._runner)
            self._selection.follow(job)
        else:
            self._read_tests(self._selection.first, only_changed=not self._options.tests)

    def untested(self, entries: Iterable[Entry]) -> list[Entry]:
        """Those for which `begin` will find no call."""
        if not self._options.has_job:
            with self._at_worst_a_note("The package's tests"):
                only_changed, has_any = not self._options.tests, self._tests.has_any
                return [e for e in entries if not has_any(e.definitions[-1], only_changed)]
        return []

    def beneath(self, entries: Iterable[Entry]) -> None:
        """Hears how the entry points that have run call these."""
        for entry in entries:
            if self.observed.count(entry.definitions) or len(self._wrappers) >= _MOST_WRAPPERS:
                continue
            if wrapper := self._wrapper_of(entry):
                self._wrappers.add(wrapper)
                run = list(self._survey.entries[wrapper].usual.values())[-1]
                with self._at_worst_a_note(f"The calls beneath {wrapper.name}"):
                    hear_beneath(self.observed, run.bound)

    def rescue(self, wanting: Mapping[Entry, EntryResult]) -> list[Entry]:
        """Of entry points that did not run, or missed changed lines: those with new calls."""
        if self._options.has_job:
            return []
        count = self.observed.count
        # What ran is run again for a test's calls, but not for those overheard in the meantime.
        known = {e: count(e.definitions) if one.usual else one.heard for e, one in wanting.items()}
        self._read_tests(wanting, only_changed=False)
        tested = {entry for entry in wanting if count(entry.definitions) > known[entry]}
        self.beneath(entry for entry, result in wanting.items() if not result.usual)
        unheard = (e for e, one in wanting.items() if not (one.usual or count(e.definitions)))
        self._as_last_resorts([e for e in unheard if not is_peripheral(e.place[0])])
        return [
            entry
            for entry, result in wanting.items()
            if entry in tested or (not result.usual and count(entry.definitions) > result.heard)
        ]

    def _as_last_resorts(self, entries: list[Entry]) -> None:
        wanted = {entry: newest for entry in entries if (newest := entry.definitions[-1])}
        if wanted and self._options.tests != "none":
            with self._at_worst_a_note("The package's examples"):
                hear_examples(self.observed, self._runner, list(wanted.values()))
        for entry, definition in wanted.items():
            if not self.observed.count(entry.definitions):
                self.observed.borrow(definition)

    def _wrapper_of(self, entry: Entry) -> Entry | None:
        path, name = entry.place
        for other, result in list(self._survey.entries.items()):
            if other is not entry and other not in self._wrappers and result.usual:
                ran = list(result.usual.values())[-1].outcome.executed
                in_class = entry.latest[1].kind == "class" and (path, "forward") in ran
                if (path, name) in ran or (
                    in_class and entry.place in self._selection.reach(other)
                ):
                    return other
        return None

    def _read_tests(self, entries: Iterable[Entry], only_changed: bool) -> None:
        newest = (e.definitions[-1] for e in entries if not is_peripheral(e.place[0]))
        with self._at_worst_a_note("The package's tests"):
            self._tests.read([one for one in newest if one], only_changed)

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
