"""Stresses one entry point across releases."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from kerneldiff.discovery import USUAL, Sort
from kerneldiff.engine.configuration import BoundKernel, Configuration, Run, Trial
from kerneldiff.engine.groups import (
    DivergenceGroups,
    Measurement,
    Witnessed,
    backend_of,
    output_name,
)
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.measuring import Judge
from kerneldiff.engine.samples.inferred import bind
from kerneldiff.engine.search.calibration import in_another_dtype, open_setting
from kerneldiff.engine.search.edges import find_edge
from kerneldiff.engine.search.hazards import hidden_overflows
from kerneldiff.engine.search.plan import Effort, Hints, Step, plan
from kerneldiff.model import Backend, Hazard, Oracle, Pass, Verdict
from kerneldiff.operations import DECAYS, STEADY_DECAY, Case
from kerneldiff.support import short

_BATCH = 12  # Cases in memory at once.
_MOST_EDGES = {Effort.GLANCE: 0, Effort.LIGHT: 0, Effort.FRUGAL: 1, Effort.FULL: 3}
_MOST_TIMEOUTS = 2


@dataclass(eq=False)
class EntryResult:
    """What came of one entry point."""

    entry: str
    sides: Sequence[Kernel]
    ledger: DivergenceGroups = field(default_factory=DivergenceGroups)
    findings: list[Witnessed] = field(default_factory=list)
    hazards: dict[tuple[str, int], Hazard] = field(default_factory=dict)
    usual: dict[Kernel, Run] = field(default_factory=dict)  # The ordinary input, where it ran.
    obstacles: dict[Kernel, str] = field(default_factory=dict)  # And why not, where it did not.
    executed: set[tuple[str, str]] = field(default_factory=set)
    gaps: dict[str, None] = field(default_factory=dict)  # What is left unchecked.
    remarks: dict[str, None] = field(default_factory=dict)
    glanced: bool = False  # Too little ran to call it clean.

    @property
    def operation(self) -> str | None:
        """The one whose definition it was found to compute."""
        seats = (run.seat for run in self.usual.values() if run.seat.match)
        found = (seat.binding.operation for seat in seats if seat.binding)
        return next((operation.name for operation in found if operation), None)

    @property
    def undecided(self) -> list[Witnessed]:
        return [one for one in self.findings if one.divergence.verdict is Verdict.CHANGED]

    @property
    def backend(self) -> Backend:
        return backend_of(*self.usual.values())


@dataclass
class Examiner:
    study: EntryResult
    hints: Hints
    effort: Effort
    public: bool
    baseline: bool
    deadline: float
    _judges: dict[Configuration, Judge] = field(default_factory=dict)
    _paths: set[tuple[Kernel, tuple[str, str]]] = field(default_factory=set)
    _timeouts: int = 0

    def examine(self) -> None:
        study = self.study
        attempts = dict(zip(study.sides, bind(study.sides), strict=True))
        for side, one in attempts.items():
            side.require_covered(one.outcome)
            if side.definition and not one.ran:
                study.obstacles[side] = one.outcome.message or "it returns no array"
        ran = [one for one in attempts.values() if one.ran]
        if not any(one.finite for one in ran):
            why = "it gives NaN or Inf on the ordinary input that its signature suggests"
            study.obstacles |= {side: why for side, one in attempts.items() if one.ran}
            return
        seats = [
            BoundKernel(side, one.binding, one.match, refusal=None if one.ran else one.outcome)
            for side, one in attempts.items()
        ]
        # Slow: Triton's interpreter takes a second for what the other back ends do in moments.
        if any((one.outcome.backend, one.outcome.device) == ("triton", "cpu") for one in ran):
            self.effort = min(self.effort, Effort.FRUGAL)
        if self.effort is Effort.GLANCE:
            study.glanced = True
            study.remarks["a wrapper of a checked kernel, so run in one shape and dtype"] = None
        assert ran[-1].binding
        settled = {USUAL.name: seats}
        for step in plan(ran[-1].binding, any(one.match for one in ran), self.hints, self.effort):
            if step.variation is not USUAL and self._must_stop():
                break
            if (start := settled.get(step.variation.after)) and (found := self._take(step, start)):
                settled[step.variation.name] = found
        self._search_edges()

    def _must_stop(self) -> bool:
        if time.monotonic() > self.deadline:
            self.study.gaps["the budget ended before all its cases had run"] = None
        return time.monotonic() > self.deadline or self._timeouts >= _MOST_TIMEOUTS

    def _take(self, step: Step, usual: list[BoundKernel]) -> list[BoundKernel] | None:
        seats = usual if step.gradients else [replace(seat, gradients=False) for seat in usual]
        opened = open_setting(seats, step.variation, next(iter(step.cases)))
        if opened is None:
            if step.variation is USUAL:
                why = "it ran the ordinary input once, and then failed on it"
                self.study.obstacles |= {s.side: why for s in seats if s.binding and not s.refusal}
            return None
        widest = opened[0]
        if step.variation is USUAL:
            self._note_usual(opened[1])
        ran = {(run.seat.side, place) for run in opened[1].runs for place in run.outcome.executed}
        new_path = any(place in self.hints.changed for _, place in ran - self._paths)
        self._paths |= ran
        for dtype, cases in (step.on_new_path if new_path else step.cases).items():
            if dtype != widest.dtype:
                opened = None if self._must_stop() else in_another_dtype(widest, dtype)
            if opened is None:
                continue
            setting, ordinary = opened
            for run in ordinary.runs:
                run.seat.side.require_covered(run.outcome)
            self.study.executed |= setting.executed
            self._record(setting, [ordinary])
            if step.variation is USUAL:
                self.study.remarks |= dict.fromkeys(_new_dtypes(ordinary, dtype))
            cases = setting.applicable(cases)
            for start in range(0, len(cases), _BATCH):
                if not (start and self._must_stop()):
                    self._measure(setting, cases[start : start + _BATCH], setting is widest)
        return list(widest.seats)

    def _note_usual(self, ordinary: Trial) -> None:
        self.study.usual = {run.seat.side: run for run in ordinary.runs if run.ran}
        last = list(self.study.usual.values())[-1].outcome
        if last.gradient_status != "ok":
            lines = self.study.gaps if last.gradient_status == "crashed" else self.study.remarks
            lines[f"its gradients did not run: {last.gradient_message}"] = None

    def _measure(
        self, setting: Configuration, cases: list[Case], hazards: bool = False
    ) -> list[Measurement]:
        trials = setting.run(cases)
        gated = {slot.parameter for slot in setting.binding.slots if slot.kind in DECAYS}
        variation = setting.variation
        new_path = variation.sort is Sort.MODE or gated & set(variation.arrays)
        for trial in trials if hazards and new_path else ():
            if trial.case.overflows:
                for hazard in hidden_overflows(self.study.entry, setting.title(trial.case), trial):
                    self.study.hazards.setdefault((hazard.path, hazard.line), hazard)
        return self._record(setting, trials)

    def _record(self, setting: Configuration, trials: list[Trial]) -> list[Measurement]:
        if setting not in self._judges:
            self._judges[setting] = Judge(setting, self.baseline, self.hints.scrubbed, self.public)
        for trial in trials:
            for run in (run for run in trial.runs if run.outcome.status == "timeout"):
                self._timeouts += 1
                where = f"{setting.title(trial.case)} in {run.seat.side.version}"
                self.study.gaps[f"{where}: {run.outcome.message}"] = None
        measurements = [one for trial in trials for one in self._judges[setting].measure(trial)]
        for measurement in measurements:
            # Among the many points of a sweep, some differ by a few times through chance alone.
            swept = measurement.case and measurement.case.shows_magnitude
            if not (swept and measurement.reading.verdict in (Verdict.IMPROVED, Verdict.WORSENED)):
                self.study.ledger.add(measurement)
        return measurements

    def _search_edges(self) -> None:
        """A sweep can also turn up verdicts, between the two releases' edges."""
        study, edges = self.study, {}
        findings = sorted(study.ledger.findings(study.entry), key=_edge_priority)
        swept = [one for one in findings if _sweepable(one)][: _MOST_EDGES[self.effort]]
        for witness in (finding.witness for finding in swept if not self._must_stop()):
            setting, case = witness.setting, witness.case
            assert setting and case
            # A steady gate gives a figure that a user can compare with their own model's.
            overflows = case.parameter == "gate scale" and bool(witness.worse.broken)
            for along in [STEADY_DECAY] * overflows + [case]:
                edge = find_edge(witness, along, partial(self._measure, setting))
                if edge:
                    edges[_place(witness)] = edge
                    break
        study.findings = [
            replace(one, divergence=replace(one.divergence, edge=edges.get(_place(one.witness))))
            for one in study.ledger.findings(study.entry)
        ]


