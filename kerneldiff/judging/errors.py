"""How far a result lies from the expected one."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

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
    """A float type's epsilon, smallest normal number and largest number."""
    is_float = dtype.startswith(("float", "bfloat"))
    known = getattr(ml_dtypes, dtype, dtype) if is_float else "float32"
    info = ml_dtypes.finfo(known)  # type: ignore[no-untyped-call, unused-ignore]
    return float(info.eps), float(info.smallest_normal), float(info.max)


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
    actual, expected = (np.atleast_1d(x).astype(np.float64) for x in (actual, expected))
    # Where the answer is undefined, or beyond the dtype's range, no result is wrong.
    judged = np.abs(expected) < largest / 2
    infinite = np.isinf(expected)
    stands_in = actual * np.sign(expected) >= min(largest / 2, 1e29)
    missed = infinite & ~stands_in
    broken = (judged | missed) & ~np.isfinite(actual)
    state = "finite" if not broken.any() else "NaN" if np.isnan(actual[broken]).any() else "Inf"

    compared = judged & np.isfinite(actual)
    wanted = np.where(compared, expected, 0)
    gap = np.where(compared, actual - expected, 0)
    least = max(least, smallest if largest < 1e5 else 1e-30)
    width = wanted.shape[-1] if wanted.ndim > 1 and wanted.shape[-1] >= _SHORTEST_ROW else 1
    sizes, gaps = (np.sqrt(np.mean(np.square(x.reshape(-1, width)), 1)) for x in (wanted, gap))
    if not sizes.size:
        return Distance(0.0, 0.0, vacuous=True)
    overall = max(float(np.sqrt(np.mean(np.square(sizes)))), least)
    filled = sizes[sizes > 0]
    typical = max(float(np.median(filled)), least) if by_median and filled.size else overall
    tensor = float(np.sqrt(np.mean(np.square(gaps)))) / overall
    row = float(np.max(gaps / np.maximum(sizes, typical)))
    if (missed & np.isfinite(actual)).any():
        row = max(row, 1.0)
    vacuous = not infinite.any() and not (np.abs(expected[judged]) > least * 1e-3).any()
    return Distance(min(tensor, 1e300), min(row, 1e300), int(broken.sum()), state, vacuous)
