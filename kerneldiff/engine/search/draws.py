"""Draws options, sizes, dtypes and values together, and climbs where the releases disagree."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kerneldiff.engine.configuration import HALVES, BoundKernel, Configuration
from kerneldiff.engine.search.calibration import in_another_dtype, open_configuration
from kerneldiff.engine.search.plan import SearchPlan, Work
from kerneldiff.engine.trials import Trials
from kerneldiff.model import Regime, Verdict
from kerneldiff.operations import SIGNALS, Case, Domain, scaling

_AT_ONCE = 4  # Cases for one configuration: a worker takes them in one message.
_KEPT = 3
_OF_INTEREST = 0.02  # Of the difference that is allowed. Less than this is plain rounding.


@dataclass(frozen=True, eq=False)
class _Point:
    configuration: Configuration
    cases: tuple[Case, ...]
    gap: float = 0.0

    @property
    def case(self) -> Case:
        return self.cases[0] & self.cases[1] if len(self.cases) > 1 else self.cases[0]


class Draws:
    def __init__(
        self,
        usual: Sequence[BoundKernel],
        starts: Sequence[Configuration],
        plan: SearchPlan,
        trials: Trials,
    ) -> None:
        self._usual, self._starts, self._plan, self._trials = usual, list(starts), plan, trials
        self._random = random.Random(usual[0].seed)
        signals = [slot for slot in plan.sample.slots if slot.kind in SIGNALS]
        alone = [scaling(slot.role, slot.parameter) for slot in signals] if len(signals) > 1 else []
        self._cases = [
            case
            for case in (*plan.cases, *alone)
            if case.domain is Domain.VALID and not (case.extreme or case.tails)
        ]
        self._best: list[_Point] = []

    def run(self, work: Work) -> None:
        if not (self._starts and work.draws):
            return
        applies = self._starts[0].bends
        self._cases = list(filter(applies, self._cases))
        turns = work.draws // _AT_ONCE if self._cases else 0
        forms = work.forms
        for turn in range(turns):
            if self._trials.must_stop():
                return
            climbing = self._best and turn % 2
            start = self._random.choice(self._best) if climbing else None
            configuration = start.configuration if start else self._random.choice(self._starts)
            if forms and self._random.random() < 0.6:
                forms -= 1
                configuration = self._varied(configuration) or configuration
            if self._try([_Point(configuration, self._near(start)) for _ in range(_AT_ONCE)]):
                return

    def _try(self, points: list[_Point]) -> bool:
        """Whether it found what the planned cases had not."""
        configuration, groups = points[0].configuration, self._trials.result.groups
        by_case = {id(case): (case, point) for point in points for case in [point.case]}
        fresh = configuration.applicable([case for case, _ in by_case.values()])
        gaps: dict[int, float] = {}
        for batch in configuration.batches(fresh):
            for one in self._trials.run(configuration, batch, thrifty=True):
                if one.gap and not one.gap.broken and not one.judgement.abstention:
                    gaps[id(one.case)] = max(one.gap.excess, gaps.get(id(one.case), 0.0))
        # A case that proved to lie outside the call's domain comes back as another.
        scored = [replace(by_case[key][1], gap=gap) for key, gap in gaps.items() if key in by_case]
        ranked = sorted([*self._best, *scored], key=lambda point: -point.gap)
        self._best = [point for point in ranked if point.gap > _OF_INTEREST][:_KEPT]
        known = set(groups.witnesses)
        self._trials.confirm()
        return any(group[3] is not Verdict.PRESENT for group in groups.witnesses.keys() - known)

    def _near(self, start: _Point | None) -> tuple[Case, ...]:
        choose = self._random.choice
        kept = choose(start.cases) if start else choose(self._cases)
        other = choose(self._cases)
        alone = other.title == kept.title or self._random.random() < 0.3
        return (self._drawn(kept),) if alone else (self._drawn(kept), self._drawn(other))

    def _drawn(self, case: Case) -> Case:
        """At any magnitude that training reaches, and on fresh values."""
        case = replace(case, seed=self._random.randrange(1, 1000))
        for _ in range(4 if case.parameter else 0):
            low, high = (math.log(abs(end)) for end in case.sweep)
            size = math.copysign(math.exp(self._random.uniform(low, high)), case.sweep[0])
            if (moved := case.at(float(f"{size:.2g}"))).regime is not Regime.EXTREME:
                return moved
        return case

    def _varied(self, start: Configuration) -> Configuration | None:
        fitting = [one for one in self._plan.variations if one.goes_with(start.variation)]
        if not fitting or start.variation.count > 2:
            return None
        weights = [4 if self._plan.is_suspect(one) else 1 for one in fitting]
        variation = start.variation & self._random.choices(fitting, weights)[0]
        opened = open_configuration(self._usual, variation, self._plan.sample.dtype)
        if opened and start.dtype in HALVES and start.dtype != opened[0].dtype:
            opened = in_another_dtype(opened[0], start.dtype)
        if opened is None:
            return None
        self._trials.judge(opened[0], [opened[1]])
        self._starts.append(opened[0])
        return opened[0]
