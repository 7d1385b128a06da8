"""Runs a case through the reference that a release bundles with a kernel."""

from dataclasses import replace
from functools import cache

from kerneldiff.discovery import NotCallable, bundled_reference, transfer
from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.samples.inferred import signature_of
from kerneldiff.model import Pass
from kerneldiff.operations import ORDINARY


class References:
    """For one setting. A reference counts only if some release's kernel ordinarily agrees."""

    def __init__(self, setting: Configuration) -> None:
        self._setting = setting
        self._side = cache(_reference_side)
        self._trusted: bool | None = None

    def __call__(self, run: Run) -> Run | None:
        if self._trusted is None:
            ordinary = self._setting.run([ORDINARY])[0]
            first = (Pass.FORWARD, "0")
            self._trusted = any(
                not self._setting.yardstick(ordinary, first, expected).score(actual).wrong
                for one in ordinary.runs
                if (theirs := self._run(one))
                and not isinstance(expected := theirs.result(first), str)
                and not isinstance(actual := one.result(first), str)
            )
        return self._run(run) if self._trusted else None

    def _run(self, run: Run) -> Run | None:
        seat = run.seat
        if not (run.ran and run.inputs and seat.binding and (side := self._side(seat.side))):
            return None
        try:
            binding = transfer(seat.binding, signature_of(side), defaults=True)
        except NotCallable:
            return None
        if not binding or len(binding.slots) != len(run.inputs):
            return None
        names = (slot.parameter for slot in binding.slots)
        inputs = dict(zip(names, run.inputs.values(), strict=True))
        theirs = replace(seat, side=side, binding=binding)
        call = replace(theirs.call(inputs, self._setting.dtype), float64=True)
        outcome = side.call(call)
        if outcome.outputs.keys() != run.outcome.outputs.keys():
            # Other outputs get other cotangents, and may mean other things.
            first = {name: tensor for name, tensor in outcome.outputs.items() if name == "0"}
            outcome = replace(outcome, outputs=first, gradients={})
        return Run(theirs, inputs, call, outcome)


def _reference_side(side: Kernel) -> Kernel | None:
    found = side.definition and bundled_reference(side.code, side.definition)
    if not found:
        return None
    return replace(side, definition=found, digest=whole_digest(side.code), covered=None)
