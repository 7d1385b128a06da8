"""From two scores to a verdict."""

from kerneldiff.judging import policy
from kerneldiff.judging.tolerances import Score
from kerneldiff.model import Verdict

# By what the old side and the new one are, where neither is clearly nearer to the answer.
# A side is right, undecided (over its budget, but not plainly), wrong, failed or absent.
_TABLE = {
    ("absent", "wrong"): Verdict.INTRODUCED,
    ("failed", "wrong"): Verdict.INTRODUCED,
    ("failed", "right"): Verdict.GAINED,
    ("failed", "undecided"): Verdict.GAINED,
    ("right", "failed"): Verdict.LOST,
    ("undecided", "failed"): Verdict.LOST,
    ("wrong", "wrong"): Verdict.PRESENT,
    ("undecided", "wrong"): Verdict.PRESENT,
    (None, "wrong"): Verdict.PRESENT,
}


def verdict(old: Score | None, new: Score, scrubbed: bool = False) -> Verdict | None:
    """`old` is None when there is one release. `scrubbed`: the new one replaces NaNs."""
    if old and old.ran and new.ran:
        if old.broken and not new.broken and new.plainly_wrong:
            if new.size <= policy.NOTABLE_IN_HALF:
                return Verdict.FIXED  # Nearly sound, where there was no number at all.
            return Verdict.MASKED if scrubbed or new.size >= policy.GROSS else Verdict.IMPROVED
        if _outweighs(new, old):
            return Verdict.WORSENED if _counts(old, beside=new) else Verdict.INTRODUCED
        if _outweighs(old, new):
            return Verdict.IMPROVED if _counts(new, beside=old) else Verdict.FIXED
    return _TABLE.get((_standing(old) if old else None, _standing(new)))


def _standing(score: Score) -> str:
    if not score.ran:
        return "absent" if score.state == "absent" else "failed"
    return "wrong" if score.plainly_wrong else "undecided" if score.wrong else "right"


def _outweighs(worse: Score, better: Score) -> bool:
    if worse.broken or better.broken:
        return not better.broken
    # Beyond the budget, errors are far more a matter of luck.
    factor = policy.CLEARLY * (2 if better.wrong else 1)
    return worse.wrong and worse.excess > factor * better.excess


def _counts(score: Score, beside: Score) -> bool:
    """Whether the better result is wrong too, and not just a little off beside a real fault."""
    slight = score.excess < policy.CLEARLY and beside.excess > policy.CLEARLY**3 * score.excess
    return score.plainly_wrong and not slight
