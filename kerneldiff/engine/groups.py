"""Groups hundreds of measurements into a few verdicts, each with its mildest witness."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kerneldiff.engine.divergences import as_divergence
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.measurement import BETTER, Measurement
from kerneldiff.judging import NOT_REPEATED, policy
from kerneldiff.model import Divergence, Oracle, Pass, Regime, Verdict
from kerneldiff.operations import ORDINARY, Domain

Group = tuple[Kernel, str, Pass, Verdict]
_MOST_CANDIDATES = 3


@dataclass(frozen=True, eq=False)
class Witnessed:
    divergence: Divergence
    witness: Measurement
    suspects: int = 0  # How many edits the witness executed.

    def noting(self, note: str) -> "Witnessed":
        notes = (*self.divergence.notes, note)
        return replace(self, divergence=replace(self.divergence, notes=notes))


@dataclass
class DivergenceGroups:
    witnesses: dict[Group, Measurement] = field(default_factory=dict)  # They have repeated.
    titles: dict[Group, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    cases: dict[Kernel, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))
    worst: dict[Kernel, float] = field(default_factory=dict)  # Of those that are wrong.
    drift: dict[Kernel, float] = field(default_factory=dict)  # From the release before.
    abstained: dict[str, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))
    oracles: set[Oracle] = field(default_factory=set)
    _candidates: dict[Group, list[Measurement]] = field(default_factory=lambda: defaultdict(list))
    _old_faults: dict[object, float] = field(default_factory=dict)
    _derailed: set[object] = field(default_factory=set)  # Newly wrong on the ordinary input.

    def add(self, measurement: Measurement) -> None:
        judgement, kernel = measurement.judgement, measurement.new.kernel
        case = measurement.title, measurement.dtype
        self.oracles.add(judgement.oracle)
        for run, score in ((measurement.old, judgement.old), (measurement.new, judgement.new)):
            if run and score and score.ran and not score.vacuous:
                self.cases[run.kernel].add(case)
        if judgement.abstention:
            self.abstained[judgement.abstention].add(case)
        self._note_drift(measurement)
        if (
            judgement.verdict is None
            or self._is_old_fault(measurement)
            or self._is_lucky(measurement)
        ):
            return
        judged = judgement.valid and judgement.oracle is not Oracle.NONE
        if judged and judgement.new.wrong and judgement.verdict is not Verdict.FIXED:
            self.worst[kernel] = max(judgement.new.size, self.worst.get(kernel, 0))
        group = kernel, measurement.dtype, measurement.key[0], judgement.verdict
        if not measurement.case.shows_magnitude:  # Sweeps and draws would add hundreds.
            self.titles[group][measurement.title] = None
        ranked = sorted([*self._candidates[group], measurement], key=_weight, reverse=True)
        by_case = {one.title: one for one in reversed(ranked)}
        self._candidates[group] = [one for one in ranked if by_case[one.title] is one][
            :_MOST_CANDIDATES
        ]

    def confirm(self, repeats: Callable[[Measurement], bool]) -> None:
        """Gives each group the best witness that repeats."""
        for group, candidates in self._candidates.items():
            while candidates:
                best, known = candidates.pop(0), self.witnesses.get(group)
                if known and _weight(best) <= _weight(known):
                    candidates.clear()
                elif repeats(best):
                    self.witnesses[group] = best
                else:
                    self.titles[group].pop(best.title, None)
                    self.abstained[NOT_REPEATED].add((best.title, best.dtype))

    def _note_drift(self, measurement: Measurement) -> None:
        judgement, gap, kernel = measurement.judgement, measurement.gap, measurement.new.kernel
        if gap is None or (gap.excess and (judgement.verdict or judgement.abstention)):
            return
        if not gap.broken and judgement.valid and measurement.case.domain is Domain.VALID:
            self.drift[kernel] = max(gap.error, self.drift.get(kernel, 0.0))

    def _is_lucky(self, measurement: Measurement) -> bool:
        """Where any number will do, code that now computes something else has fixed nothing."""
        case, verdict = measurement.case, measurement.judgement.verdict
        where = measurement.new.kernel, measurement.configuration.variation.name, measurement.dtype
        if (
            case is ORDINARY
            and verdict is Verdict.INTRODUCED
            and measurement.key[0] is Pass.FORWARD
        ):
            self._derailed.add(where)
        return case.domain is not Domain.VALID and verdict in BETTER and where in self._derailed

    def _is_old_fault(self, measurement: Measurement) -> bool:
        """A new option that inherits a fault which both releases have introduces nothing."""
        found, old = measurement.judgement, measurement.judgement.old
        where = measurement.new.kernel, measurement.dtype, measurement.key, measurement.case.title
        known = self._old_faults.get(where, 0)
        if found.verdict is Verdict.PRESENT and measurement.old:
            self._old_faults[where] = max(known, found.new.excess)
        newly_run = found.verdict is Verdict.INTRODUCED and not (old and old.ran)
        # A refusal kept users from a wrong number, so lifting it does introduce that.
        unlocked = old and old.state == "refused" and not found.new.broken
        return newly_run and not unlocked and found.new.excess <= policy.CLEARLY * known

    def findings(self, entry: str) -> list[Witnessed]:
        """Without undecided changes on doubtful inputs where there is something firmer to say."""
        firm = {
            group[0]
            for group, witness in self.witnesses.items()
            if group[3] is not Verdict.PRESENT and not _is_doubtful(witness)
        }
        return [
            Witnessed(
                as_divergence(entry, witness, tuple({**self.titles[group], witness.title: None})),
                witness,
            )
            for group, witness in self.witnesses.items()
            if not _is_doubtful(witness) or group[0] not in firm
        ]


def _is_doubtful(measurement: Measurement) -> bool:
    found = measurement.judgement
    return found.verdict is Verdict.CHANGED and (measurement.case.harsh or not found.valid)


def _weight(measurement: Measurement) -> tuple[object, ...]:
    """The worst case wins, among the mildest and plainest ones that clearly show the verdict."""
    variation, score = measurement.configuration.variation, measurement.worse
    return (
        not _is_doubtful(measurement),
        measurement.judgement.valid,
        not score.ran or score.excess > policy.CLEARLY or measurement.judgement.of_form,
        -list(Regime).index(measurement.regime),
        not measurement.case.shows_magnitude,
        -variation.count,
        bool(score.broken) or score.tensor_excess > 1,
        score.size,
    )
