"""Runs one entry point's cases, has them judged, and keeps account of what they executed."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from kerneldiff.engine.configuration import Configuration, Run, Trial, neighbours
from kerneldiff.engine.explaining.repeating import repeats
from kerneldiff.engine.measurement import Measurement
from kerneldiff.engine.measuring import Measurer
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.selection.aims import Aim, Trace
from kerneldiff.engine.selection.hints import Hints
from kerneldiff.model import Verdict
from kerneldiff.operations import ORDINARY, Case, Domain

OUT_OF_TIME = "the budget ended before all its cases had run"
_MOST_TIMEOUTS = 2
_MOST_UNSETTLED = 12


class Trials:
    def __init__(self, result: EntryResult, hints: Hints, baseline: bool, deadline: float) -> None:
        self.result, self._hints = result, hints
        self._deadline = deadline
        # Each holds float64 answers for its latest trial, so few are kept.
        self._measurer = lru_cache(2)(partial(Measurer, baseline=baseline, scrubbed=hints.scrubbed))
        self._unsettled: list[tuple[bool, Run]] = []
        self._timeouts = 0

    def must_stop(self) -> bool:
        if time.monotonic() > self._deadline:
            self.result.gaps[OUT_OF_TIME] = None
            self.result.cut_short = True
        return self.result.cut_short or self._timeouts >= _MOST_TIMEOUTS

    def missing(self) -> list[Aim]:
        known = self.result.trace | self.result.same
        return [aim for aim in self._hints.aims if not aim.is_in(known)]

    def run(
        self, configuration: Configuration, cases: Sequence[Case], thrifty: bool = False
    ) -> list[Measurement]:
        return self.judge(configuration, configuration.run(cases), thrifty)

    def judge(
        self, configuration: Configuration, trials: Sequence[Trial], thrifty: bool = False
    ) -> list[Measurement]:
        measurer, found = self._measurer(configuration), []
        for trial in trials:
            for run in trial.runs:
                run.kernel.require_covered(run.outcome)
                if run.outcome.status == "timeout":
                    self._timeouts += 1
                    where = f"{configuration.title(trial.case)} in {run.kernel.version}"
                    self.result.gaps[f"{where}: {run.outcome.message}"] = None
            measurements = list(measurer.measure(trial, thrifty))
            for one in measurements:
                # Among the many points of a sweep, some differ by a few times through chance.
                slight = one.judgement.verdict in (Verdict.IMPROVED, Verdict.WORSENED)
                if not (slight and one.case.shows_magnitude):
                    self.result.groups.add(one)
            self._account(configuration, trial, measurements)
            found += measurements
        return found

    def confirm(self) -> None:
        self.result.groups.confirm(partial(repeats, scrubbed=self._hints.scrubbed))

    def settle_branches(self, most: int) -> None:
        """A compiler saw these lines. Another run shows whether any value took them."""
        for _, run in sorted(self._unsettled, key=lambda item: not item[0]):
            if most and run.call and self._guards_missing_line(run) and not self.must_stop():
                most -= 1
                outcome = run.kernel.call(replace(run.call, branches=True))
                if outcome.status == outcome.gradient_status == "ok":
                    self.result.trace.add_lines(run.kernel.code, outcome.lines)
        self._unsettled.clear()

    def _account(
        self, configuration: Configuration, trial: Trial, measurements: list[Measurement]
    ) -> None:
        result = self.result
        for run in trial.runs:
            result.unjudged.add(run.kernel.code, run.outcome)
            result.guarded.add_lines(run.kernel.code, run.outcome.guarded_lines)
        for old, new in neighbours(trial.runs, False):
            if old and are_one_program(old, new):
                for run in (old, new):
                    result.same.add_with_guarded(
                        run.kernel.code, run.outcome, run.kernel.definition
                    )
        telling = [one for one in measurements if _tells(one)]
        runs = {run: None for one in telling for run in (one.old, one.new) if run}
        for run in runs:
            self._credit(run, trial, any(one.judgement.verdict for one in telling))
        if runs:
            sample = configuration.sample
            result.origins.add(sample.origin)
            result.largest = max(
                result.largest, *map(sample.shape, sample.slots), (), key=math.prod
            )

    def _credit(self, run: Run, trial: Trial, has_verdict: bool) -> None:
        outcome = run.outcome
        if not run.call or not (run.ran or has_verdict):
            return
        if run.ran and outcome.gradient_status != "ok" and not has_verdict:
            # The lines of a backward pass that failed were not judged.
            outcome = run.kernel.call(replace(run.call, differentiate=(), seeded_outputs=None))
        self.result.trace.add(run.kernel.code, outcome, run.kernel.definition)
        is_ordinary = trial.case is ORDINARY
        has_room = is_ordinary or len(self._unsettled) < _MOST_UNSETTLED
        if has_room and self._guards_missing_line(run):
            self._unsettled.append((is_ordinary, run))

    def _guards_missing_line(self, run: Run) -> bool:
        if not run.outcome.guarded_lines:
            return False
        guarded = Trace()
        guarded.add_lines(run.kernel.code, run.outcome.guarded_lines)
        return any(aim.is_in(guarded) for aim in self.missing())


def are_one_program(old: Run, new: Run) -> bool:
    alike = old.kernel.site.environment.key == new.kernel.site.environment.key
    whole = old.outcome.gradient_status == new.outcome.gradient_status == "ok"
    return alike and whole and "" != old.outcome.program == new.outcome.program


def _tells(measurement: Measurement) -> bool:
    """Whether a harmful change to this result would have shown."""
    found, gap = measurement.judgement, measurement.gap
    if found.verdict and found.verdict is not Verdict.PRESENT:
        return found.valid
    if measurement.case.domain is not Domain.VALID or not found.new.ran:
        return False
    unchanged = gap is not None and gap.excess < 1 and not found.new.vacuous
    return unchanged or not found.abstention
