"""Searches along a case's magnitude for where each release starts to go wrong."""

import math
from collections.abc import Callable

import numpy as np

from kerneldiff.engine.groups import Measurement
from kerneldiff.judging import Score
from kerneldiff.model import CurvePoint, Edge
from kerneldiff.operations import Case

_GRID = 6
_HALVINGS = 5


def find_edge(
    witness: Measurement, case: Case, measure: Callable[[list[Case]], list[Measurement]]
) -> Edge | None:
    """`measure` runs cases in the witness's configuration, and records what they show."""
    seen: dict[float, Measurement] = {}

    def look(magnitudes: list[float]) -> None:
        for one in measure([case.at(magnitude) for magnitude in magnitudes]):
            same = one.key == witness.key and one.new.kernel is witness.new.kernel
            if same and one.case:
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
