"""Finds, by trying them on a benign input, a sample that each release accepts."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneldiff.discovery import (
    NotCallable,
    Sample,
    Signature,
    as_documented,
    in_dtype,
    last_resorts,
    propose,
    read_signature,
    repairs,
    transfer,
    with_examples,
    with_unit_keys,
    within_unit_interval,
)
from kerneldiff.engine.configuration import is_misshapen
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.definition import DefinitionMatch, match
from kerneldiff.engine.samples.calls import make_call
from kerneldiff.engine.samples.drawing import draw
from kerneldiff.operations import CODES, ORDINARY
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Outcome

_MOST_TRIES, _MOST_IN_A_HURRY = 64, 6
_MOST_REPAIRS = 6  # Of one proposal, one upon the other.
_MOST_ALIKE = 16  # Failures with one message, which then has nothing to do with our guesses.
_PATIENCE = 6  # Tries.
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
    on_gpu = kernel.code.options.device == "gpu" and call.target.framework == "torch"
    if on_gpu and sample.has_our_sizes:
        # A device reads past an array in silence. The interpreter sees it.
        interpreted = kernel.call(replace(call, branches=True, differentiate=()))
        if interpreted.out_of_bounds:
            return Attempt(sample, interpreted)
    outcome = kernel.call(call if gradients else replace(call, differentiate=()))
    found = match(sample, inputs, outcome, mistakes)
    if found and found.error > _ONLY_ROUNDING:
        # Close, but is it rounding or another formula? In float64 only a formula's error stays.
        exact = kernel.call(replace(call, float64=True, trace=False, differentiate=()))
        if exact.status == "ok":
            again = match(sample, inputs, exact, mistakes)
            found = again if again and again.error <= _ONLY_ROUNDING else None
    return Attempt(sample, outcome, found)


def bind(kernels: Sequence[Kernel], briefly: bool = False) -> list[Attempt]:
    """For each side. All get the same sample, unless one confirms only a layout of its own."""
    present = [kernel for kernel in reversed(kernels) if kernel.definition]
    own: dict[Kernel, Attempt] = {}

    def searched(kernel: Kernel) -> Attempt:
        if kernel not in own:
            others = [one for one in present if one is not kernel][:2]
            own[kernel] = _SampleSearch(kernel, others).run(briefly)
        return own[kernel]

    def spread(lead: Attempt) -> list[Attempt]:
        return in_parallel(lambda kernel: _carry(lead, kernel), kernels)

    best: list[Attempt] = []
    for kernel in present[: 1 if briefly else None]:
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


def signature_of(kernel: Kernel, or_else: str = "") -> Signature:
    assert kernel.definition
    return with_examples(kernel.code, read_signature(kernel.code, kernel.definition, or_else))


def _carry(lead: Attempt, kernel: Kernel) -> Attempt:
    if not kernel.definition or not lead.sample:
        return ABSENT
    try:
        signature = signature_of(kernel, lead.sample.signature.target.framework)
        sample = transfer(lead.sample, signature)
    except NotCallable as error:
        return Attempt(None, Outcome("unavailable", str(error)))
    if sample is None:
        return Attempt(None, Outcome("unavailable", "it takes other arrays in this release"))
    return attempt(kernel, sample, bool(lead.match and lead.match.mistaken_for))


class _SampleSearch:
    """For one release. The `others` say whether a fault is that release's, or the call's."""

    def __init__(self, kernel: Kernel, others: Sequence[Kernel]) -> None:
        self._kernel, self._others = kernel, others
        self._proposals: list[Sample] = []
        self._queue: deque[Sample] = deque()
        self._tried: set[str] = set()
        self._failures: list[Attempt] = []
        self._runs: list[Attempt] = []
        self._usable: list[Attempt] = []

    def run(self, briefly: bool) -> Attempt:
        try:
            self._propose()
        except NotCallable as error:
            return Attempt(None, Outcome("unavailable", str(error)))
        most = _MOST_IN_A_HURRY if briefly else _MOST_TRIES
        while self._queue and len(self._tried) < most and not (briefly and self._runs):
            if self._is_worth_trying(sample := self._queue.popleft()):
                found = self._try(sample)
                if found.match:
                    return self._with_gradients(found)
                (self._ran if found.ran else self._failed)(found)
        for sample in (run.sample for run in self._runs if run.sample):
            mistaken = sample.operation and sample.operation.mistaken_for and not sample.tentative
            if mistaken and (found := attempt(self._kernel, sample, mistakes=True)).match:
                return found
        if self._usable:
            return self._with_gradients(self._usable[0])
        return next(iter(self._runs or self._failures), ABSENT)

    def _propose(self) -> None:
        kernel = self._kernel
        assert kernel.definition
        self._proposals = proposals = list(propose(signature_of(kernel)))
        guess = next((one for one in proposals if not one.operation), proposals[0])
        documented = as_documented(kernel.code, kernel.definition, guess)
        first = [*proposals[:4], *filter(None, [documented]), *last_resorts(proposals[0])]
        self._queue += [*first, *proposals[4:]]

    def _is_worth_trying(self, sample: Sample) -> bool:
        in_float32 = any(run.sample and run.sample.dtype == "float32" for run in self._runs)
        if sample.label in self._tried or (in_float32 and sample.dtype != "float32"):
            return False
        return len(self._runs) < _MOST_RUNS if sample.operation else not self._usable

    def _try(self, sample: Sample) -> Attempt:
        self._tried.add(sample.label)
        # The first is usually right, and its call is needed later. Others need only an output.
        found = attempt(self._kernel, sample, gradients=len(self._tried) == 1)
        if found.ran and not (found.match or sample.tentative or self._usable):
            found = attempt(self._kernel, sample)
        if (fault := _fault(found)) and not found.match:
            theirs = (_carry(found, other) for other in self._others)
            if not any(one.ran and not _fault(one) for one in theirs):
                return Attempt(sample, Outcome("refused", f"the guessed call is invalid: {fault}"))
        return found

    def _ran(self, found: Attempt) -> None:
        assert found.sample
        self._runs.append(found)
        # Unless a definition confirms it, a name is too little reason to pass quantised codes.
        coded = any(slot.kind in CODES for slot in found.sample.slots)
        if found.finite and not (found.sample.tentative or coded):
            self._usable.append(found)
        elif not found.finite and (calmed := with_unit_keys(found.sample)):
            self._queue.appendleft(calmed)
        elif len(self._runs) < _MOST_RUNS and (narrowed := within_unit_interval(found.sample)):
            self._queue.appendleft(narrowed)
        elif len(self._runs) > 2 * _MOST_RUNS:
            self._queue.clear()

    def _failed(self, found: Attempt) -> None:
        assert found.sample
        sample, outcome = found.sample, found.outcome
        alike = [one.sample for one in self._failures if one.outcome == outcome and one.sample]
        self._failures.append(found)
        if len(alike) == _MOST_ALIKE:
            self._queue.clear()
            return
        # A repair that left the message as it was did not help.
        if any(sample.label.startswith(f"{one.label}, ") for one in alike):
            return
        fresh = repairs(sample, outcome.message, self._proposals)
        mended = [one for one in fresh if one.label not in self._tried]
        if outcome.status in ("unavailable", "timeout") and outcome is not _TOO_LARGE and alike:
            self._queue.clear()
        elif sample.label.count(",") < _MOST_REPAIRS and len(self._tried) % _PATIENCE:
            self._queue.extendleft(mended)
        else:  # Other proposals get their turn.
            waiting = [one for one in self._proposals if one.label not in self._tried]
            self._queue.extendleft([*mended, *reversed(waiting[:3])])

    def _with_gradients(self, found: Attempt) -> Attempt:
        """In half precision, if its backward pass takes nothing else."""
        sample, mistakes = found.sample, bool(found.match and found.match.mistaken_for)
        if not sample or sample.dtype != "float32":
            return found
        if attempt(self._kernel, sample).outcome.gradient_status in ("refused", "crashed"):
            if any(_has_gradients(_carry(found, other)) for other in self._others):
                return found  # That is for the judge.
            for dtype in ("bfloat16", "float16"):
                half = attempt(self._kernel, in_dtype(sample, dtype), mistakes)
                if _has_gradients(half) and half.finite:
                    return half
        return found


def _has_gradients(found: Attempt) -> bool:
    return found.ran and bool(found.outcome.gradients)


def _fault(found: Attempt) -> str:
    """What shows that a call which ran is not one that the kernel was written for."""
    outcome = found.outcome
    if not found.ran:
        return ""
    return outcome.out_of_bounds or (outcome.gradient_message if is_misshapen(outcome) else "")
