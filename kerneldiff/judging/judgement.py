"""What the judge is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from kerneldiff.judging.tolerances import Score, Tolerance
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import Case
from kerneldiff.worker.protocol import Array

Result = Array | str  # An output, or the state that says why there is none.


@dataclass(frozen=True, eq=False)
class Expectation:
    """What each side is held to. A tolerance is None where nothing can say what is right."""

    oracle: Oracle
    old: Tolerance | None = None
    new: Tolerance | None = None
    leeway: Tolerance | None = None  # Around the old result, where more than its floor is known.
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    case: Case
    around: Callable[[Array], Tolerance]  # Makes a tolerance of any array.
    backward: bool = False
    usual: bool = True  # No option or size was varied.
    fair: bool = True  # Both releases were asked the same.
    scrubbed: bool = False  # The new release adds a NaN scrub.
    stopped: tuple[bool, bool] = (False, False)  # Each side's gradient is always zero.
    # Whether it is not the first output, and that one is finite in no release.
    diverged: Callable[[], bool] = lambda: False
    # Whether the new result is finite once the inputs of unknown meaning are made equal.
    only_apart: Callable[[], bool] = lambda: False
    reformed: str = ""  # How the result's dtype, or what the call overwrites, has changed.
    old_rounding: float = 0.0  # The epsilon of the old result's dtype.
    underflow: float = 0.0  # The least normal number of the inputs' dtype, in half precision.


@dataclass(frozen=True, eq=False)
class Judgement:
    verdict: Verdict | None
    old: Score | None
    new: Score
    oracle: Oracle
    tolerance: Tolerance | None  # For `changed`, the old result stands as the expected one.
    valid: bool = True
    note: str = ""
    abstention: str = ""  # Why there is no verdict, where something called for one.
    of_form: bool = False  # The values are as they were.

    @property
    def is_alone(self) -> bool:
        """Whether it calls a release wrong, with none beside it that does better."""
        newly_run = self.verdict is Verdict.INTRODUCED and not (self.old and self.old.ran)
        return (newly_run or self.verdict is Verdict.PRESENT) and self.oracle is not Oracle.PROBE
