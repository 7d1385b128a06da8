"""One entry point under one variation and dtype, across the releases."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kerneldiff.discovery import Sample
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.definition import DefinitionMatch, Key
from kerneldiff.engine.samples.calls import make_call
from kerneldiff.engine.samples.drawing import Inputs, digest, draw, is_below_floor, layout
from kerneldiff.engine.search.variations import Variation
from kerneldiff.judging import Result, Score, Tolerance, limits, tolerance
from kerneldiff.model import Origin, Pass
from kerneldiff.operations import ORDINARY, Case, Domain
from kerneldiff.support import MIB, in_parallel
from kerneldiff.worker.protocol import Array, Call, Outcome, Tensor

HALVES = ("bfloat16", "float16")
_MOST_OUTPUTS = 1 << 23  # Values.
_MOST_CASES, _MOST_BYTES = 12, 16 * MIB  # In memory at once.
_OF_SHAPE = re.compile(
    r"(?i)shape|size of tensor|size mismatch|invalid gradient|dimension|integer division"
)
_ALIKE = 0.25  # Of the error that is allowed.


@dataclass(frozen=True, eq=False)
class BoundKernel:
    """One release's part in a configuration."""

    kernel: Kernel
    sample: Sample | None  # None where the release lacks the entry point or the option.
    match: DefinitionMatch | None = None
    seeded: tuple[str, ...] | None = None
    gradients: bool = True
    seed: int = 0
    refusal: Outcome | None = None  # If it rejects the ordinary input, it is asked no more.
    shapes: tuple[tuple[int, ...], ...] = ()  # Of its outputs on the ordinary input.

    def varied(self, variation: Variation) -> Sample | None:
        """None also where its outputs, which may grow as a length's square, would be huge."""
        if not (self.sample and (sample := variation.apply(self.sample))):
            return None
        grown = {self.sample.length(axis): length for axis, length in variation.sizes.items()}
        before = sum(map(math.prod, self.shapes))
        after = sum(math.prod(grown.get(n, n) for n in shape) for shape in self.shapes)
        return sample if after <= max(before, _MOST_OUTPUTS) else None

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

    def array_for(self, inputs: Inputs, dtype: str, key: Key) -> Array | None:
        """What the same release gives for other values."""
        return replace(self, outcome=self.kernel.call(self.bound.call(inputs, dtype))).array(key)

    def without_arrays(self) -> "Run":
        """What it ran and where, small enough to keep for each of hundreds of entry points."""
        return Run(self.bound, None, None, replace(self.outcome, outputs={}, gradients={}))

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
        if shared not in self.results and self._withholds(shared):
            return "refused"
        return result_of(self.outcome, self.results.get(shared, (shared[0], "")))

    def _withholds(self, shared: Key) -> bool:
        """Whether a backward pass ran, and gave this input no gradient."""
        sample, outcome = self.bound.sample, self.outcome
        if shared[0] is Pass.FORWARD or not (sample and self.call and outcome.gradients):
            return False
        return any(
            s.role == shared[1] and s.parameter in self.call.differentiate for s in sample.slots
        )

    def array(self, shared: Key) -> Array | None:
        result = self.result(shared)
        return None if isinstance(result, str) else result

    def dtype(self, shared: Key) -> str | None:
        which, name = self.results.get(shared, (shared[0], ""))
        tensors = self.outcome.outputs if which is Pass.FORWARD else self.outcome.gradients
        return tensors[name].dtype if name in tensors else None

    @property
    def overwritten(self) -> frozenset[int]:
        """The inputs that it wrote into, by place, since their names may change."""
        names = enumerate(self.inputs or ())
        return frozenset(place for place, name in names if name in self.outcome.overwritten)


def result_of(outcome: Outcome, key: Key) -> Result:
    which, name = key
    status = outcome.status
    if status == "ok" and which is Pass.BACKWARD:
        status = outcome.gradient_status
    tensors = outcome.outputs if which is Pass.FORWARD else outcome.gradients
    if name in tensors:
        return tensors[name].data
    return status if status in ("refused", "crashed", "absent") else "unknown"


def all_finite(tensors: dict[str, Tensor]) -> bool:
    return all(np.isfinite(tensor.data).all() for tensor in tensors.values())


