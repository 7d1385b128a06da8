"""How much error is only rounding, and how a result scores against that."""

import math
from dataclasses import dataclass, field, replace

from kerneldiff.judging import policy
from kerneldiff.judging.errors import Distance, distance, limits, quantised_loss
from kerneldiff.operations import number_format
from kerneldiff.worker.protocol import Array

FLOAT32_STEP = limits("float32")[0]


@dataclass(frozen=True)
class Score:
    """`excess` is above 1 for a result that is wrong."""

    state: str = "finite"  # Or NaN, Inf, refused, crashed or absent.
    error: float = 0.0
    row_error: float = 0.0
    tensor_excess: float = 0.0
    row_excess: float = 0.0
    broken: int = 0
    vacuous: bool = False
    beyond_slack: bool = False

    @property
    def ran(self) -> bool:
        return self.state in ("finite", "NaN", "Inf")

    @property
    def excess(self) -> float:
        return math.inf if self.broken else max(self.tensor_excess, self.row_excess)

    @property
    def wrong(self) -> bool:
        return self.excess > 1

    @property
    def plainly_wrong(self) -> bool:
        """Even with no better result to show that it could be otherwise."""
        return bool(self.broken) or self.beyond_slack

    @property
    def size(self) -> float:
        """Of the error, where it shows."""
        if self.broken:
            return math.inf
        return self.error if self.tensor_excess > 1 else self.row_error


@dataclass(frozen=True, eq=False)
class Tolerance:
    """The right answer for one output, and what a sound kernel may lose of it."""

    expected: Array
    dtype: str
    budget: float
    row_budget: float
    margin: float
    least: float = 0.0
    by_median: bool = True
    notable: float = policy.NOTABLE
    # What a kernel may lose besides if it computes in its storage format throughout.
    slack: float = 0.0
    row_slack: float = 0.0
    # By identity. Each array is kept, so that no other can take its place.
    _measured: dict[int, tuple[Array, Distance]] = field(default_factory=dict, init=False)

    def distance(self, actual: Array) -> Distance:
        if id(actual) not in self._measured:
            found = distance(actual, self.expected, self.dtype, self.least, self.by_median)
            self._measured[id(actual)] = actual, found
        return self._measured[id(actual)][1]

    def score(self, actual: Array) -> Score:
        if actual.shape != self.expected.shape:
            return Score(error=1.0, row_error=1.0, tensor_excess=1e6, beyond_slack=True)
        found, bound, row_bound = self.distance(actual), self.bound(False), self.bound(True)
        return Score(
            found.state,
            found.tensor,
            found.row,
            found.tensor / bound,
            found.row / row_bound,
            found.broken,
            found.vacuous,
            found.tensor > max(bound + self.margin * self.slack, self.notable)
            or found.row > max(row_bound + self.margin * self.row_slack, self.notable),
        )

    def bound(self, by_row: bool) -> float:
        """The error above which a result is wrong."""
        return self.margin * (self.row_budget if by_row else self.budget)

    def allowing_for(self, moved: Array, times: float = 1.0) -> "Tolerance":
        """With room for as much as `moved` lies from the answer."""
        tensor, row = (times * one for one in self._loss(moved))
        return self._with(budget=self.budget + tensor, row_budget=self.row_budget + row)

    def with_slack_for(self, moved: Array) -> "Tolerance":
        tensor, row = self._loss(moved)
        return self._with(slack=tensor, row_slack=row)

    def _loss(self, moved: Array) -> tuple[float, float]:
        if moved.shape != self.expected.shape:
            return 1.0, 1.0
        lost = self.distance(moved)
        return lost.tensor, lost.row

    def _with(self, **fields: float) -> "Tolerance":
        other = replace(self, **fields)  # type: ignore[arg-type]
        other._measured.update(self._measured)
        return other


def tolerance(
    expected: Array,
    dtype: str,
    *,
    terms: int,
    half: bool = False,
    matmul_bits: int = 23,
    natural_size: float = 0.0,
    known_loss: float = 0.0,
    gradient: bool = False,
) -> Tolerance:
    """The part of the budget that needs no further run.

    `dtype` is the output's format, and `half` says that the inputs are in half precision.
    `terms` is the length of the longest sum, whose float32 rounding grows with its root.
    `natural_size` is the output's size on ordinary input, and `known_loss` what every release
    loses there, or between two runs on an accelerator.
    """
    least = natural_size * policy.CANCELLED
    if lost := quantised_loss(expected, dtype, least):
        margin = policy.QUANTISED_MARGIN
        return Tolerance(expected, dtype, lost[0], lost[1], margin, least, notable=lost[0])
    own = FLOAT32_STEP if number_format(dtype).whole else limits(dtype)[0]
    rounding = max(own, 2.0 ** (1 - matmul_bits))
    budget = max(rounding, 4 * FLOAT32_STEP * math.sqrt(terms), 2 * known_loss)
    coarse = budget > policy.COARSE
    margin = policy.COARSE_MARGIN if coarse else policy.MARGIN
    if gradient and expected.size < 8:
        margin *= policy.CLEARLY  # A few signed sums can each be near zero by chance.
    return Tolerance(
        expected,
        dtype,
        budget,
        budget * (4 if gradient else 2),
        margin,
        natural_size * policy.CANCELLED_IF_COARSE if coarse else least,
        by_median=not gradient,
        notable=policy.NOTABLE_IN_HALF if half else policy.NOTABLE,
    )
