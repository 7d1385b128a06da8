"""What one output of one case says about two releases."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kerneldiff.judging.tolerance import Score, Tolerance
from kerneldiff.judging.verdicts import verdict
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array

Result = Array | str  # An output, or the state that says why there is none.


@dataclass(frozen=True, eq=False)
class Expectation:
    """What each side is held to. A yardstick is None where nothing can say what is right."""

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
    yardstick: Tolerance | None  # For `changed`, the old result stands as the expected one.
    valid: bool = True
    note: str = ""


def read(
    old: Result | None,
    new: Result,
    standard: Expectation,
    domain: Domain,
    measure: Callable[[Array], Tolerance],
) -> Judgement:
    """`old` is None when there is one release. `measure` makes a yardstick of any array."""
    if domain is Domain.OUTSIDE:
        return _outside(old, new, standard, measure)
    if domain is Domain.EXTREME:
        return _extreme(old, new, standard)
    undefined = domain is Domain.UNDEFINED
    yardstick = standard.new or standard.old
    after = _score(new, standard.new, undefined)
    before = None if old is None else _score(old, standard.old, undefined)
    found = None
    if yardstick or not after.ran or (before and not before.ran):
        found = verdict(before, after, standard.notable, standard.rough)
    if undefined and (found is Verdict.PRESENT or not (before and before.ran)):
        found = None  # NaN for an undefined result is a choice, until it changes.
    one_answer = yardstick and not undefined and _same_answer(standard)
    if found is None and not one_answer and (changed := _changed(old, new, standard, measure)):
        # An input that gave no number at all was hardly a valid one.
        valid = not undefined and changed[0].state == "finite"
        return Judgement(Verdict.CHANGED, *changed, valid, standard.note)
    return Judgement(found, before, after, standard.oracle, yardstick, note=standard.note)


def _score(result: Result, yardstick: Tolerance | None, any_number_will_do: bool) -> Score:
    if isinstance(result, str):
        return Score(result)
    if any_number_will_do:
        broken = int(np.isnan(result).sum())
        return Score("NaN" if broken else "finite", broken=broken)
    return yardstick.score(result) if yardstick else Score(_state(result))


def _state(result: Array) -> str:
    return "NaN" if np.isnan(result).any() else "Inf" if np.isinf(result).any() else "finite"


def _same_answer(standard: Expectation) -> bool:
    if not standard.old or not standard.new:
        return True
    same = standard.old.expected is standard.new.expected
    return same or not standard.old.score(standard.new.expected).wrong


def _changed(
    old: Result | None, new: Result, standard: Expectation, measure: Callable[[Array], Tolerance]
) -> tuple[Score, Score, Oracle, Tolerance] | None:
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return None
    yardstick = measure(old)
    score = yardstick.score(new)
    # Where the old result is NaN, a yardstick made of it accepts anything.
    filled = old.shape == new.shape and (np.isnan(old) & ~np.isnan(new)).any()
    large = score.broken or max(score.error, score.row_error / 4) > standard.least_change
    if filled or (score.wrong and large):
        return Score(_state(old)), score, Oracle.NONE, yardstick
    return None


def _extreme(old: Result | None, new: Result, standard: Expectation) -> Judgement:
    before = None if old is None else _score(old, standard.old, False)
    after = _score(new, standard.new, False)

    def finiteness(score: Score) -> Score:
        return Score(score.state, broken=score.broken)

    found = verdict(before and finiteness(before), finiteness(after)) if standard.new else None
    return Judgement(found, before, after, standard.oracle, standard.new)


def _outside(
    old: Result | None, new: Result, standard: Expectation, measure: Callable[[Array], Tolerance]
) -> Judgement:
    """Outside its domain a kernel owes nothing, but it should not start to hide a NaN."""
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return Judgement(None, None, Score(vacuous=True), Oracle.NONE, None, False)
    before, after = Score(_state(old)), Score(_state(new))
    truth = standard.new
    rightly_finite = truth and np.isfinite(truth.expected).all() and not truth.score(new).wrong
    found = None
    if before.state != "finite" and after.state == "finite" and not rightly_finite:
        found = Verdict.MASKED
    elif before.state == "finite" and after.state != "finite":
        found = Verdict.CHANGED
    return Judgement(found, before, after, Oracle.NONE, measure(old), False)
