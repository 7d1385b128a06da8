"""When the judge declines to decide. Each reason is counted in the report."""

from collections.abc import Callable

import numpy as np

from kerneldiff.judging import policy
from kerneldiff.judging.errors import limits
from kerneldiff.judging.judgement import Circumstances, Judgement
from kerneldiff.model import Oracle, Verdict

NOT_REPEATED = "it did not repeat on fresh values"


def _is_vacuous(found: Judgement, given: Circumstances) -> bool:
    return found.verdict is None and found.new.vacuous and found.valid


def _is_loose(found: Judgement, given: Circumstances) -> bool:
    loose = found.tolerance is not None and found.tolerance.bound(False) > policy.LOOSE
    return loose and found.verdict in (None, Verdict.PRESENT) and not found.new.broken


def _is_unfair(found: Judgement, given: Circumstances) -> bool:
    undefined = found.oracle is not Oracle.DEFINITION or found.verdict is Verdict.LOST
    return found.verdict is not None and not given.fair and undefined


def _is_out_of_range(found: Judgement, given: Circumstances) -> bool:
    """An overflow that is in the answer itself spreads, to other values and to the gradients."""
    if found.verdict is Verdict.CHANGED:
        return given.backward and found.valid and given.diverged()
    if not (found.is_alone and found.tolerance):
        return False
    _, smallest, largest = limits(found.tolerance.dtype)
    peak = np.abs(np.nan_to_num(found.tolerance.expected, neginf=0)).max(initial=0)
    if not found.new.broken:
        return bool(0 < peak < max(smallest, given.underflow))
    return bool(peak > largest) or (found.oracle is Oracle.FLOAT64 and given.diverged())


def _is_unsupported(found: Judgement, given: Circumstances) -> bool:
    """Sensitivity does not see an algorithm's own cancellation: only a better release does."""
    old, new, case = found.old, found.new, given.case
    if not found.is_alone:
        return False
    is_new_kernel = old is not None and old.state == "absent" and given.usual
    if case.harsh and found.verdict is Verdict.INTRODUCED and not is_new_kernel:
        return True
    if found.oracle in (Oracle.FLOAT64, Oracle.REFERENCE) and case.harsh:
        return given.backward or not (case.overflows and new.broken)
    if new.broken:
        return False
    if found.oracle is Oracle.FLOAT64 or case.tails:
        return True
    if found.oracle is Oracle.REFERENCE:
        return not case.typical
    coarse = found.tolerance is not None and found.tolerance.notable > policy.NOTABLE
    if given.backward:  # Softmax's gradient, for one, is a difference of nearly equal sums.
        return case.harsh or (coarse and new.tensor_excess <= 1)
    return case.harsh and coarse and new.error < policy.GROSS


def _rests_on_a_guess(found: Judgement, given: Circumstances) -> bool:
    guessed = found.is_alone and found.oracle is Oracle.FLOAT64 and given.case.harsh
    return guessed and bool(found.new.broken) and given.only_apart()


_REASONS: dict[str, Callable[[Judgement, Circumstances], bool]] = {
    "zeros would pass": _is_vacuous,
    "ill-conditioned, or at a kink or tie": _is_loose,
    "the releases take different arguments": _is_unfair,
    "no release shows that it can be done better": _is_unsupported,
    "the answer is beyond its format's range": _is_out_of_range,
    "inputs that we drew apart may belong together": _rests_on_a_guess,
}


def abstention(found: Judgement, given: Circumstances) -> str:
    return next((reason for reason, holds in _REASONS.items() if holds(found, given)), "")
