"""Places an experiment's result between the two releases' results."""

import math
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from kerneldiff.engine import Measurement, Run
from kerneldiff.judging import Result, Score, Tolerance, verdict
from kerneldiff.model import Verdict
from kerneldiff.worker.protocol import Array


class Rating(Enum):
    GOOD = auto()  # As in the better release. Where neither is better, as in the old one.
    BETWEEN = auto()
    BAD = auto()
    ASTRAY = auto()  # Clearly worse than either, as half of a refactoring can be.
    UNRESOLVED = auto()  # It did not run, which is evidence of nothing.


class Gauge:
    def __init__(self, witness: Measurement, good: Run, bad: Run) -> None:
        self._key, self._reading = witness.key, witness.reading
        self._runs = {Rating.GOOD: good, Rating.BAD: bad}

    def rate(self, run: Run) -> Rating:
        result = run.result(self._key)
        good, bad = (one.result(self._key) for one in self._runs.values())
        if isinstance(result, str):
            alike = (r for r, one in self._runs.items() if self._fails_like(run, one))
            return next(alike, Rating.UNRESOLVED)
        if result.shape not in (np.shape(good), np.shape(bad)):
            return Rating.UNRESOLVED
        yardstick = self._reading.yardstick
        if isinstance(good, str) or isinstance(bad, str):
            return self._rate_beside_failure(result, bad, yardstick)
        assert yardstick
        if self._reading.verdict not in (Verdict.CHANGED, Verdict.MASKED):
            scores = [yardstick.score(one) for one in (good, result, bad)]
            if _is_worse(scores[2], than=scores[0]):
                return _by_error(*scores)
        for is_lost in (np.isnan, np.isinf):
            if is_lost(good).any() != is_lost(bad).any():
                return Rating.GOOD if is_lost(result).any() == is_lost(good).any() else Rating.BAD
        return _by_likeness(good, result, bad, yardstick)

    def _fails_like(self, run: Run, other: Run) -> bool:
        """A failure is a result only where it is the very divergence: the same error again."""
        expected = other.result(self._key)
        if not isinstance(expected, str) or run.result(self._key) != expected:
            return False
        return _error(run) == _error(other)

    @staticmethod
    def _rate_beside_failure(result: Array, bad: Result, yardstick: Tolerance | None) -> Rating:
        if not (yardstick.score(result).wrong if yardstick else np.isnan(result).any()):
            return Rating.GOOD
        return Rating.BETWEEN if isinstance(bad, str) else Rating.BAD


def _error(run: Run) -> str:
    """Without figures: the release may have been refused an ordinary input, not the witness."""
    message = run.outcome.message or run.outcome.gradient_message
    return "".join(letter for letter in message if letter.isalpha())[:60]


def _is_worse(score: Score, than: Score) -> bool:
    return verdict(than, score) in (Verdict.INTRODUCED, Verdict.WORSENED)


def _by_error(good: Score, found: Score, bad: Score) -> Rating:
    harmed, helped = _is_worse(found, than=good), _is_worse(bad, than=found)
    if harmed and helped:
        return Rating.BETWEEN
    if harmed:
        return Rating.ASTRAY if _is_worse(found, than=bad) else Rating.BAD
    if helped:
        return Rating.GOOD
    # Within rounding of both, so the nearer decides.
    low, own, high = (math.log((one.broken or one.excess) + 1e-9) for one in (good, found, bad))
    return Rating.GOOD if own - low < high - own else Rating.BAD


def _by_likeness(good: Array, found: Array, bad: Array, yardstick: Tolerance) -> Rating:
    def gap(one: Array, other: Array) -> float:
        if one.shape != other.shape or (np.isnan(one) != np.isnan(other)).any():
            return math.inf
        return replace(yardstick, expected=other).score(one).excess

    from_good, from_bad, apart = gap(found, good), gap(found, bad), gap(bad, good)
    if min(from_good, from_bad) <= 1:
        return Rating.GOOD if from_good < from_bad else Rating.BAD
    return Rating.BETWEEN if from_good <= apart else Rating.ASTRAY
