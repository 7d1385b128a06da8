"""One entry point under one variation and dtype, across the releases."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from kerneldiff.discovery import Sample
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.definition import DefinitionMatch, Key
from kerneldiff.engine.samples.calls import make_call
from kerneldiff.engine.samples.drawing import Inputs, digest, draw, layout
from kerneldiff.engine.search.variations import Variation
from kerneldiff.judging import Result, Tolerance, limits, tolerance
from kerneldiff.model import Origin, Pass
from kerneldiff.operations import ORDINARY, Case
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Array, Call, Outcome

HALVES = ("bfloat16", "float16")


@dataclass(frozen=True, eq=False)
class BoundKernel:
    """One release's part in a configuration."""

    kernel: Kernel
    sample: Sample | None  # None where the release lacks the entry point or the option.
    match: DefinitionMatch | None = None
    seeded: tuple[str, ...] | None = None
    gradients: bool = True
    refusal: Outcome | None = None  # If it rejects the ordinary input, it is asked no more.

    def call(self, inputs: Inputs, dtype: str) -> Call:
        assert self.sample
        call = replace(make_call(self.sample, inputs, dtype), seeded_outputs=self.seeded)
        return call if self.gradients else replace(call, differentiate=())


@dataclass(frozen=True, eq=False)
class Run:
    """One case in one release."""

    bound: BoundKernel
    inputs: Inputs | None
    call: Call | None
    outcome: Outcome

    @property
    def ran(self) -> bool:
        return self.outcome.status == "ok"

    @property
    def kernel(self) -> Kernel:
        return self.bound.kernel

    @cached_property
    def results(self) -> dict[Key, Key]:
        """Its results, from names that all releases share to its own."""
        sample, found = self.bound.sample, self.bound.match
        places = found.outputs if found else {}
        roles = {slot.parameter: slot.role for slot in sample.slots} if sample else {}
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
    runs: tuple[Run, ...]  # One for each kernel.


@dataclass(eq=False)
class Configuration:
    variation: Variation
    dtype: str
    kernels: tuple[BoundKernel, ...]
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
        return any(bound.match for bound in self.kernels)

    @property
    def sample(self) -> Sample:
        return next(bound.sample for bound in reversed(self.kernels) if bound.sample)

    def title(self, case: Case) -> str:
        if self.sample.origin is Origin.PROBE:
            return self.sample.label
        return ", ".join(filter(None, (case.name, self.variation.name)))

    def applicable(self, cases: Sequence[Case]) -> list[Case]:
        """Those that give inputs which this configuration has not had yet."""
        fresh = []
        for case in (ORDINARY, *cases):
            inputs = draw(self.sample, case, self.dtype) if self.dtype in case.dtypes else None
            if inputs and (key := digest(inputs)) not in self._seen:
                self._seen.add(key)
                fresh += [case] * (case is not ORDINARY)
        return fresh

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        asked = {
            bound: bound.sample for bound in self.kernels if bound.sample and not bound.refusal
        }
        layouts = {bound: layout(sample) for bound, sample in asked.items()}
        examples = {layouts[bound]: sample for bound, sample in asked.items()}
        drawn = {
            name: [draw(sample, case, self.dtype) for case in cases]
            for name, sample in examples.items()
        }

        def column(bound: BoundKernel) -> list[Run]:
            if bound not in asked:
                return [Run(bound, None, None, bound.refusal or Outcome("absent")) for _ in cases]
            return self._run_bound(bound, cases, drawn[layouts[bound]])

        columns = in_parallel(column, self.kernels)
        return [Trial(case, tuple(runs[i] for runs in columns)) for i, case in enumerate(cases)]

    def _run_bound(
        self, bound: BoundKernel, cases: Sequence[Case], drawn: list[Inputs | None]
    ) -> list[Run]:
        calls = [
            replace(bound.call(inputs, self.dtype), trace=case is ORDINARY)
            if inputs is not None
            else None
            for case, inputs in zip(cases, drawn, strict=True)
        ]
        outcomes = iter(bound.kernel.run([call for call in calls if call]))
        return [
            Run(bound, inputs, call, next(outcomes) if call else Outcome("unavailable"))
            for inputs, call in zip(drawn, calls, strict=True)
        ]

    def format_of(self, trial: Trial, key: Key) -> str:
        """Returning a narrower type is a fault only if some release returns the wider one."""
        returned = [
            run.outcome.outputs[own[1]].dtype
            for run in trial.runs
            if (own := run.results.get(key)) and own[0] is Pass.FORWARD
        ]
        widest = min(returned, key=_epsilon, default=self.dtype)
        if self.dtype in HALVES and self.sample.origin is not Origin.PROBE:
            return self.dtype
        return max(widest, self.dtype, key=_epsilon)

    def tolerance(self, trial: Trial, key: Key, expected: Array) -> Tolerance:
        sample = self.sample
        return tolerance(
            expected,
            self.format_of(trial, key),
            terms=max((n for slot in sample.slots for n in sample.shape(slot)), default=1),
            matmul_bits=min((run.outcome.matmul_bits for run in trial.runs if run.ran), default=23),
            natural_size=0.0 if trial.case.tails else self.natural_sizes.get(key, 0.0),
            known_loss=self.known_losses.get(key, 0.0),
            gradient=key[0] is Pass.BACKWARD,
        )


def _epsilon(dtype: str) -> float:
    return limits(dtype)[0]
