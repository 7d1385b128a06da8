"""One output of one case, in a release and the one before it."""

from dataclasses import dataclass

from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.judging import Judgement, Score, typical_size
from kerneldiff.model import Regime, Verdict
from kerneldiff.operations import Case

BETTER = (Verdict.FIXED, Verdict.IMPROVED)


@dataclass(frozen=True, eq=False)
class Measurement:
    title: str
    dtype: str
    key: Key
    old: Run | None
    new: Run
    judgement: Judgement
    configuration: Configuration
    case: Case
    gap: Score | None = None  # Of the new result from the old, where both are arrays.

    @property
    def worse(self) -> Score:
        judgement = self.judgement
        return judgement.old if judgement.old and judgement.verdict in BETTER else judgement.new

    @property
    def by_row(self) -> bool:
        return self.worse.tensor_excess <= 1 < self.worse.row_excess

    @property
    def ran(self) -> Run:
        return self.new if self.new.ran or not self.old else self.old

    @property
    def regime(self) -> Regime:
        """An error far below the output's ordinary size is extreme, unless any batch has it."""
        tolerance, worse = self.judgement.tolerance, self.worse
        if self.case.tails and not self.case.typical and tolerance and not worse.broken:
            usual = self.configuration.natural_sizes.get(self.key, 0.0)
            if worse.size * typical_size(tolerance.expected) < tolerance.budget * usual:
                return Regime.EXTREME
        return self.case.regime
