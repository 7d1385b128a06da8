"""Checks every entry point that matters across the releases: each once, and some twice."""

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait

from kerneldiff.engine.accounting import OVER_BUDGET
from kerneldiff.engine.ahead import Ahead
from kerneldiff.engine.explaining.attribution import attribute
from kerneldiff.engine.explaining.deferring import defer_to_callers
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.looks import Looks
from kerneldiff.engine.observing import Observer
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.probes import Probe
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.selection import Selection
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.engine.survey import Survey
from kerneldiff.engine.tasks import Tasks
from kerneldiff.errors import CouldNotCheck
from kerneldiff.judging import callable_name, figures
from kerneldiff.model import Verdict
from kerneldiff.options import LAST_START, Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex
from kerneldiff.support import in_parallel

_ROUNDS = 4
_SECONDS_EACH, _LONG = 10, 600  # A rough mean for one entry point on one core; a long run.
_TO_UNWIND = 3.0  # Seconds for the checks in progress to hand in what they have.
_BEFORE_SCRIPTS = 0.6  # Of the budget. The rest is for shrinking and trying reproducers.
_BAR = 10
_FOR_TESTS = 6  # Cores, while their calls are recorded.


def check_releases(
    codes: Sequence[CodeIndex],
    transitions: Sequence[Transition],
    options: Options,
    runner: Runner,
    baseline: bool = False,
    share: float = LAST_START,
) -> Survey:
    """`transitions` lead from each release to the next. Ctrl-C gives the survey so far.

    Nothing new is begun after `share` of the budget, and at its end the workers are stopped.
    """
    probes = [Probe(path) for path in options.probes]
    options.progress("Finding entry points")
    survey = Survey(Selection(codes, transitions, options))
    if time.monotonic() > options.deadline:  # Some changed code may have no routes.
        survey.halted = OVER_BUDGET
    share = min(share, _BEFORE_SCRIPTS) if options.repro else share
    last_start = options.deadline - (1 - share) * (options.budget or 0)
    observer = Observer(survey, options, runner)
    tasks = Tasks(survey, observer.observed, options, runner, baseline, last_start)
    check = _ReleasesCheck(survey, options, tasks, observer)
    done = Future[None]()

    def work() -> None:
        try:
            check.run(probes)
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    # This thread only waits, so neither an installer nor a kernel can hold it past the budget.
    threading.Thread(target=work, daemon=True).start()
    try:
        if wait([done], options.budget and max(options.deadline - time.monotonic(), 0)).done:
            done.result()
        else:
            survey.halted = OVER_BUDGET
    except KeyboardInterrupt:
        survey.halted, survey.interrupted = "the run was interrupted", True
    if survey.halted:
        runner.close()
        wait([done], _TO_UNWIND)
    check.conclude()
    return survey


