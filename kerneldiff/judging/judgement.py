"""What one output of one case says about two releases."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kerneldiff.judging.tolerances import Score, Tolerance
from kerneldiff.judging.verdicts import verdict
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array

Result = Array | str  # An output, or the state that says why there is none.


@dataclass(frozen=True, eq=False)
class Expectation:
    """What each side is held to. A tolerance is None where nothing can say what is right."""

    oracle: Oracle
    old: Tolerance | None = None
    new: Tolerance | None = None
    notable: float = 1e-3  # See `verdict`.
    least_change: float = 0.0  # Smaller differences are rounding, or may be.
    note: str = ""
    rough: bool = False  # See `verdict`.


@dataclass(frozen=True, eq=False)
class Judgement:
    verdict: Verdict | None
    old: Score | None
    new: Score
    oracle: Oracle
    tolerance: Tolerance | None  # For `changed`, the old result stands as the expected one.
    valid: bool = True
    note: str = ""


def compare(
    old: Result | None,
    new: Result,
    expectation: Expectation,
    domain: Domain,
    measure: Callable[[Array], Tolerance],
) -> Judgement:
    """`old` is None when there is one release. `measure` makes a tolerance of any array."""
    if domain is Domain.OUTSIDE:
        return _outside(old, new, expectation, measure)
    if domain is Domain.EXTREME:
        return _extreme(old, new, expectation)
    undefined = domain is Domain.UNDEFINED
    tolerance = expectation.new or expectation.old
    after = _score(new, expectation.new, undefined)
    before = None if old is None else _score(old, expectation.old, undefined)
    found = None
    if tolerance or not after.ran or (before and not before.ran):
        found = verdict(before, after, expectation.notable, expectation.rough)
    if undefined and (found is Verdict.PRESENT or not (before and before.ran)):
        found = None  # NaN for an undefined result is a choice, until it changes.
    one_answer = tolerance and not undefined and _same_answer(expectation)
    if found is None and not one_answer and (changed := _changed(old, new, expectation, measure)):
        # An input that gave no number at all was hardly a valid one.
        valid = not undefined and changed[0].state == "finite"
        return Judgement(Verdict.CHANGED, *changed, valid, expectation.note)
    return Judgement(found, before, after, expectation.oracle, tolerance, note=expectation.note)


def _score(result: Result, tolerance: Tolerance | None, any_number_will_do: bool) -> Score:
    if isinstance(result, str):
        return Score(result)
    if any_number_will_do:
        broken = int(np.isnan(result).sum())
        return Score("NaN" if broken else "finite", broken=broken)
    return tolerance.score(result) if tolerance else Score(_state(result))


def _state(result: Array) -> str:
    return "NaN" if np.isnan(result).any() else "Inf" if np.isinf(result).any() else "finite"


def _same_answer(expectation: Expectation) -> bool:
    if not expectation.old or not expectation.new:
        return True
    same = expectation.old.expected is expectation.new.expected
    return same or not expectation.old.score(expectation.new.expected).wrong


def _changed(
    old: Result | None, new: Result, expectation: Expectation, measure: Callable[[Array], Tolerance]
) -> tuple[Score, Score, Oracle, Tolerance] | None:
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return None
    tolerance = measure(old)
    score = tolerance.score(new)
    # Where the old result is NaN, a tolerance made of it accepts anything.
    filled = old.shape == new.shape and (np.isnan(old) & ~np.isnan(new)).any()
    large = score.broken or max(score.error, score.row_error / 4) > expectation.least_change
    if filled or (score.wrong and large):
        return Score(_state(old)), score, Oracle.NONE, tolerance
    return None


def _extreme(old: Result | None, new: Result, expectation: Expectation) -> Judgement:
    before = None if old is None else _score(old, expectation.old, False)
    after = _score(new, expectation.new, False)

    def finiteness(score: Score) -> Score:
        return Score(score.state, broken=score.broken)

    found = verdict(before and finiteness(before), finiteness(after)) if expectation.new else None
    return Judgement(found, before, after, expectation.oracle, expectation.new)


def _outside(
    old: Result | None, new: Result, expectation: Expectation, measure: Callable[[Array], Tolerance]
) -> Judgement:
    """Outside its domain a kernel owes nothing, but it should not start to hide a NaN."""
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return Judgement(None, None, Score(vacuous=True), Oracle.NONE, None, False)
    before, after = Score(_state(old)), Score(_state(new))
    truth = expectation.new
    rightly_finite = truth and np.isfinite(truth.expected).all() and not truth.score(new).wrong
    found = None
    if before.state != "finite" and after.state == "finite" and not rightly_finite:
        found = Verdict.MASKED
    elif before.state == "finite" and after.state != "finite":
        found = Verdict.CHANGED
    return Judgement(found, before, after, Oracle.NONE, measure(old), False)
