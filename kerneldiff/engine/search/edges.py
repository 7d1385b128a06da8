"""Searches along a case's magnitude for where each release starts to go wrong."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kerneldiff.engine.configuration import Configuration, Run, Trial
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.measurement import Measurement
from kerneldiff.judging import Score
from kerneldiff.model import CurvePoint, Edge, Oracle, Pass, Verdict
from kerneldiff.operations import STEADY_DECAY, Case

_GRID = 6
_HALVINGS = 5


class Edges:
    """`judge` records what trials show."""

    def __init__(self, judge: Callable[[Configuration, list[Trial]], list[Measurement]]) -> None:
        self._judge = judge
        self._found: dict[object, Edge] = {}

    def search(self, findings: list[Witnessed], most: int, must_stop: Callable[[], bool]) -> None:
        swept = [one.witness for one in sorted(findings, key=_priority) if _sweepable(one.witness)]
        for witness in (witness for witness in swept[:most] if not must_stop()):
            # A steady gate gives a figure that a user can compare with their own model's.
            overflows = witness.case.parameter == "gate scale" and bool(witness.worse.broken)
            for along in [STEADY_DECAY, witness.case] if overflows else [witness.case]:
                if edge := _find_edge(witness, along, partial(self._judge, witness.configuration)):
                    self._found[_place(witness)] = edge
                    break

    def attached(self, finding: Witnessed) -> Witnessed:
        edge = self._found.get(_place(finding.witness))
        return replace(finding, divergence=replace(finding.divergence, edge=edge))


def _place(witness: Measurement) -> object:
    symptom = bool(witness.worse.broken)
    return witness.new.kernel, witness.configuration, witness.key[0], witness.case.title, symptom


def _sweepable(witness: Measurement) -> bool:
    if not (witness.case.parameter and witness.judgement.valid):
        return False
    if witness.judgement.verdict is Verdict.PRESENT and witness.old:
        # Wrong on both sides: worth a look only if the code differs, and the edge may have moved.
        differs = witness.old.kernel.digest != witness.new.kernel.digest
        return differs and bool(witness.worse.broken)
    return witness.judgement.oracle is not Oracle.NONE


def _priority(finding: Witnessed) -> tuple[bool, bool, bool]:
    found = finding.divergence
    return found.pass_ is Pass.BACKWARD, found.verdict is Verdict.PRESENT, found.dtype != "float32"


def _find_edge(
    witness: Measurement, case: Case, judge: Callable[[list[Trial]], list[Measurement]]
) -> Edge | None:
    seen: dict[float, Measurement] = {}

    def look(magnitudes: list[float]) -> None:
        trials = witness.configuration.run([case.at(magnitude) for magnitude in magnitudes])
        if seen and witness.key[0] is Pass.FORWARD:  # The grid has had its gradients judged.
            trials = [replace(one, runs=tuple(map(_forward_part, one.runs))) for one in trials]
        for one in judge(trials):
            same = one.key == witness.key and one.new.kernel is witness.new.kernel
            if same and one.judgement.verdict is not Verdict.CHANGED:  # Else neither side is known.
                seen[one.case.magnitude] = one

    def scores(new: bool) -> list[tuple[float, Score]]:
        ordered = sorted(seen.items(), key=lambda item: abs(math.log(item[0] / case.sweep[0])))
        found = [(at, one.judgement.new if new else one.judgement.old) for at, one in ordered]
        return [(at, score) for at, score in found if score and score.ran]

    def is_bad(score: Score) -> bool:
        excess = score.row_excess if witness.by_row else score.tensor_excess
        return bool(score.broken) or (excess > 1 and not witness.worse.broken)

    def bracket(new: bool) -> tuple[float | None, float | None]:
        """The last magnitude that is right, and the first that is not."""
        right = None
        for magnitude, score in scores(new):
            if is_bad(score):
                return right, magnitude
            right = magnitude
        return right, None

    look([float(f"{x:.3g}") for x in np.geomspace(*case.sweep, _GRID)])
    for _ in range(_HALVINGS):
        middles = {
            float(f"{math.copysign(math.sqrt(right * wrong), wrong):.3g}")
            for right, wrong in (bracket(False), bracket(True))
            if right and wrong
        }
        look(sorted(middles - seen.keys()))
    (old_right, old), (new_right, new) = bracket(False), bracket(True)
    if not (old_right and old) and not (new_right and new):
        return None  # Wrong throughout or nowhere: this magnitude is not what decides.
    symptom = witness.worse.state if witness.worse.broken else "wrong"
    summary = _summary(f"{symptom} from {case.parameter}", old, new, bool(scores(False)))
    curve = (_point(at, seen[at], witness.by_row) for at in sorted(seen, key=abs))
    return Edge(parameter=case.parameter, old=old, new=new, summary=summary, curve=tuple(curve))


def _forward_part(run: Run) -> Run:
    """Gradients are most of a definition's work. Eager code may owe new lines to them, though."""
    return replace(run, outcome=replace(run.outcome, gradients={})) if run.outcome.program else run


def _summary(start: str, old: float | None, new: float | None, compared: bool) -> str:
    def number(value: float) -> str:
        return f"{value:.3g}".replace("-", "−", value < 0)

    if new is None:
        return f"was {start} {number(old or 0)}, now nowhere in the range tried"
    if not compared or old == new:
        return f"{start} {number(new)}"
    if old is None:
        return f"now {start} {number(new)}, before nowhere in the range tried"
    return f"{start} {number(old)}, now from {number(new)}"


def _point(magnitude: float, measurement: Measurement, by_row: bool) -> CurvePoint:
    judgement = measurement.judgement
    old, new = (
        (score.row_error if by_row else score.error) if score and score.state == "finite" else None
        for score in (judgement.old, judgement.new)
    )
    allowance = judgement.tolerance.bound(by_row) if judgement.tolerance else 0.0
    return CurvePoint(magnitude=magnitude, error_old=old, error_new=new, allowance=allowance)
