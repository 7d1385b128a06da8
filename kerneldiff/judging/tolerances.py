"""How much error is only rounding, and how a result scores against that."""

import math
from dataclasses import dataclass, field, replace

from kerneldiff.judging.errors import Distance, distance, limits
from kerneldiff.worker.protocol import Array

_BASELINE_MULTIPLE = 4
_FLOAT32_EPSILON = limits("float32")[0]


@dataclass(frozen=True)
class Score:
    """`excess` is above 1 for a result that is clearly wrong."""

    state: str = "finite"  # Or NaN, Inf, refused, crashed or absent.
    error: float = 0.0
    row_error: float = 0.0
    tensor_excess: float = 0.0
    row_excess: float = 0.0
    broken: int = 0
    vacuous: bool = False

    @property
    def ran(self) -> bool:
        return self.state in ("finite", "NaN", "Inf")

    @property
    def excess(self) -> float:
        return math.inf if self.broken else max(self.tensor_excess, self.row_excess)

    @property
    def wrong(self) -> bool:
        return self.excess > 1


@dataclass(frozen=True, eq=False)
class Tolerance:
    """The right answer for one output, and the error that is allowed."""

    expected: Array
    dtype: str
    allowance: float
    row_allowance: float
    margin: float  # Only this many allowances make a result clearly wrong.
    least: float = 0.0
    by_median: bool = True
    # By identity. Each array is kept, so that no other can take its place.
    _measured: dict[int, tuple[Array, Distance]] = field(default_factory=dict, init=False)

    def distance(self, actual: Array) -> Distance:
        if id(actual) not in self._measured:
            found = distance(actual, self.expected, self.dtype, self.least, self.by_median)
            self._measured[id(actual)] = actual, found
        return self._measured[id(actual)][1]

    def score(self, actual: Array) -> Score:
        if actual.shape != self.expected.shape:
            return Score(error=1.0, row_error=1.0, tensor_excess=1e6)
        found = self.distance(actual)
        return Score(
            found.state,
            found.tensor,
            found.row,
            found.tensor / self.bound(by_row=False),
            found.row / self.bound(by_row=True),
            found.broken,
            found.vacuous,
        )

    def bound(self, by_row: bool) -> float:
        """The error above which a result is wrong."""
        return self.margin * (self.row_allowance if by_row else self.allowance)

    def allowing_for(self, baseline: Array) -> "Tolerance":
        """With room for what the definition itself loses in float32."""
        lost = self.distance(baseline)
        kinder = replace(
            self,
            allowance=self.allowance + _BASELINE_MULTIPLE * lost.tensor,
            row_allowance=self.row_allowance + _BASELINE_MULTIPLE * lost.row,
        )
        kinder._measured.update(self._measured)
        return kinder


def tolerance(
    expected: Array,
    dtype: str,
    *,
    terms: int,
    matmul_bits: int = 23,
    natural_size: float = 0.0,
    known_loss: float = 0.0,
    gradient: bool = False,
) -> Tolerance:
    """A tolerance with the floor as its allowance.

    `terms` is the length of the longest sum, whose float32 rounding grows with its root.
    `natural_size` is the output's size on ordinary input; results far below it are differences
    of larger terms. `known_loss` is what every release loses on ordinary input.
    """
    epsilon = max(limits(dtype)[0], 2.0**-matmul_bits)
    coarse = epsilon > 1e-4
    floor = max(2 * epsilon, 4 * _FLOAT32_EPSILON * math.sqrt(terms), 2 * known_loss)
    margin = 2 if coarse else 8
    if gradient and expected.size < 8:
        margin *= 4  # A few signed sums can each be near zero by chance.
    least = natural_size * (0.1 if coarse else 0.01)
    row_floor = floor * (4 if gradient else 2)
    return Tolerance(expected, dtype, floor, row_floor, margin, least, not gradient)
