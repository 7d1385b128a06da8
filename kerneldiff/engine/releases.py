"""Checks every entry point that matters across the releases: each once, and some twice."""

import contextlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial

from kerneldiff.engine.accounting import OVER_BUDGET
from kerneldiff.engine.checkers.checkers import Checkers
from kerneldiff.engine.checkers.serving import TO_UNWIND
from kerneldiff.engine.explaining.deferring import defer_to_callers
from kerneldiff.engine.observing import Observer
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.probes import Probe
from kerneldiff.engine.scheduling.looks import FEW, Looks
from kerneldiff.engine.scheduling.schedule import Schedule
from kerneldiff.engine.scheduling.seen import Look, Sighting
from kerneldiff.engine.scheduling.steps import run_steps
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.selection import Selection
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.engine.survey import Survey
from kerneldiff.engine.tasks import Tasks
from kerneldiff.judging import callable_name, figures
from kerneldiff.model import Verdict
from kerneldiff.options import LAST_START, Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex

_SECONDS_EACH, _LONG = 10, 600  # A rough mean for one entry point on one core; a long run.
_BEFORE_SCRIPTS = 0.6  # Of the budget. The rest is for shrinking and trying reproducers.
_BAR = 10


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
    if options.is_over_budget:  # Some changed code may have no routes.
        survey.halted = OVER_BUDGET
    share = min(share, _BEFORE_SCRIPTS) if options.repro else share
    last_start = options.time_at(share)
    observer = Observer(survey.selection, options, runner)
    checkers = Checkers(survey.selection, runner, options)
    tasks = Tasks(survey, observer.observed, options, runner, checkers, baseline, last_start)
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
    with contextlib.closing(checkers):
        try:
            if wait([done], options.budget and max(options.deadline - time.monotonic(), 0)).done:
                done.result()
            else:
                survey.halted = OVER_BUDGET
        except KeyboardInterrupt:
            survey.halted, survey.interrupted = "the run was interrupted", True
        if survey.halted:
            checkers.stop()
            runner.close()
            wait([done], TO_UNWIND)
    check.conclude()
    return survey


class _ReleasesCheck:
    def __init__(self, survey: Survey, options: Options, tasks: Tasks, observer: Observer) -> None:
        self._survey, self._selection, self._options = survey, survey.selection, options
        self._tasks, self._observer = tasks, observer
        self._lock, self._concluded = threading.Lock(), False
        self._schedule: Schedule | None = None
        self._probed: dict[int, EntryResult] = {}
        self._told: set[str] = set()
        self._unchecked: set[Aim] = set()
        self._in_scope = 0

    def run(self, probes: Sequence[Probe]) -> None:
        selection, options = self._selection, self._options
        if options.has_job:
            self._observer.follow_job()
        self._warn_if_long()
        looks = Looks(selection, options.has_job)
        self._unchecked, self._in_scope = set(looks.in_scope), len(looks.in_scope)
        schedule = Schedule(selection, looks, self._observer, self._check)
        for number, probe in enumerate(probes):
            schedule.add_probe(partial(self._probe, number, probe))
        schedule.add_entry_points(options.has_job)
        self._schedule = schedule
        run_steps(schedule.steps, options.jobs, self._must_stop)

    def conclude(self) -> None:
        survey, done = self._survey, self._survey.entries
        with self._lock:
            self._concluded = True
        chosen = self._schedule.order if self._schedule else []
        survey.probes = [result for _, result in sorted(self._probed.items())]
        survey.entries = {entry: done[entry] for entry in chosen if entry in done}
        survey.left_out = {e: None for e in (*self._selection.first, *chosen) if e not in done}
        defer_to_callers(self._selection, survey.entries)
        survey.notes += [*sorted(self._observer.observed.notes), *self._selection.removals()]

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

    def _probe(self, number: int, probe: Probe) -> Sighting:
        self._options.progress(f"Running the probe {probe.name}")
        result = self._tasks.probe(probe)
        with self._lock:
            if not self._concluded:
                self._probed[number] = result
        return Sighting.of(result, Effort.FULL, ())

    def _check(self, look: Look) -> Sighting | None:
        if self._must_stop():
            return None
        self._options.progress(f"{self._bar()}Running {look.entry.name}")
        result = self._tasks.check(look)
        seen = Sighting.of(result, look.effort, self._selection.aims)
        with self._lock:
            if self._concluded or (result.cut_short and look.entry in self._survey.entries):
                return None
            self._survey.entries[look.entry] = result
            self._unchecked.difference_update(seen.ran, seen.same)
        self._announce(result)
        return seen

    def _bar(self) -> str:
        """The share of the changed statements that is done, if there are several."""
        if self._in_scope < 2:
            return ""
        share = 1 - len(self._unchecked) / self._in_scope
        return f"[{'#' * int(share * _BAR):.<{_BAR}}] {int(100 * share)}% of changed code · "

    def _announce(self, result: EntryResult) -> None:
        """`changed` waits for the end, since a caller may yet account for it."""
        quiet, are_many = (Verdict.PRESENT, Verdict.CHANGED), len(self._selection.first) > FEW
        for found in (one.divergence for one in result.findings):
            head = f"{found.verdict}: {callable_name(found.entry)}"
            if are_many and found.verdict not in quiet and head not in self._told:
                self._told.add(head)
                self._options.notice(f"{head}, {found.case}: {figures(found)}")
