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
    reading: Judgement
    setting: Configuration | None = None  # These two are None for a probe.
    case: Case | None = None

    @property
    def worse(self) -> Score:
        reading = self.reading
        return reading.old if reading.old and reading.verdict in _BETTER else reading.new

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
    worst: dict[Kernel, float] = field(default_factory=dict)  # Of the sides that are wrong.
    oracles: set[Oracle] = field(default_factory=set)
    _old_faults: dict[object, float] = field(default_factory=dict)
    _derailed: set[object] = field(default_factory=set)  # Newly wrong on the ordinary input.

    def add(self, measurement: Measurement) -> None:
        reading, side = measurement.reading, measurement.new.seat.side
        self.oracles.add(reading.oracle)
        for run, score in ((measurement.old, reading.old), (measurement.new, reading.new)):
            if run and score and score.ran and not score.vacuous:
                self.cases[run.seat.side].add((measurement.title, measurement.dtype))
        if reading.verdict is None or self._is_old_fault(measurement):
            return
        if self._is_lucky(measurement):
            return
        judged = reading.valid and reading.oracle is not Oracle.NONE
        if judged and reading.new.wrong and reading.verdict is not Verdict.FIXED:
            self.worst[side] = max(_error(reading.new), self.worst.get(side, 0))
        group = side, measurement.dtype, measurement.key[0], reading.verdict
        self.titles[group][measurement.title] = None
        known = self.witnesses.get(group)
        if known is None or _weight(measurement) > _weight(known):
            self.witnesses[group] = measurement

    def _is_lucky(self, measurement: Measurement) -> bool:
        """Where any number will do, code that now computes something else has fixed nothing."""
        case, verdict = measurement.case, measurement.reading.verdict
        where = measurement.new.seat.side, measurement.setting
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
        reading, case = measurement.reading, measurement.case
        where = measurement.new.seat.side, measurement.dtype, measurement.key, case and case.title
        known = self._old_faults.get(where, 0)
        if reading.verdict is Verdict.PRESENT and measurement.old:
            self._old_faults[where] = max(known, reading.new.excess)
        newly_run = reading.verdict is Verdict.INTRODUCED and not (reading.old and reading.old.ran)
        # A refusal kept users from a wrong number, so lifting it does introduce that.
        unlocked = reading.old and reading.old.state == "refused" and not reading.new.broken
        return bool(case) and newly_run and not unlocked and reading.new.excess <= CLEARLY * known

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
    reading, harsh = measurement.reading, bool(measurement.case and measurement.case.harsh)
    return reading.verdict is Verdict.CHANGED and (harsh or not reading.valid)


def _error(score: Score) -> float:
    return math.inf if score.broken else score.error if score.tensor_excess > 1 else score.row_error


def _weight(measurement: Measurement) -> tuple[bool, bool, bool, int, bool, float]:
    """The worst case wins, among the plainest ones that show the verdict."""
    setting, case, score = measurement.setting, measurement.case, measurement.worse
    return (
        not _is_doubtful(measurement),
        measurement.reading.valid,
        not (case and case.shows_magnitude),
        -len(setting.variation.parameters) - bool(setting.variation.sizes) if setting else 0,
        bool(score.broken) or score.tensor_excess > 1,
        _error(score),
    )


def _divergence(entry: str, witness: Measurement, titles: tuple[str, ...]) -> Divergence:
    reading, ran = witness.reading, witness.ran
    assert reading.verdict
    by_row = witness.by_row
    measured = reading.oracle is not Oracle.NONE

    def figure(score: Score | None, known: bool) -> float | None:
        if not (known and score and score.state == "finite"):
            return None
        return score.row_error if by_row else score.error

    notes = [reading.note]
    for run in filter(None, (witness.old, witness.new)):
        message = run.outcome.message or run.outcome.gradient_message
        if message and isinstance(run.result(witness.key), str):
            notes.append(f"{run.seat.side.version}: {message}")
    backend = backend_of(witness.old, witness.new)
    if witness.new.ran and witness.new.outcome.backend not in ("", backend):
        notes.append(f"the {backend.partition('-')[0].title()} kernel no longer runs")
    if ran.seat.match and ran.seat.match.mistaken_for:
        notes.append(f"it computes {ran.seat.match.mistaken_for}")
    operation = ran.seat.binding.operation if ran.seat.binding and ran.seat.match else None
    return Divergence(
        entry=entry,
        operation=operation.name if operation else None,
        backend=backend,
        device=ran.outcome.device,
        dtype=witness.dtype,
        pass_=witness.key[0],
        case=witness.title,
        output=_quantity(witness),
        verdict=reading.verdict,
        error_old=figure(reading.old, measured),
        error_new=figure(reading.new, measured or bool(reading.new.error)),
        oracle=reading.oracle,
        release=witness.new.seat.side.version,
        previous=witness.old.seat.side.version if witness.old else None,
        state_old=reading.old.state if reading.old else "absent",
        state_new=reading.new.state,
        allowance=reading.yardstick.bound(by_row) if reading.yardstick else None,
        measure="worst row" if by_row else "tensor",
        valid_input=reading.valid,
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
