"""The one judge: what two results say, given what was expected and how they came about."""

from dataclasses import replace

import numpy as np

from kerneldiff.judging.abstentions import abstention
from kerneldiff.judging.judgement import Circumstances, Expectation, Judgement, Result
from kerneldiff.judging.tolerances import Score, Tolerance
from kerneldiff.judging.verdicts import verdict
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array


def judge(
    old: Result | None, new: Result, expectation: Expectation, given: Circumstances
) -> Judgement:
    """`old` is None when there is one release."""
    found = _BY_DOMAIN[given.case.domain](old, new, expectation, given)
    if given.backward and found.verdict and found.oracle is Oracle.DEFINITION:
        found = _minding_stopped_gradients(found, given)
    # A wider dtype has not fixed a result that was as good as its own allowed.
    widened = found.verdict is Verdict.FIXED and found.old and found.old.size < given.old_rounding
    unmoved = widened or found.verdict in (None, Verdict.PRESENT)
    if given.reformed and unmoved and not isinstance(new, str):
        found = Judgement(
            Verdict.CHANGED,
            Score(),
            Score(),
            Oracle.NONE,
            given.around(new),
            note=given.reformed,
            of_form=True,
        )
    if reason := abstention(found, given):
        return replace(found, verdict=None, abstention=reason)
    return found


def _within_domain(
    old: Result | None, new: Result, expectation: Expectation, given: Circumstances
) -> Judgement:
    undefined = given.case.domain is Domain.UNDEFINED
    tolerance = expectation.new or expectation.old
    after = _score(new, expectation.new, undefined)
    before = None if old is None else _score(old, expectation.old, undefined)
    found = None
    if tolerance or not after.ran or (before and not before.ran):
        found = verdict(before, after, given.scrubbed)
    if undefined and (found is Verdict.PRESENT or not (before and before.ran)):
        found = None  # NaN for an undefined result is a choice, until it changes.
    judged = Judgement(found, before, after, expectation.oracle, tolerance, note=expectation.note)
    decided = found or (tolerance and not undefined and _is_one_answer(expectation))
    if decided or not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return judged
    leeway = expectation.leeway or given.around(old)
    score = leeway.score(new)
    # Where the old result is NaN, a tolerance made of it accepts anything.
    filled = old.shape == new.shape and (np.isnan(old) & ~np.isnan(new)).any()
    if not (filled or score.wrong):
        return judged if tolerance else replace(judged, new=replace(after, vacuous=score.vacuous))
    # An input that gave no number at all was hardly a valid one.
    valid = not undefined and not np.isnan(old).any()
    note = expectation.note
    if old.shape != new.shape:
        note = f"the result's shape is now {new.shape}, was {old.shape}"
    return Judgement(Verdict.CHANGED, Score(_state(old)), score, Oracle.NONE, leeway, valid, note)


def _only_finiteness(
    old: Result | None, new: Result, expectation: Expectation, given: Circumstances
) -> Judgement:
    before = None if old is None else _score(old, expectation.old, False)
    after = _score(new, expectation.new, False)

    def finiteness(score: Score) -> Score:
        return Score(score.state, broken=score.broken)

    found = verdict(before and finiteness(before), finiteness(after)) if expectation.new else None
    return Judgement(found, before, after, expectation.oracle, expectation.new)


def _outside_domain(
    old: Result | None, new: Result, expectation: Expectation, given: Circumstances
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
    return Judgement(found, before, after, Oracle.NONE, given.around(old), False)


_BY_DOMAIN = {
    Domain.VALID: _within_domain,
    Domain.UNDEFINED: _within_domain,
    Domain.EXTREME: _only_finiteness,
    Domain.OUTSIDE: _outside_domain,
}


def _score(result: Result, tolerance: Tolerance | None, any_number_will_do: bool) -> Score:
    if isinstance(result, str):
        return Score(result)
    if any_number_will_do:
        broken = int(np.isnan(result).sum())
        return Score("NaN" if broken else "finite", broken=broken)
    return tolerance.score(result) if tolerance else Score(_state(result))


def _state(result: Array) -> str:
    return "NaN" if np.isnan(result).any() else "Inf" if np.isinf(result).any() else "finite"


def _is_one_answer(expectation: Expectation) -> bool:
    old, new = expectation.old, expectation.new
    return not (old and new) or old.expected is new.expected or not old.score(new.expected).wrong


def _minding_stopped_gradients(found: Judgement, given: Circumstances) -> Judgement:
    """A gradient that is always zero was never offered, or no longer is."""
    if given.stopped[1]:
        lost = found.verdict is Verdict.INTRODUCED and found.old and found.old.ran
        return replace(found, verdict=Verdict.LOST if lost else None, new=Score("refused"))
    if given.stopped[0] and found.verdict is Verdict.FIXED:
        return replace(found, verdict=Verdict.GAINED, old=Score("refused"))
    return found
