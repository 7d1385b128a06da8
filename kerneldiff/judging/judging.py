"""The one judge: what two results say, given what was expected and how they came about."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kerneldiff.judging.judgement import Expectation, Judgement, Result, compare
from kerneldiff.judging.tolerances import Score, Tolerance
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import Case
from kerneldiff.worker.protocol import Array

_GROSS = 0.5
_HALF_NOTABLE = 0.02  # What a kernel that computes in half precision throughout can lose.


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    case: Case
    around: Callable[[Array], Tolerance]  # Makes a tolerance of any array.
    backward: bool = False
    half: bool = False
    usual: bool = True  # No option or size was varied.
    defined: bool = False  # The entry point computes an operation that we know.
    fair: bool = True  # Both releases were asked the same.
    public: bool = True
    scrubbed: bool = False  # The new release adds a NaN scrub.
    stopped: tuple[bool, bool] = (False, False)  # Each side's gradient is always zero.


def judge(
    old: Result | None, new: Result, expectation: Expectation, given: Circumstances
) -> Judgement:
    """`old` is None when there is one release."""
    if given.case.tails:
        expectation = replace(expectation, notable=1e300)
    elif given.half:
        expectation = replace(expectation, notable=max(expectation.notable, _HALF_NOTABLE))
    found = _tempered(compare(old, new, expectation, given.case.domain, given.around), given)
    return replace(found, verdict=None) if _is_ill_conditioned(found, given) else found


def _is_ill_conditioned(judgement: Judgement, given: Circumstances) -> bool:
    """Whether the input explains the error, with no better release to show otherwise."""
    found, old, new, case = judgement.verdict, judgement.old, judgement.new, given.case
    coarse = judgement.tolerance is not None and judgement.tolerance.allowance > 1e-3
    if found is Verdict.MASKED and judgement.valid:
        if judgement.oracle is Oracle.FLOAT64:
            return not given.scrubbed and (case.harsh or new.error < _GROSS)
        return case.harsh and coarse and given.backward
    newly_run = found is Verdict.INTRODUCED and not (old and old.ran)
    if not (found is Verdict.PRESENT or newly_run):
        return False
    new_kernel = old is not None and old.state == "absent" and given.usual
    if case.harsh and newly_run and not new_kernel:
        return True
    if case.harsh and judgement.oracle is not Oracle.DEFINITION:
        return given.backward or not (case.overflows and new.broken)
    if new.broken:
        return False
    if given.backward:  # Softmax's gradient, for one, is a difference of nearly equal sums.
        return case.harsh or (coarse and new.tensor_excess <= 1)
    return case.harsh and coarse and new.error < _GROSS


def _tempered(judgement: Judgement, given: Circumstances) -> Judgement:
    """Drop or rename a verdict that may be an artefact of how we called it."""
    found = judgement.verdict
    if found is None:
        return judgement
    if given.backward and judgement.oracle is Oracle.DEFINITION:
        if given.stopped[1]:
            lost = found is Verdict.INTRODUCED and judgement.old and judgement.old.ran
            return replace(judgement, verdict=Verdict.LOST if lost else None, new=Score("refused"))
        if given.stopped[0] and found is Verdict.FIXED:
            return replace(judgement, verdict=Verdict.GAINED, old=Score("refused"))
    if not given.fair and judgement.oracle is not Oracle.DEFINITION:
        return replace(judgement, verdict=None)
    by_product = found is Verdict.CHANGED and given.defined
    if (found is Verdict.LOST or by_product) and not (given.public and given.fair):
        return replace(judgement, verdict=None)
    return judgement
