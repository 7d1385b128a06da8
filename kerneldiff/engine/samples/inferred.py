"""Finds, by trying them on a benign input, a binding that each release accepts."""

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
from kerneldiff.engine.samples.drawing import draw, make_call
from kerneldiff.operations import ORDINARY
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Outcome

_MOST_TRIES = 40
_MOST_RUNS = 5  # A try that runs costs a compilation; one that fails is quick.
_ONLY_ROUNDING = 1e-4
_TOO_LARGE = Outcome("unavailable", "the guessed inputs are too large")


@dataclass(frozen=True)
class Attempt:
    binding: Sample | None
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
    side: Kernel, binding: Sample | None, mistakes: bool = False, gradients: bool = True
) -> Attempt:
    inputs = binding and draw(binding, ORDINARY, binding.dtype)
    if not binding:
        return ABSENT
    if not inputs:
        return Attempt(binding, _TOO_LARGE)
    call = replace(make_call(binding, inputs, binding.dtype), trace=True)
    outcome = side.call(call if gradients else replace(call, differentiate=()))
    found = match(binding, inputs, outcome, mistakes)
    if found and found.error > _ONLY_ROUNDING:
        # Close, but is it rounding or another formula? In float64 only a formula's error stays.
        exact = side.call(replace(call, float64=True, trace=False, differentiate=()))
        if exact.status == "ok":
            again = match(binding, inputs, exact, mistakes)
            found = again if again and again.error <= _ONLY_ROUNDING else None
    return Attempt(binding, outcome, found)


def bind(sides: Sequence[Kernel]) -> list[Attempt]:
    """For each side. All get the same binding, unless one confirms only a layout of its own."""
    present = [side for side in reversed(sides) if side.definition]
    own: dict[Kernel, Attempt] = {}

    def searched(side: Kernel) -> Attempt:
        if side not in own:
            own[side] = _search(side)
        return own[side]

    def spread(lead: Attempt) -> list[Attempt]:
        return in_parallel(lambda side: _carry(lead, side), sides)

    best: list[Attempt] = []
    for side in present:
        if (lead := searched(side)).ran:
            attempts = spread(lead)
            best = max(best, attempts, key=_merit)
            settled = any(one.match for one in best) or not _names_an_operation(lead)
            if settled and sum(one.ran for one in best) == len(present):
                break
    if not best:
        return [own.get(side, ABSENT) for side in sides]
    if any(one.match for one in best):
        for index, side in enumerate(sides):
            if side.definition and not best[index].match and searched(side).match:
                best[index] = own[side]
    return best


def _merit(attempts: list[Attempt]) -> tuple[bool, int]:
    return any(one.match for one in attempts), sum(one.ran for one in attempts)


def _names_an_operation(lead: Attempt) -> bool:
    return bool(lead.binding and lead.binding.operation)


def signature_of(side: Kernel) -> Signature:
    assert side.definition
    return with_examples(side.code, read_signature(side.code, side.definition))


def _carry(lead: Attempt, side: Kernel) -> Attempt:
    if not side.definition or not lead.binding:
        return ABSENT
    try:
        binding = transfer(lead.binding, signature_of(side))
    except NotCallable as error:
        return Attempt(None, Outcome("unavailable", str(error)))
    if binding is None:
        return Attempt(None, Outcome("unavailable", "it takes other arrays in this release"))
    return attempt(side, binding, bool(lead.match and lead.match.mistaken_for))


def _search(side: Kernel) -> Attempt:
    try:
        proposals = propose(signature_of(side))
    except NotCallable as error:
        return Attempt(None, Outcome("unavailable", str(error)))
    queue = deque([*proposals[:4], *last_resorts(proposals[0]), *proposals[4:]])
    failures: list[Attempt] = []
    runs: list[Attempt] = []
    usable: list[Attempt] = []
    tried: set[str] = set()
    while queue and len(tried) < _MOST_TRIES:
        binding = queue.popleft()
        spent = len(runs) >= _MOST_RUNS and binding.operation
        in_float32 = any(run.binding and run.binding.dtype == "float32" for run in runs)
        needless = in_float32 and binding.dtype != "float32"
        if binding.label in tried or spent or needless or (usable and not binding.operation):
            continue
        tried.add(binding.label)
        # The first is usually right, and its call is needed later. Others need only an output.
        found = attempt(side, binding, gradients=len(tried) == 1)
        if found.match:
            return found
        if found.ran:
            runs.append(found)
            if found.finite and not binding.tentative:
                usable.append(found)
            elif len(runs) < _MOST_RUNS and (narrowed := within_unit_interval(binding)):
                queue.appendleft(narrowed)
            elif len(runs) > 2 * _MOST_RUNS:
                break
            continue
        failures.append(found)
        alike = sum(one.outcome == found.outcome for one in failures)
        hopeless = found.outcome.status in ("unavailable", "timeout") and alike > 1
        if hopeless and found.outcome is not _TOO_LARGE:
            break
        queue.extendleft(repairs(binding, found.outcome.message))
    for run in (run for run in runs if run.binding and not run.binding.tentative):
        mistaken = run.binding and run.binding.operation and run.binding.operation.mistaken_for
        if mistaken and (found := attempt(side, run.binding, mistakes=True)).match:
            return found
    return next(iter(usable or runs or failures), ABSENT)