def _new_dtypes(ordinary: Trial, dtype: str) -> Iterator[str]:
    for old, new in pairwise(run for run in ordinary.runs if run.ran):
        for key, (which, name) in new.results.items():
            if which is Pass.FORWARD and key in old.results:
                was = old.outcome.outputs[old.results[key][1]].dtype
                if (now := new.outcome.outputs[name].dtype) != was:
                    what = f"{short(new.seat.side.version)}'s {output_name(key[1])}"
                    yield f"for {dtype} input, {what} is {now}, was {was}"


def _place(witness: Measurement) -> object:
    case, symptom = witness.case and witness.case.title, bool(witness.worse.broken)
    return witness.new.seat.side, witness.setting, witness.key[0], case, symptom


def _sweepable(finding: Witnessed) -> bool:
    witness = finding.witness
    if not (witness.case and witness.case.parameter and witness.reading.valid):
        return False
    if witness.reading.verdict is Verdict.PRESENT and witness.old:
        # Wrong on both sides: worth a look only if the code differs, and the edge may have moved.
        differs = witness.old.seat.side.digest != witness.new.seat.side.digest
        return differs and bool(witness.worse.broken)
    return witness.reading.oracle is not Oracle.NONE


def _edge_priority(finding: Witnessed) -> tuple[bool, bool, bool]:
    found = finding.divergence
    return found.pass_ is Pass.BACKWARD, found.verdict is Verdict.PRESENT, found.dtype != "float32"
