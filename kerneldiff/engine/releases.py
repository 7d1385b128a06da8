"""Checks every entry point that matters across the releases: each once, and some twice."""

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait

from kerneldiff.discovery import Candidate, bundled_reference
from kerneldiff.engine.accounting import OVER_BUDGET
from kerneldiff.engine.ahead import Ahead
from kerneldiff.engine.explaining.attribution import attribute
from kerneldiff.engine.explaining.deferring import defer_to_callers
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.observing import Observer
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.probes import Probe
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.entries import ChangedFunction, Entry
from kerneldiff.engine.selection.relevance import is_peripheral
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

_AT_ONCE = 2  # So few entry points need no first look.
_FEW = 8  # So many get all their cases.
_ROUNDS = 4
_MOST_WAYS_TO_A_LINE = 3  # Entry points that run its function, and yet not the line.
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
        self._order: dict[Entry, Effort] = {}  # With the effort that each was last given.
        self._told: set[str] = set()
        self._unchecked: list[Aim] = []
        self._in_scope = 0
        self._ran: dict[Entry, set[Aim]] = {}
        self._awaited = 0  # Checks of this round that have not ended.
        self._ahead = Ahead(options.jobs, self._likely_next, self._rehearse)

    @property
    def _many(self) -> bool:
        return len(self._selection.first) > _FEW

    def run(self, probes: Sequence[Probe]) -> None:
        survey = self._survey
        survey.left_out = dict.fromkeys(self._selection.first)
        with self._ahead.besides(_FOR_TESTS, self._likely_first):
            self._observer.begin()
        first = self._selection.first
        survey.left_out = dict.fromkeys(first)
        self._unchecked = [aim for aim in self._selection.aims if self._selection.is_in_scope(aim)]
        self._in_scope = len(self._unchecked)
        self._warn_if_long()
        for probe in probes:
            self._options.progress(f"Running the probe {probe.name}")
            survey.probes.append(self._tasks.probe(probe))
        last = self._glances()
        own = [entry for entry in first if entry not in last]
        kernels = {entry: entry.effort for entry in own if not entry.wrapped}
        at_once = _AT_ONCE if len(self._selection.codes) == 2 else _FEW
        self._look(kernels, Effort.FULL if len(kernels) <= at_once else Effort.LIGHT)
        self._look({entry: self._for_wrapper(entry) for entry in own if entry.wrapped})
        for _ in range(_ROUNDS):
            if self._must_stop():
                break
            fallbacks = self._fallbacks()
            self._observer.beneath(entry for entry in fallbacks if entry.is_part)
            self._look(fallbacks)
        rescued = self._observer.rescue(self._wanting())
        self._check_all({entry: self._order[entry] for entry in rescued})
        self._check_all(self._second_looks())
        if not (self._options.has_job or self._tasks.is_crowded):
            self._check_all(self._references())
        self._check_all(last)
        for result in survey.results:
            result.findings = in_parallel(_attributed, result.findings, self._options.jobs)

    def conclude(self) -> None:
        survey = self._survey
        with self._lock:
            self._concluded = True
            survey.entries = {e: survey.entries[e] for e in self._order if e in survey.entries}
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

    def _for_wrapper(self, entry: Entry) -> Effort:
        done = self._survey.entries
        if not any(done[one].operation for one in entry.wrapped if one in done):
            return entry.effort
        edited = any(one.definition.path == entry.place[0] for one in self._selection.targets)
        return Effort.LIGHT if edited else Effort.GLANCE

    def _fallbacks(self) -> dict[Entry, Effort]:
        """For each changed function with lines that nothing has run, the next way to reach it."""
        survey, selection = self._survey, self._selection
        chosen: dict[Entry, Effort] = {}
        for target in selection.changed:
            tried = [survey.entries[entry] for entry in target.routes if entry in survey.entries]
            ours = (entry for entry in target.routes if not is_peripheral(entry.place[0]))
            untried = [entry for entry in ours if entry not in survey.entries]
            waiting = any(entry in chosen or entry in survey.left_out for entry in untried)
            if waiting or not untried or is_peripheral(target.definition.path):
                continue
            runs = [result for result in survey.results if target.ran(result.executed)]
            # Where nothing could say who is right, a caller that is a known operation can.
            undecided = any(s.undecided for s in runs) and not any(s.operation for s in runs)
            lacking = self._lacks_lines(target) and len(runs) < _MOST_WAYS_TO_A_LINE
            if not (lacking or undecided or (target.computes and not runs)):
                continue
            confirmed = any(result.operation for result in tried)
            if (undecided or confirmed) and not lacking:
                untried = list(filter(selection.names_operation, untried))
            for entry in untried[:1]:
                chosen[entry] = entry.effort
                if entry.place[1].startswith("_") or not selection.names_operation(entry):
                    chosen[entry] = Effort.LIGHT if confirmed else min(entry.effort, Effort.FRUGAL)
                judged = any(one.usual for one in tried) and len(self._unchecked) < self._in_scope
                if entry.is_part and judged and not undecided:
                    chosen[entry] = Effort.BRIEF  # What users call has been judged.
        return chosen

    def _wanting(self) -> dict[Entry, EntryResult]:
        """Those for which a guessed call was not enough."""
        done = self._survey.entries
        if self._must_stop():
            return {}
        lacking = {e for t in self._selection.changed if self._lacks_lines(t) for e in t.routes}
        asked = [e for e in self._selection.first if e.named or not self._selection.aims]
        failed = {e for e in asked if e in done and not done[e].usual}
        return {e: done[e] for e in self._order if e in done and e in lacking | failed}

    def _lacks_lines(self, target: ChangedFunction) -> bool:
        """Across a history, each further way to a line would cost a run in every release."""
        is_pair = len(self._selection.codes) == 2
        return is_pair and not set(target.aims).isdisjoint(self._unchecked)

    def _second_looks(self) -> dict[Entry, Effort]:
        """For the first to run a suspect or latent edit, and for any whose results moved."""
        selection, done = self._selection, self._survey.entries
        ran = {e: self._ran[e] for e in self._order if e in done and done[e].usual}
        searched = {aim for entry in ran if self._order[entry] > Effort.LIGHT for aim in ran[entry]}
        room = _FEW - sum(self._order[entry] is Effort.FULL for entry in ran)
        # Only a pair's question is answered once its changed lines have been searched.
        for_itself = len(selection.codes) != 2 or not selection.aims or self._options.has_job
        chosen: dict[Entry, Effort] = {}
        waiting = [e for e in ran if e.effort > Effort.LIGHT >= self._order[e]]
        if self._tasks.is_crowded and not for_itself:
            waiting = [entry for entry in waiting if entry.named or _is_worth_more(done[entry])]
        # A definition is the best judge, and after that the fewer lines run, the plainer the case.
        ranked = sorted(waiting, key=lambda e: (bool(done[e].operation), -len(done[e].trace.lines)))
        best = {aim: entry for entry in ranked for aim in ran[entry]}
        for entry in waiting:
            result = done[entry]
            fresh = {aim for aim in ran[entry] - searched if not aim.is_in(result.same)}
            if self._tasks.is_crowded:
                fresh = {aim for aim in fresh if best[aim] is entry}
            news = _has_news(result)
            drifts = any(result.groups.drift.values()) and (fresh or result.operation) and not news
            if room > 0 and ((fresh and not news) or for_itself or entry.named):
                chosen[entry], room = entry.effort, room - 1
            elif (
                (news and (fresh or result.undecided))
                or drifts
                or selection.any_latent(fresh)
                or (for_itself and result.findings)
            ):
                chosen[entry] = min(entry.effort, Effort.FRUGAL)
            searched |= ran[entry] if entry in chosen else set()
        return chosen

    def _references(self) -> dict[Entry, Effort]:
        """They change too, and can be wrong."""
        selection, done, found = self._selection, self._survey.entries, {}
        for entry in (entry for entry in self._order if entry in done):
            index, kernel = entry.latest
            ran = entry.public and done[entry].usual
            reference = ran and bundled_reference(selection.codes[index], kernel)
            if reference and not selection.obstacle(index, reference):
                found[selection.entry(index, Candidate(reference, 0, True))] = Effort.LIGHT
        return {entry: effort for entry, effort in found.items() if entry not in self._order}

    def _glances(self) -> dict[Entry, Effort]:
        others = (e for e in self._selection.first if is_peripheral(e.place[0]) and not e.named)
        return dict.fromkeys(others, Effort.GLANCE)

    def _likely_first(self) -> dict[Entry, Effort]:
        last = self._glances()
        kernels = [e for e in self._selection.first if self._many and not (e.wrapped or e in last)]
        return {e: min(e.effort, Effort.LIGHT) for e in self._observer.untested(kernels)}

    def _likely_next(self) -> dict[Entry, Effort]:
        with self._lock:
            if self._concluded or not self._awaited or self._must_stop():
                return {}
            firsts = {e: min(one, Effort.LIGHT) for e, one in self._fallbacks().items() if e.public}
            return firsts | self._second_looks() | self._glances()

    def _rehearse(self, entry: Entry, effort: Effort) -> None:
        self._tasks.rehearse(entry, effort, self._settled())

    def _settled(self) -> set[Aim]:
        return set(self._selection.aims).difference(self._unchecked)

    def _check_all(self, efforts: Mapping[Entry, Effort]) -> None:
        with self._lock:
            if self._concluded:
                return
            self._order |= efforts
            self._survey.left_out |= {e: None for e in efforts if e not in self._survey.entries}
            self._awaited = len(efforts)
        settled = self._settled()

        def check(entry: Entry) -> None:
            self._check(entry, efforts[entry], settled)
            with self._lock:
                self._awaited -= 1
            self._ahead.release()
            self._ahead.fill()

        self._ahead.expect(efforts)
        in_parallel(check, efforts, self._options.jobs)

    def _check(self, entry: Entry, effort: Effort, settled: set[Aim]) -> None:
        survey = self._survey
        if self._must_stop():
            return
        self._options.progress(f"{self._bar()}Running {entry.name}")
        settled = settled - self._ran.get(entry, set())
        result = self._tasks.check(entry, effort, settled)
        ran = {aim for aim in self._selection.aims if aim.is_in(result.trace)}
        with self._lock:
            if self._concluded or (result.cut_short and entry in survey.entries):
                return
            survey.entries[entry], self._ran[entry] = result, ran
            survey.left_out.pop(entry, None)
            covered = result.trace | result.same
            self._unchecked = [aim for aim in self._unchecked if not aim.is_in(covered)]
        self._announce(result)

    def _bar(self) -> str:
        if self._in_scope < 2:
            return ""
        share = 1 - len(self._unchecked) / self._in_scope
        return f"[{'#' * int(share * _BAR):.<{_BAR}}] {int(100 * share)}% of changed code · "

    def _announce(self, result: EntryResult) -> None:
        """`changed` waits for the end, since a caller may yet account for it."""
        quiet = (Verdict.PRESENT, Verdict.CHANGED)
        for found in (one.divergence for one in result.findings):
            head = f"{found.verdict}: {callable_name(found.entry)}"
            if self._many and found.verdict not in quiet and head not in self._told:
                self._told.add(head)
                self._options.notice(f"{head}, {found.case}: {figures(found)}")


def _has_news(result: EntryResult) -> bool:
    return any(one.divergence.verdict is not Verdict.PRESENT for one in result.findings)


def _is_worth_more(result: EntryResult) -> bool:
    """In a crowd: not once it has its verdict, nor a long, unknown kernel that has not moved."""
    if _has_news(result):
        return bool(result.undecided) and result.effort > Effort.BRIEF
    moved = any(result.groups.drift.values())
    return result.effort > Effort.BRIEF or moved or bool(result.operation)


def _attributed(finding: Witnessed) -> Witnessed:
    with contextlib.suppress(CouldNotCheck):  # The finding stands, whoever is to blame for it.
        return attribute(finding)
    return finding
