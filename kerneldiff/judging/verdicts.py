"""From two scores to a verdict."""

from kerneldiff.judging.tolerances import Score
from kerneldiff.model import Verdict

CLEARLY = 4  # Rounding in another order moves an error by less than this factor.
_SLIGHT = 1e-3  # An error that an ill-conditioned input can explain, if it does not change much.
_GROSS = 0.05
_OVERWHELMINGLY = 100


def verdict(
    old: Score | None, new: Score, notable: float = _SLIGHT, rough: bool = False
) -> Verdict | None:
    """`old` is None when there is one release. None: nothing to say.

    Without an earlier, better result to show that it could be otherwise, an error counts only
    above `notable`. With `rough`, the input may be ill-conditioned for the dtype, and only gross
    differences count.
    """
    plainly_wrong = new.wrong and _size(new) > notable
    if old is None:
        return Verdict.PRESENT if plainly_wrong else None
    if not new.ran:
        stopped = new.state in ("refused", "crashed")
        return Verdict.LOST if stopped and old.ran and not old.wrong else None
    if not old.ran:
        if plainly_wrong:
            return Verdict.INTRODUCED
        return Verdict.GAINED if old.state != "absent" and not new.wrong else None
    if old.broken and not new.broken:
        # Sound to within a hundredth, where there was no number at all, is a fix.
        if not new.wrong or _size(new) <= 10 * _SLIGHT:
            return Verdict.FIXED
        return None if rough and _size(new) < 10 * _GROSS else Verdict.MASKED
    smaller, larger = sorted((_size(old), _size(new)))
    if rough and not (old.broken or new.broken) and larger < max(_GROSS, CLEARLY**2 * smaller):
        return None
    if _outweighs(new, old):
        return Verdict.WORSENED if _counts(old, beside=new) else Verdict.INTRODUCED
    if _outweighs(old, new):
        return Verdict.IMPROVED if _counts(new, beside=old) else Verdict.FIXED
    return Verdict.PRESENT if plainly_wrong and old.wrong else None


def _size(score: Score) -> float:
    if score.broken:
        return float("inf")
    return score.error if score.tensor_excess > 1 else score.row_error


def _outweighs(worse: Score, better: Score) -> bool:
    if worse.broken:
        return not better.broken
    if better.wrong and _size(worse) < 10 * _SLIGHT:
        return worse.excess > _OVERWHELMINGLY * better.excess
    return worse.wrong and worse.excess > CLEARLY * better.excess


def _counts(score: Score, beside: Score) -> bool:
    """Whether the better result is wrong too, and not just a little off beside a real fault."""
    slight = _size(score) <= _SLIGHT or score.excess < CLEARLY
    return score.wrong and not (slight and beside.excess > _OVERWHELMINGLY * score.excess)
