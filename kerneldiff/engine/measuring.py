"""Readings for every output of a trial, between each release and the one before it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kerneldiff.discovery import USUAL, same_question
from kerneldiff.engine.configuration import Configuration, Run, Trial, neighbours
from kerneldiff.engine.groups import Measurement
from kerneldiff.engine.oracles.by_definition import Yardsticks
from kerneldiff.engine.oracles.by_reevaluation import Reevaluation
from kerneldiff.engine.oracles.by_reference import References
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.judging import Expectation, Judgement, Score, read
from kerneldiff.model import Oracle, Pass, Verdict
from kerneldiff.operations import ORDINARY, Case, Domain

_GROSS = 0.5
_HALF_NOTABLE = 0.02  # What a kernel that computes in half precision throughout can lose.


class Judge:
    """For one setting. With `baseline`, the first release is also judged by itself."""

    def __init__(
        self, setting: Configuration, baseline: bool, scrubbed: bool, public: bool
    ) -> None:
        self.setting = setting
        self._baseline = baseline
        self._scrubbed = scrubbed
        self._public = public
        self._references = References(setting)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        setting = self.setting
        pairs = neighbours(trial.runs, self._baseline)
        yardsticks = Yardsticks(setting, trial)
        measures = {run: yardsticks.of(run) for run in trial.runs}
        reevaluation = Reevaluation(setting, trial, self._references, self._scrubbed)
        widest = setting.dtype == setting.binding.dtype
        if trial.case is ORDINARY and widest and not setting.has_definition:
            reevaluation.calibrate()
        for old, new in pairs:
            for key in {**(old.results if old else {}), **new.results}:
                before, after = old.result(key) if old else None, new.result(key)
                unknown = any(isinstance(x, str) and x == "unknown" for x in (before, after))
                if unknown or key in setting.noise:
                    continue
                if trial.case.domain is Domain.OUTSIDE and key[0] is Pass.BACKWARD:
                    continue
                was, now = measures[old].get(key) if old else None, measures[new].get(key)
                if was or now:
                    standard = Expectation(Oracle.DEFINITION, was, now)
                elif setting.has_definition:
                    standard = Expectation(Oracle.NONE, least_change=0.1)
                else:
                    standard = reevaluation.standard(old, new, key)
                if trial.case.tails:
                    standard = replace(standard, notable=1e300)
                elif setting.dtype != "float32":
                    standard = replace(standard, notable=max(standard.notable, _HALF_NOTABLE))
                measure = partial(setting.yardstick, trial, key)
                reading = read(before, after, standard, trial.case.domain, measure)
                reading = self._temper(reading, key, old, new)
                if self._is_ill_conditioned(reading, trial.case, key):
                    reading = replace(reading, verdict=None)
                title = setting.title(trial.case)
                yield Measurement(title, setting.dtype, key, old, new, reading, setting, trial.case)

    def _is_ill_conditioned(self, reading: Judgement, case: Case, key: Key) -> bool:
        """Whether the input explains the error, with no better release to show otherwise."""
        found, new = reading.verdict, reading.new
        backward, defined = key[0] is Pass.BACKWARD, reading.oracle is Oracle.DEFINITION
        coarse = reading.yardstick is not None and reading.yardstick.allowance > 1e-3
        if found is Verdict.MASKED and reading.valid:
            if reading.oracle is Oracle.FLOAT64:
                return not self._scrubbed and (case.harsh or new.error < _GROSS)
            return case.harsh and coarse and backward
        newly_run = found is Verdict.INTRODUCED and not (reading.old and reading.old.ran)
        if not (found is Verdict.PRESENT or newly_run):
            return False
        absent = reading.old is not None and reading.old.state == "absent"
        new_kernel = absent and self.setting.variation is USUAL
        if case.harsh and newly_run and not new_kernel:
            return True
        if case.harsh and not defined:
            return backward or not (case.overflows and new.broken)
        if new.broken:
            return False
        if backward:  # Softmax's gradient, for one, is a difference of nearly equal sums.
            return case.harsh or (coarse and new.tensor_excess <= 1)
        return case.harsh and coarse and new.error < _GROSS

    def _temper(self, reading: Judgement, key: Key, old: Run | None, new: Run) -> Judgement:
        """Drop or rename a verdict that may be an artefact of how we called it."""
        found = reading.verdict
        if found is None:
            return reading
        if key[0] is Pass.BACKWARD and reading.oracle is Oracle.DEFINITION:
            cut = [run and (run.seat.side, key) in self.setting.stopped for run in (old, new)]
            if cut[1]:
                lost = found is Verdict.INTRODUCED and reading.old and reading.old.ran
                return replace(
                    reading, verdict=Verdict.LOST if lost else None, new=Score("refused")
                )
            if cut[0] and found is Verdict.FIXED:
                return replace(reading, verdict=Verdict.GAINED, old=Score("refused"))
        ours, theirs = old and old.seat.binding, new.seat.binding
        fair = not (ours and theirs) or same_question(ours, theirs)
        if not fair and reading.oracle is not Oracle.DEFINITION:
            return replace(reading, verdict=None)
        by_product = found is Verdict.CHANGED and self.setting.has_definition
        if (found is Verdict.LOST or by_product) and not (self._public and fair):
            return replace(reading, verdict=None)
        return reading