def is_misshapen(outcome: Outcome) -> bool:
    """Whether its gradient could not be taken, for a reason of shape."""
    return outcome.gradient_status == "crashed" and bool(_OF_SHAPE.search(outcome.gradient_message))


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


def _trial(case: Case, runs: tuple[Run, ...]) -> Trial:
    """A stated bound excuses an overflow beyond it. A kernel may also clip there, so no more."""
    is_outside = case is not ORDINARY and any(map(_overflows_beyond_bound, runs))
    return Trial(replace(case, domain=Domain.OUTSIDE) if is_outside else case, runs)


def _overflows_beyond_bound(run: Run) -> bool:
    if not (run.bound.sample and run.inputs and is_below_floor(run.bound.sample, run.inputs)):
        return False
    return not (all_finite(run.outcome.outputs) and all_finite(run.outcome.gradients))


@dataclass(eq=False)
class Configuration:
    variation: Variation
    dtype: str
    kernels: tuple[BoundKernel, ...]
    # From the ordinary input, by shared key:
    natural_sizes: dict[Key, float] = field(default_factory=dict)
    known_losses: dict[Key, float] = field(default_factory=dict)
    unjudged: set[Key] = field(default_factory=set)  # The definition does not hold for these.
    inexact: set[Key] = field(default_factory=set)  # Nor does a float64 run for these.
    noise: set[Key] = field(default_factory=set)  # Zero but for rounding, or partly never written.
    stopped: set[tuple[Kernel, Key]] = field(default_factory=set)  # Gradients that are all zero.
    agreed: set[Pass] = field(default_factory=set)  # The releases give the same results in these.
    ordinary: Trial | None = None
    reevaluated: bool = False
    _seen: set[str] = field(default_factory=set)

    @property
    def has_definition(self) -> bool:
        return any(bound.match for bound in self.kernels)

    @property
    def sample(self) -> Sample:
        return next(bound.sample for bound in reversed(self.kernels) if bound.sample)

    @property
    def is_widest(self) -> bool:
        return self.dtype == self.sample.dtype

    def title(self, case: Case) -> str:
        if self.sample.origin is Origin.PROBE:
            return self.sample.label
        return ", ".join(filter(None, (case.name, self.variation.name)))

    def draw(self, sample: Sample, case: Case) -> Inputs | None:
        return draw(sample, replace(case, seed=case.seed + self.kernels[0].seed), self.dtype)

    def bends(self, case: Case) -> bool:
        bent, plain = (self.draw(self.sample, one) for one in (case, ORDINARY))
        return bent is not None and plain is not None and digest(bent) != digest(plain)

    def applicable(self, cases: Sequence[Case]) -> list[Case]:
        """Those that give inputs which this configuration has not had yet."""
        fresh = []
        dtype = "float32" if self.dtype == "float64" else self.dtype  # Only real calls have it.
        for case in (ORDINARY, *cases):
            inputs = self.draw(self.sample, case) if dtype in case.dtypes else None
            if inputs is not None and (key := digest(inputs)) not in self._seen:
                self._seen.add(key)
                fresh.append(case)
        return [case for case in fresh if case is not ORDINARY]

    def batches(self, cases: list[Case]) -> list[list[Case]]:
        """As many at a time as fit in memory, to judge by the ordinary one."""
        size = sum(
            tensor.data.nbytes
            for run in (self.ordinary.runs if self.ordinary else ())
            for tensors in (run.inputs or {}, run.outcome.outputs, run.outcome.gradients)
            for tensor in tensors.values()
        )
        step = min(_MOST_BYTES // (size or 1) + 1, _MOST_CASES)
        return [cases[start : start + step] for start in range(0, len(cases), step)]

    def run(self, cases: Sequence[Case]) -> list[Trial]:
        asked = {
            bound: bound.sample for bound in self.kernels if bound.sample and not bound.refusal
        }
        layouts = {bound: layout(sample) for bound, sample in asked.items()}
        examples = {layouts[bound]: sample for bound, sample in asked.items()}
        drawn = {
            name: [self.draw(sample, case) for case in cases] for name, sample in examples.items()
        }

        def column(bound: BoundKernel) -> list[Run]:
            if bound not in asked:
                return [Run(bound, None, None, bound.refusal or Outcome("absent")) for _ in cases]
            return self._run_bound(bound, cases, drawn[layouts[bound]])

        columns = in_parallel(column, self.kernels)
        return [_trial(case, tuple(runs[i] for runs in columns)) for i, case in enumerate(cases)]

    def _run_bound(
        self, bound: BoundKernel, cases: Sequence[Case], drawn: list[Inputs | None]
    ) -> list[Run]:
        calls = [
            replace(bound.call(inputs, self.dtype), trace=True) if inputs is not None else None
            for case, inputs in zip(cases, drawn, strict=True)
        ]
        outcomes = iter(bound.kernel.run([call for call in calls if call]))
        return [
            Run(bound, inputs, call, next(outcomes) if call else Outcome("unavailable"))
            for inputs, call in zip(drawn, calls, strict=True)
        ]

    def is_invalid(self, trial: Trial) -> bool:
        """Whether we made up a call that no release was written for."""
        sample, ran = self.sample, [run.outcome for run in trial.runs if run.ran]
        seen = not (sample.has_our_sizes or self.variation.count)
        if ran and all(one.out_of_bounds for one in ran):
            return not (seen and trial.case is ORDINARY)
        if self._refutes_a_guess(trial):
            return True
        resized = self.variation.sizes or (sample.origin is Origin.TESTS and sample.has_our_sizes)
        return bool(resized and ran) and all(map(is_misshapen, ran))

    def _refutes_a_guess(self, trial: Trial) -> bool:
        """A Triton kernel takes an array of any shape, so it is no proof that we guessed right."""
        outcomes, added = [run.outcome for run in trial.runs], self.variation.arrays
        guessed = any(p.name in added and not p.shapes for p in self.sample.signature.parameters)
        return (
            guessed
            and not self.has_definition
            and all(one.backend == "triton" for one in outcomes if one.status == "ok")
            and any(one.status == "crashed" and _OF_SHAPE.search(one.message) for one in outcomes)
        )

    def format_of(self, trial: Trial, key: Key) -> str:
        """Returning a narrower type is a fault only if some release returns the wider one."""
        returned = filter(None, (run.dtype(key) for run in trial.runs))
        widest = min(returned, key=_epsilon, default=self.dtype)
        probed = self.sample.origin is Origin.PROBE
        return max(widest, self.dtype, key=_epsilon) if probed else widest

    def tolerance(self, trial: Trial, key: Key, expected: Array) -> Tolerance:
        sample, ran = self.sample, [run for run in trial.runs if run.ran]
        repeats = [run.outcome.noise.get(quantity_key(run, key), 0.0) for run in ran]
        return tolerance(
            expected,
            self.format_of(trial, key),
            terms=max((n for slot in sample.slots for n in sample.shape(slot)), default=1),
            half=self.dtype in HALVES,
            matmul_bits=max((run.outcome.matmul_bits for run in ran), default=23),
            natural_size=0.0 if trial.case.tails else self.natural_sizes.get(key, 0.0),
            known_loss=max(self.known_losses.get(key, 0.0), min(repeats, default=0.0)),
            gradient=key[0] is Pass.BACKWARD,
        )

    def gap(self, trial: Trial, key: Key, old: Run | None, new: Run) -> Score | None:
        """Of the new result from the old one. None unless both are arrays."""
        before, after = old.array(key) if old else None, new.array(key)
        if before is None or after is None:
            return None
        if before is after or np.array_equal(before, after, equal_nan=True):
            return Score()
        if before.shape == after.shape and (np.isfinite(after) & ~np.isfinite(before)).any():
            return Score(broken=1)
        return self.tolerance(trial, key, before).score(after)

    def plainly_same(self, trial: Trial, key: Key, old: Run | None, new: Run) -> bool:
        gap, after = self.gap(trial, key, old, new), new.array(key)
        finite = after is not None and not np.isnan(after).any() and not np.isposinf(after).any()
        return finite and gap is not None and gap.excess < _ALIKE


def quantity_key(run: Run, key: Key) -> str:
    which, name = run.results.get(key, key)
    return name if which is Pass.FORWARD else f"gradient of {name}"


def _epsilon(dtype: str) -> float:
    return limits(dtype)[0]