class _ReleasesCheck:
    def __init__(self, survey: Survey, options: Options, tasks: Tasks, observer: Observer) -> None:
        self._survey, self._selection, self._options = survey, survey.selection, options
        self._tasks, self._observer = tasks, observer
        self._lock, self._concluded = threading.Lock(), False
        self._looks = Looks(survey, options.has_job)
        self._told: set[str] = set()
        self._awaited = 0  # Checks of this round that have not ended.
        self._ahead = Ahead(options.jobs, self._likely_next, self._rehearse)

    def run(self, probes: Sequence[Probe]) -> None:
        survey, looks = self._survey, self._looks
        survey.left_out = dict.fromkeys(self._selection.first)
        with self._ahead.besides(_FOR_TESTS, self._likely_first):
            self._observer.begin()
        survey.left_out = dict.fromkeys(self._selection.first)  # A job's are now known.
        looks.begin()
        self._warn_if_long()
        for probe in probes:
            self._options.progress(f"Running the probe {probe.name}")
            survey.probes.append(self._tasks.probe(probe))
        last = looks.glances()
        self._look(looks.kernels(), looks.most_at_first())
        self._look(looks.wrappers())
        for _ in range(_ROUNDS):
            if self._must_stop():
                break
            fallbacks = looks.fallbacks()
            self._observer.beneath(entry for entry in fallbacks if entry.is_part)
            self._look(fallbacks)
        rescued = self._observer.rescue({} if self._must_stop() else looks.wanting())
        self._check_all({entry: looks.order[entry] for entry in rescued})
        self._check_all(looks.seconds())
        if not (self._options.has_job or self._selection.is_crowded):
            self._check_all(looks.references())
        self._check_all(last)
        for result in survey.results:
            result.findings = in_parallel(_attributed, result.findings, self._options.jobs)

    def conclude(self) -> None:
        survey = self._survey
        with self._lock:
            self._concluded = True
            survey.entries = {
                e: survey.entries[e] for e in self._looks.order if e in survey.entries
            }
        defer_to_callers(self._selection, survey.entries)
        survey.notes += [*self._observer.observed.notes, *self._selection.removals()]

    def _must_stop(self) -> bool:
        return bool(self._survey.halted) or time.monotonic() > self._tasks.deadline

    def _warn_if_long(self) -> None:
        count = len(self._selection.first)
        seconds = count * len(self._selection.codes) / 2 * _SECONDS_EACH / self._options.jobs
        if min(seconds, self._options.budget or seconds) > _LONG:
            self._options.notice(
                f"{count} entry points to check: this may take {seconds / 60:.0f} minutes. Narrow "
                "it with --workload, --only or --path, or bound it with --budget."
            )

    def _look(self, efforts: Mapping[Entry, Effort], most: Effort = Effort.LIGHT) -> None:
        for entry, effort in efforts.items():
            entry.effort = effort
        self._check_all({entry: min(effort, most) for entry, effort in efforts.items()})

    def _likely_first(self) -> dict[Entry, Effort]:
        kernels = list(self._looks.kernels()) if self._looks.are_many else []
        return {e: min(e.effort, Effort.LIGHT) for e in self._observer.untested(kernels)}

    def _likely_next(self) -> dict[Entry, Effort]:
        with self._lock:
            if self._concluded or not self._awaited or self._must_stop():
                return {}
            fallbacks = self._looks.fallbacks()
            firsts = {e: min(one, Effort.LIGHT) for e, one in fallbacks.items() if e.public}
            return firsts | self._looks.seconds() | self._looks.glances()

    def _rehearse(self, entry: Entry, effort: Effort) -> None:
        self._tasks.rehearse(entry, effort, self._looks.settled())

    def _check_all(self, efforts: Mapping[Entry, Effort]) -> None:
        with self._lock:
            if self._concluded:
                return
            self._looks.order |= efforts
            self._survey.left_out |= {e: None for e in efforts if e not in self._survey.entries}
            self._awaited = len(efforts)
        settled = self._looks.settled()

        def check(entry: Entry) -> None:
            self._check(entry, efforts[entry], settled)
            with self._lock:
                self._awaited -= 1
            self._ahead.release()
            self._ahead.fill()

        self._ahead.expect(efforts)
        in_parallel(check, efforts, self._options.jobs)

    def _check(self, entry: Entry, effort: Effort, settled: set[Aim]) -> None:
        if self._must_stop():
            return
        self._options.progress(f"{self._bar()}Running {entry.name}")
        result = self._tasks.check(entry, effort, settled - self._looks.ran_by(entry))
        with self._lock:
            if self._concluded or (result.cut_short and entry in self._survey.entries):
                return
            self._looks.add(entry, result)
        self._announce(result)

    def _bar(self) -> str:
        if (share := self._looks.share_done) is None:
            return ""
        return f"[{'#' * int(share * _BAR):.<{_BAR}}] {int(100 * share)}% of changed code · "

    def _announce(self, result: EntryResult) -> None:
        """`changed` waits for the end, since a caller may yet account for it."""
        quiet = (Verdict.PRESENT, Verdict.CHANGED)
        for found in (one.divergence for one in result.findings):
            head = f"{found.verdict}: {callable_name(found.entry)}"
            if self._looks.are_many and found.verdict not in quiet and head not in self._told:
                self._told.add(head)
                self._options.notice(f"{head}, {found.case}: {figures(found)}")


def _attributed(finding: Witnessed) -> Witnessed:
    with contextlib.suppress(CouldNotCheck):  # The finding stands, whoever is to blame for it.
        return attribute(finding)
    return finding
