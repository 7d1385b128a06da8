"""Finds, by trying them on a benign input, a sample that each release accepts."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneldiff.discovery import (
    NotCallable,
    Sample,
    Signature,
    last_resorts,
    propose,
    read_signature,
    repairs,
    transfer,
    with_examples,
    within_unit_interval,
)
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.definition import DefinitionMatch, match
from kerneldiff.engine.samples.calls import make_call
from kerneldiff.engine.samples.drawing import draw
from kerneldiff.operations import ORDINARY
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Outcome

_MOST_TRIES = 40
_MOST_RUNS = 5  # A try that runs costs a compilation; one that fails is quick.
_ONLY_ROUNDING = 1e-4
_TOO_LARGE = Outcome("unavailable", "the guessed inputs are too large")


@dataclass(frozen=True)
class Attempt:
    sample: Sample | None
    outcome: Outcome
    match: DefinitionMatch | None = None

    @property
    def ran(self) -> bool:
        return self.outcome.status == "ok" and bool(self.outcome.outputs)

    @property
    def finite(self) -> bool:
        return gives_numbers(self.outcome)


def gives_numbers(outcome: Outcome) -> bool:
    """Minus infinity counts as one: it is the logarithm of what a mask rules out."""
    return all((tensor.data < np.inf).all() for tensor in list(outcome.outputs.values())[:1])


ABSENT = Attempt(None, Outcome("absent"))


def attempt(
    kernel: Kernel, sample: Sample | None, mistakes: bool = False, gradients: bool = True
) -> Attempt:
    inputs = sample and draw(sample, ORDINARY, sample.dtype)
    if not sample:
        return ABSENT
    if not inputs:
        return Attempt(sample, _TOO_LARGE)
    call = replace(make_call(sample, inputs, sample.dtype), trace=True)
    outcome = kernel.call(call if gradients else replace(call, differentiate=()))
    found = match(sample, inputs, outcome, mistakes)
    if found and found.error > _ONLY_ROUNDING:
        # Close, but is it rounding or another formula? In float64 only a formula's error stays.
        exact = kernel.call(replace(call, float64=True, trace=False, differentiate=()))
        if exact.status == "ok":
            again = match(sample, inputs, exact, mistakes)
            found = again if again and again.error <= _ONLY_ROUNDING else None
    return Attempt(sample, outcome, found)


def bind(kernels: Sequence[Kernel]) -> list[Attempt]:
    """For each side. All get the same sample, unless one confirms only a layout of its own."""
    present = [kernel for kernel in reversed(kernels) if kernel.definition]
    own: dict[Kernel, Attempt] = {}

    def searched(kernel: Kernel) -> Attempt:
        if kernel not in own:
            own[kernel] = _search(kernel)
        return own[kernel]

    def spread(lead: Attempt) -> list[Attempt]:
        return in_parallel(lambda kernel: _carry(lead, kernel), kernels)

    best: list[Attempt] = []
    for kernel in present:
        if (lead := searched(kernel)).ran:
            attempts = spread(lead)
            best = max(best, attempts, key=_merit)
            settled = any(one.match for one in best) or not _names_an_operation(lead)
            if settled and sum(one.ran for one in best) == len(present):
                break
    if not best:
        return [own.get(kernel, ABSENT) for kernel in kernels]
    if any(one.match for one in best):
        for index, kernel in enumerate(kernels):
            if kernel.definition and not best[index].match and searched(kernel).match:
                best[index] = own[kernel]
    return best


def _merit(attempts: list[Attempt]) -> tuple[bool, int]:
    return any(one.match for one in attempts), sum(one.ran for one in attempts)


def _names_an_operation(lead: Attempt) -> bool:
    return bool(lead.sample and lead.sample.operation)


def signature_of(kernel: Kernel) -> Signature:
    assert kernel.definition
    return with_examples(kernel.code, read_signature(kernel.code, kernel.definition))


def _carry(lead: Attempt, kernel: Kernel) -> Attempt:
    if not kernel.definition or not lead.sample:
        return ABSENT
    try:
        sample = transfer(lead.sample, signature_of(kernel))
    except NotCallable as error:
        return Attempt(None, Outcome("unavailable", str(error)))
    if sample is None:
        return Attempt(None, Outcome("unavailable", "it takes other arrays in this release"))
    return attempt(kernel, sample, bool(lead.match and lead.match.mistaken_for))


def _search(kernel: Kernel) -> Attempt:
    try:
        proposals = propose(signature_of(kernel))
    except NotCallable as error:
        return Attempt(None, Outcome("unavailable", str(error)))
    queue = deque([*proposals[:4], *last_resorts(proposals[0]), *proposals[4:]])
    failures: list[Attempt] = []
    runs: list[Attempt] = []
    usable: list[Attempt] = []
    tried: set[str] = set()
    while queue and len(tried) < _MOST_TRIES:
        sample = queue.popleft()
        spent = len(runs) >= _MOST_RUNS and sample.operation
        in_float32 = any(run.sample and run.sample.dtype == "float32" for run in runs)
        needless = in_float32 and sample.dtype != "float32"
        if sample.label in tried or spent or needless or (usable and not sample.operation):
            continue
        tried.add(sample.label)
        # The first is usually right, and its call is needed later. Others need only an output.
        found = attempt(kernel, sample, gradients=len(tried) == 1)
        if found.match:
            return found
        if found.ran:
            runs.append(found)
            if found.finite and not sample.tentative:
                usable.append(found)
            elif len(runs) < _MOST_RUNS and (narrowed := within_unit_interval(sample)):
                queue.appendleft(narrowed)
            elif len(runs) > 2 * _MOST_RUNS:
                break
            continue
        failures.append(found)
        alike = sum(one.outcome == found.outcome for one in failures)
        hopeless = found.outcome.status in ("unavailable", "timeout") and alike > 1
        if hopeless and found.outcome is not _TOO_LARGE:
            break
        queue.extendleft(repairs(sample, found.outcome.message))
    for run in (run for run in runs if run.sample and not run.sample.tentative):
        mistaken = run.sample and run.sample.operation and run.sample.operation.mistaken_for
        if mistaken and (found := attempt(kernel, run.sample, mistakes=True)).match:
            return found
    return next(iter(usable or runs or failures), ABSENT)
