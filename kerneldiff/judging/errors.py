"""How far a result lies from the expected one."""

import math
from dataclasses import dataclass

import numpy as np

from kerneldiff.operations import number_format
from kerneldiff.worker.protocol import Array

_SHORTEST_ROW = 8


@dataclass(frozen=True)
class Distance:
    tensor: float  # Relative L2 error over the values that are finite on both sides.
    row: float  # The same in the worst row.
    broken: int = 0  # How many values are not finite where they should be.
    state: str = "finite"  # Or NaN, or Inf.
    vacuous: bool = False  # An output of zeros would have passed.


def limits(dtype: str) -> tuple[float, float, float]:
    """A format's epsilon, smallest normal number and largest number."""
    stored = number_format(dtype)
    return stored.epsilon, stored.smallest_normal, stored.largest


def typical_size(values: Array) -> float:
    """Root mean square of the finite values."""
    finite = np.abs(values[np.isfinite(values)]).astype(np.float64)
    peak = float(finite.max(initial=0))
    return peak * float(np.sqrt(np.mean(np.square(finite / peak)))) if peak else 0.0


@np.errstate(all="ignore")
def distance(
    actual: Array, expected: Array, dtype: str, least: float = 0.0, by_median: bool = True
) -> Distance:
    """`least` is the size below which an expected value counts as rounding noise.

    A row is measured against itself, or against a typical row if that is larger: the median one,
    or without `by_median` the root-mean-square one, which forgives cancellation in gradients.
    """
    _, smallest, largest = limits(dtype)
    if number_format(dtype).quantised:
        largest = 2.02 * (largest + 1)  # A quantiser fills its range to the very end.
    actual, expected = (np.atleast_1d(x).astype(np.float64, copy=False) for x in (actual, expected))
    wanted, gap = expected, actual - expected
    peak = max(expected.max(initial=0), -expected.min(initial=0))
    found = Distance(0.0, 0.0)
    if not (peak < largest / 2 and np.isfinite(gap.sum())):
        # Where the answer is undefined, or beyond the dtype's range, no result is wrong.
        judged = np.abs(expected) < largest / 2
        found = _not_finite(actual, expected, judged, largest)
        peak = np.abs(expected[judged | np.isinf(expected)]).max(initial=0)
        wanted, gap = (np.where(judged & np.isfinite(actual), x, 0) for x in (expected, gap))
    if not wanted.size:
        return Distance(0.0, 0.0, vacuous=True)

    least = max(least, smallest if largest < 1e5 else 1e-30)
    sizes, gaps = _row_sizes(wanted), _row_sizes(gap)
    overall = max(float(np.sqrt(np.mean(np.square(sizes)))), least)
    filled = sizes[sizes > 0]
    typical = max(float(np.median(filled)), least) if by_median and filled.size else overall
    tensor = float(np.sqrt(np.mean(np.square(gaps)))) / overall
    row = max(float(np.max(gaps / np.maximum(sizes, typical))), found.row)
    vacuous = not peak > least * 1e-3
    return Distance(min(tensor, 1e300), min(row, 1e300), found.broken, found.state, vacuous)


def quantised_loss(expected: Array, dtype: str, least: float) -> tuple[float, float] | None:
    """What the best rounding to a quantised format loses, and a whole step in the worst row.

    None for a finer format, and for a few small integers, which are flags or signs and exact.
    """
    stored, known = number_format(dtype), np.where(np.isfinite(expected), expected, 0)
    if not stored.quantised or (stored.whole and np.isin(known, (-1, 0, 1, 2)).all()):
        return None
    steps = stored.step(known.astype(np.float64))
    whole_step = distance(known + steps, known, dtype, least)
    # Few values, or a few that dwarf the others, may all round badly by chance.
    count = np.sum(steps**2) ** 2 / np.sum(steps**4) if steps.size else 1
    return whole_step.tensor / math.sqrt(12) * (1 + 2 / math.sqrt(count)), whole_step.row


def _not_finite(actual: Array, expected: Array, judged: Array, largest: float) -> Distance:
    """A huge number may stand in for an infinite one. Any other is wholly wrong."""
    stands_in = actual * np.sign(expected) >= min(largest / 2, 1e29)
    missed = np.isinf(expected) & ~stands_in
    broken = (judged | missed) & ~np.isfinite(actual)
    state = "finite" if not broken.any() else "NaN" if np.isnan(actual[broken]).any() else "Inf"
    return Distance(0.0, float((missed & np.isfinite(actual)).any()), int(broken.sum()), state)


def _row_sizes(values: Array) -> Array:
    width = values.shape[-1] if values.ndim > 1 and values.shape[-1] >= _SHORTEST_ROW else 1
    rows = values.reshape(-1, width)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows) / width))
