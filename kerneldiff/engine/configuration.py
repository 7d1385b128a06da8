"""One entry point under one variation and dtype, across the releases."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from kerneldiff.discovery import Sample, Variation
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.definition import DefinitionMatch, Key
from kerneldiff.engine.samples.drawing import Inputs, digest, draw, layout, make_call
from kerneldiff.judging import Result, Tolerance, limits, yardstick
from kerneldiff.model import Pass
from kerneldiff.operations import ORDINARY, Case
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Array, Call, Outcome


@dataclass(frozen=True, eq=False)
class BoundKernel:
    """One release's part in a setting."""

    side: Kernel
    binding: Sample | None  # None where the release lacks the entry point or the option.
    match: DefinitionMatch | None = None
    seeded: tuple[str, ...] | None = None
    gradients: bool = True
    refusal: Outcome | None = None  # If it rejects the ordinary input, it is asked no more.

    def call(self, inputs: Inputs, dtype: str) -> Call:
        assert self.binding
        call = replace(make_call(self.binding, inputs, dtype), seeded_outputs=self.seeded)
        return call if self.gradients else replace(call, differentiate=())


@dataclass(frozen=True, eq=False)
class Run:
    """One case in one release."""

    seat: BoundKernel
    inputs: Inputs | None
    call: Call | None
    outcome: Outcome

    @property
    def ran(self) -> bool:
        return self.outcome.status == "ok"

    @cached_property
    def results(self) -> dict[Key, Key]:
        """Its results, from names that all releases share to its own."""
        binding, found = self.seat.binding, self.seat.match
        places = found.outputs if found else {}
        roles = {slot.parameter: slot.role for slot in binding.slots} if binding else {}
        outputs = {
            (Pass.FORWARD, places[name].name if name in places else name): (Pass.FORWARD, name)
            for name in self.outcome.outputs
        }
        gradients = {
            (Pass.BACKWARD, roles.get(name, name)): (Pass.BACKWARD, name)
            for name in self.outcome.gradients
        }
        return outputs | gradients

    def result(self, shared: Key) -> Result:
        return result_of(self.outcome, self.results.get(shared, (shared[0], "")))


def result_of(outcome: Outcome, key: Key) -> Result:
    which, name = key
    status = outcome.status
    if status == "ok" and which is Pass.BACKWARD:
        status = outcome.gradient_status
    tensors = outcome.outputs if which is Pass.FORWARD else outcome.gradients
    if name in tensors:
        return tensors[name].data
    return status if status in ("refused", "crashed", "absent") else "unknown"


def neighbours(runs: Sequence[Run], baseline: bool) -> list[tuple[Run | None, Run]]:
    """Each release that could be asked, after the one before it. With `baseline`, or where it is
    the newest, the first stands alone.

    A release that could not run says nothing, so its neighbours are compared across it.
    """
    heard = [run for run in runs if run.outcome.status not in ("unavailable", "timeout")]
    alone = [(None, run) for run in heard[:1] if baseline or run is runs[-1]]
    return [*alone, *pairwise(heard)]


@dataclass(frozen=True, eq=False)
class Trial:
    case: Case
    runs: tuple[Run, ...]  # One for each seat.


@dataclass(eq=False)
class Configuration:
    variation: Variation
    dtype: str
    seats: tuple[BoundKernel, ...]
    # From the ordinary input, by shared key:
    natural_sizes: dict[Key, float] = field(default_factory=dict)
    known_losses: dict[Key, float] = field(default_factory=dict)
    unjudged: set[Key] = field(default_factory=set)  # No oracle holds for these.
    noise: set[Key] = field(default_factory=set)  # Zero but for rounding, or partly never written.
    stopped: set[tuple[Kernel, Key]] = field(default_factory=set)  # Gradients that are all zero.
    same_formula: bool = False  # The releases agree on it.
    executed: frozenset[tuple[str, str]] = frozenset()
    _seen: set[str] = field(default_factory=set)

    @property
    def has_definition(self) -> bool:
        return any(seat.match for seat in self.seats)

    @property
    def binding(self) -> Sample:
        return next(seat.binding for seat in reversed(self.seats) if seat.binding)

    def title(self, case: Case) -> str:
        return ", ".join(filter(None, (case.name, self.variation.name)))

    def applicable(self, cases: Sequence[Case]) -> list[Case]:
        """Those that give inputs which this setting has not had yet."""
        fresh = []
        for case in (ORDINARY, *cases):
            inputs = draw(self.binding, case, self.dtype) if self.dtype in case.dtypes else None
            if inputs and (key := digest(inputs)) not in self._seen:
                self._seen.add(key)
                fresh += [case] * (case is not ORDINARY)
        return fresh

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        asked = {seat: seat.binding for seat in self.seats if seat.binding and not seat.refusal}
        layouts = {seat: layout(binding) for seat, binding in asked.items()}
        examples = {layouts[seat]: binding for seat, binding in asked.items()}
        drawn = {
            name: [draw(binding, case, self.dtype) for case in cases]
            for name, binding in examples.items()
        }

        def column(seat: BoundKernel) -> list[Run]:
            if seat not in asked:
                return [Run(seat, None, None, seat.refusal or Outcome("absent")) for _ in cases]
            return self._run_seat(seat, cases, drawn[layouts[seat]])

        columns = in_parallel(column, self.seats)
        return [Trial(case, tuple(runs[i] for runs in columns)) for i, case in enumerate(cases)]

    def _run_seat(
        self, seat: BoundKernel, cases: Sequence[Case], drawn: list[Inputs | None]
    ) -> list[Run]:
        calls = [
            replace(seat.call(inputs, self.dtype), trace=case is ORDINARY) if inputs else None
            for case, inputs in zip(cases, drawn, strict=True)
        ]
        outcomes = iter(seat.side.run([call for call in calls if call]))
        return [
            Run(seat, inputs, call, next(outcomes) if call else Outcome("unavailable"))
            for inputs, call in zip(drawn, calls, strict=True)
        ]

    def yardstick(self, trial: Trial, key: Key, expected: Array) -> Tolerance:
        binding, dtypes = self.binding, [self.dtype]
        for run in trial.runs:
            own = run.results.get(key)
            if own and own[0] is Pass.FORWARD and self.dtype == "float32":
                dtypes.append(run.outcome.outputs[own[1]].dtype)
        # Returning a narrower type is a fault only if some release returns the wider one.
        dtype = min(dtypes[1:] or dtypes, key=lambda name: limits(name)[0])
        return yardstick(
            expected,
            max(dtype, self.dtype, key=lambda name: limits(name)[0]),
            terms=max(max(binding.shape(slot), default=1) for slot in binding.slots),
            matmul_bits=min((run.outcome.matmul_bits for run in trial.runs if run.ran), default=23),
            natural_size=0.0 if trial.case.tails else self.natural_sizes.get(key, 0.0),
            known_loss=self.known_losses.get(key, 0.0),
            gradient=key[0] is Pass.BACKWARD,
        )
