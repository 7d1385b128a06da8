"""Places an experiment's result between the two releases' results."""

import math
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from kerneldiff.engine import Measurement, Run, rejudge
from kerneldiff.judging import Result, Tolerance
from kerneldiff.model import Verdict
from kerneldiff.worker.protocol import Array


class Rating(Enum):
    GOOD = auto()  # As in the better release. Where neither is better, as in the old one.
    BETWEEN = auto()
    BAD = auto()
    ASTRAY = auto()  # Clearly worse than either, as half of a refactoring can be.
    UNRESOLVED = auto()  # It did not run, which is evidence of nothing.


def rate(witness: Measurement, run: Run, better: Run, worse: Run) -> Rating:
    result, good, bad = (one.result(witness.key) for one in (run, better, worse))
    if isinstance(result, str):
        # A failure is a result only where it is the very divergence: the same error again.
        for rating, other, theirs in ((Rating.GOOD, better, good), (Rating.BAD, worse, bad)):
            if isinstance(theirs, str) and theirs == result and _error(run) == _error(other):
                return rating
        return Rating.UNRESOLVED
    if witness.judgement.of_form:
        forms = [(one.dtype(witness.key), one.overwritten) for one in (run, better)]
        return Rating.GOOD if forms[0] == forms[1] else Rating.BAD
    if result.shape not in (np.shape(good), np.shape(bad)):
        return Rating.UNRESOLVED
    tolerance = witness.judgement.tolerance
    if isinstance(good, str) or isinstance(bad, str):
        return _beside_failure(result, bad, tolerance)
    assert tolerance
    decided = witness.judgement.verdict not in (Verdict.CHANGED, Verdict.MASKED)
    if decided and _is_worse(witness, bad, than=good):
        return _by_error(witness, good, result, bad, tolerance)
    for is_lost in (np.isnan, np.isinf):
        if is_lost(good).any() != is_lost(bad).any():
            return Rating.GOOD if is_lost(result).any() == is_lost(good).any() else Rating.BAD
    return _by_likeness(good, result, bad, tolerance)


def _beside_failure(result: Array, bad: Result, tolerance: Tolerance | None) -> Rating:
    if not (tolerance.score(result).wrong if tolerance else np.isnan(result).any()):
        return Rating.GOOD
    return Rating.BETWEEN if isinstance(bad, str) else Rating.BAD


def _error(run: Run) -> str:
    """Without figures: the release may have been refused an ordinary input, not the witness."""
    message = run.outcome.message or run.outcome.gradient_message
    return "".join(letter for letter in message if letter.isalpha())[:60]


def _is_worse(witness: Measurement, result: Array, than: Array) -> bool:
    return rejudge(witness, than, result).verdict in (Verdict.INTRODUCED, Verdict.WORSENED)


def _by_error(
    witness: Measurement, good: Array, found: Array, bad: Array, tolerance: Tolerance
) -> Rating:
    harmed, helped = _is_worse(witness, found, than=good), _is_worse(witness, bad, than=found)
    if harmed and helped:
        return Rating.BETWEEN
    if harmed:
        return Rating.ASTRAY if _is_worse(witness, found, than=bad) else Rating.BAD
    if helped:
        return Rating.GOOD
    # Within rounding of both, so the nearer decides.
    scores = map(tolerance.score, (good, found, bad))
    low, own, high = (math.log((one.broken or one.excess) + 1e-9) for one in scores)
    return Rating.GOOD if own - low < high - own else Rating.BAD


def _by_likeness(good: Array, found: Array, bad: Array, tolerance: Tolerance) -> Rating:
    def gap(one: Array, other: Array) -> float:
        if one.shape != other.shape or (np.isnan(one) != np.isnan(other)).any():
            return math.inf
        return replace(tolerance, expected=other).score(one).excess

    from_good, from_bad, apart = gap(found, good), gap(found, bad), gap(bad, good)
    if min(from_good, from_bad) <= 1:
        return Rating.GOOD if from_good < from_bad else Rating.BAD
    return Rating.BETWEEN if from_good <= apart else Rating.ASTRAY
