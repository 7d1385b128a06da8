"""Groups hundreds of measurements into a few verdicts, each with its worst case."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.judging import CLEARLY, Judgement, Score
from kerneldiff.model import Backend, Divergence, Execution, Oracle, Pass, Verdict
from kerneldiff.operations import ORDINARY, Case, Domain

_BETTER = (Verdict.FIXED, Verdict.IMPROVED)


@dataclass(frozen=True, eq=False)
class Measurement:
    """One output of one case, in a release and the one before it."""

    title: str
    dtype: str
    key: Key
    old: Run | None
    new: Run
    judgement: Judgement
    configuration: Configuration
    case: Case

    @property
    def worse(self) -> Score:
        judgement = self.judgement
        return judgement.old if judgement.old and judgement.verdict in _BETTER else judgement.new

    @property
    def by_row(self) -> bool:
        return self.worse.tensor_excess <= 1 < self.worse.row_excess

    @property
    def ran(self) -> Run:
        return self.new if self.new.ran or not self.old else self.old


@dataclass(frozen=True, eq=False)
class Witnessed:
    divergence: Divergence
    witness: Measurement


Group = tuple[Kernel, str, Pass, Verdict]


@dataclass
class DivergenceGroups:
    witnesses: dict[Group, Measurement] = field(default_factory=dict)
    titles: dict[Group, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    cases: dict[Kernel, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))
    worst: dict[Kernel, float] = field(default_factory=dict)  # Of those that are wrong.
    oracles: set[Oracle] = field(default_factory=set)
    _old_faults: dict[object, float] = field(default_factory=dict)
    _derailed: set[object] = field(default_factory=set)  # Newly wrong on the ordinary input.

    def add(self, measurement: Measurement) -> None:
        judgement, kernel = measurement.judgement, measurement.new.kernel
        self.oracles.add(judgement.oracle)
        for run, score in ((measurement.old, judgement.old), (measurement.new, judgement.new)):
            if run and score and score.ran and not score.vacuous:
                self.cases[run.kernel].add((measurement.title, measurement.dtype))
        if judgement.verdict is None or self._is_old_fault(measurement):
            return
        if self._is_lucky(measurement):
            return
        judged = judgement.valid and judgement.oracle is not Oracle.NONE
        if judged and judgement.new.wrong and judgement.verdict is not Verdict.FIXED:
            self.worst[kernel] = max(_error(judgement.new), self.worst.get(kernel, 0))
        group = kernel, measurement.dtype, measurement.key[0], judgement.verdict
        self.titles[group][measurement.title] = None
        known = self.witnesses.get(group)
        if known is None or _weight(measurement) > _weight(known):
            self.witnesses[group] = measurement

    def _is_lucky(self, measurement: Measurement) -> bool:
        """Where any number will do, code that now computes something else has fixed nothing."""
        case, verdict = measurement.case, measurement.judgement.verdict
        where = measurement.new.kernel, measurement.configuration
        if (
            case is ORDINARY
            and verdict is Verdict.INTRODUCED
            and measurement.key[0] is Pass.FORWARD
        ):
            self._derailed.add(where)
        lenient = case is not None and case.domain is not Domain.VALID
        return lenient and verdict in _BETTER and where in self._derailed

    def _is_old_fault(self, measurement: Measurement) -> bool:
        """A new option that inherits a fault which both releases have introduces nothing."""
        judgement, case = measurement.judgement, measurement.case
        where = measurement.new.kernel, measurement.dtype, measurement.key, case and case.title
        known = self._old_faults.get(where, 0)
        if judgement.verdict is Verdict.PRESENT and measurement.old:
            self._old_faults[where] = max(known, judgement.new.excess)
        newly_run = judgement.verdict is Verdict.INTRODUCED and not (
            judgement.old and judgement.old.ran
        )
        # A refusal kept users from a wrong number, so lifting it does introduce that.
        unlocked = judgement.old and judgement.old.state == "refused" and not judgement.new.broken
        return bool(case) and newly_run and not unlocked and judgement.new.excess <= CLEARLY * known

    def findings(self, entry: str) -> list[Witnessed]:
        """Without undecided changes on doubtful inputs where there is something firmer to say."""
        firm = {
            group[0]
            for group, witness in self.witnesses.items()
            if group[3] is not Verdict.PRESENT and not _is_doubtful(witness)
        }
        return [
            Witnessed(_divergence(entry, witness, tuple(self.titles[group])), witness)
            for group, witness in self.witnesses.items()
            if not _is_doubtful(witness) or group[0] not in firm
        ]


def _is_doubtful(measurement: Measurement) -> bool:
    judgement, harsh = measurement.judgement, bool(measurement.case and measurement.case.harsh)
    return judgement.verdict is Verdict.CHANGED and (harsh or not judgement.valid)


def _error(score: Score) -> float:
    return math.inf if score.broken else score.error if score.tensor_excess > 1 else score.row_error


def _weight(measurement: Measurement) -> tuple[bool, bool, bool, int, bool, float]:
    """The worst case wins, among the plainest ones that show the verdict."""
    configuration, case, score = measurement.configuration, measurement.case, measurement.worse
    return (
        not _is_doubtful(measurement),
        measurement.judgement.valid,
        not (case and case.shows_magnitude),
        -len(configuration.variation.parameters) - bool(configuration.variation.sizes)
        if configuration
        else 0,
        bool(score.broken) or score.tensor_excess > 1,
        _error(score),
    )


def _divergence(entry: str, witness: Measurement, titles: tuple[str, ...]) -> Divergence:
    judgement, ran = witness.judgement, witness.ran
    assert judgement.verdict
    by_row = witness.by_row
    measured = judgement.oracle is not Oracle.NONE

    def figure(score: Score | None, known: bool) -> float | None:
        if not (known and score and score.state == "finite"):
            return None
        return score.row_error if by_row else score.error

    notes = [judgement.note]
    for run in filter(None, (witness.old, witness.new)):
        message = run.outcome.message or run.outcome.gradient_message
        if message and isinstance(run.result(witness.key), str):
            notes.append(f"{run.kernel.version}: {message}")
    backend = backend_of(witness.old, witness.new)
    if witness.new.ran and witness.new.outcome.backend not in ("", backend):
        notes.append(f"the {backend.partition('-')[0].title()} kernel no longer runs")
    if ran.bound.match and ran.bound.match.mistaken_for:
        notes.append(f"it computes {ran.bound.match.mistaken_for}")
    operation = ran.bound.sample.operation if ran.bound.sample and ran.bound.match else None
    return Divergence(
        entry=entry,
        operation=operation.name if operation else None,
        backend=backend,
        device=ran.outcome.device,
        dtype=witness.dtype,
        pass_=witness.key[0],
        case=witness.title,
        output=_quantity(witness),
        verdict=judgement.verdict,
        error_old=figure(judgement.old, measured),
        error_new=figure(judgement.new, measured or bool(judgement.new.error)),
        oracle=judgement.oracle,
        release=witness.new.kernel.version,
        previous=witness.old.kernel.version if witness.old else None,
        state_old=judgement.old.state if judgement.old else "absent",
        state_new=judgement.new.state,
        allowance=judgement.tolerance.bound(by_row) if judgement.tolerance else None,
        measure="worst row" if by_row else "tensor",
        valid_input=judgement.valid,
        execution=_least_real(witness.old, witness.new),
        cases=titles,
        notes=tuple(filter(None, notes)),
    )


def backend_of(*runs: Run | None) -> Backend:
    """An entry point that ran a device kernel in any release is known by that kernel."""
    found = [Backend(run.outcome.backend) for run in runs if run and run.outcome.backend]
    kernels = [backend for backend in found if backend not in (Backend.XLA, Backend.TORCH)]
    return (kernels or found or [Backend.XLA])[-1]


def _least_real(*runs: Run | None) -> Execution:
    found = (Execution(run.outcome.execution) for run in runs if run and run.ran)
    return max(found, key=list(Execution).index, default=Execution.HARDWARE)


def _quantity(witness: Measurement) -> str:
    which, name = witness.key
    if which is Pass.BACKWARD:
        return f"gradient of {witness.ran.results.get(witness.key, witness.key)[1]}"
    return output_name(name)


def output_name(name: str) -> str:
    return "output" if name == "0" else f"output {name}" if name[0].isdigit() else name
