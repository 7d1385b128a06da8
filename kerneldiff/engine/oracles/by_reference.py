"""Runs a case through the reference that a release bundles, or the model that it patches."""

from dataclasses import replace
from functools import cache, cached_property

from kerneldiff.discovery import NotCallable, bundled_reference, transfer
from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.samples.inferred import signature_of
from kerneldiff.model import Pass
from kerneldiff.operations import ORDINARY
from kerneldiff.static import CodeIndex, Definition


class References:
    """For one configuration. Each output counts only if some release's kernel ordinarily agrees."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._kernel = cache(_reference_kernel)

    def __call__(self, run: Run) -> Run | None:
        if "0" not in self._trusted or not (theirs := self._run(run)):
            return None
        outcome = theirs.outcome
        if outcome.outputs.keys() == run.outcome.outputs.keys() <= self._trusted:
            return theirs
        # The other outputs mean other things, and the gradients hold their cotangents.
        outputs = {name: one for name, one in outcome.outputs.items() if name in self._trusted}
        return replace(theirs, outcome=replace(outcome, outputs=outputs, gradients={}))

    @cached_property
    def _trusted(self) -> set[str]:
        configuration = self._configuration
        (ordinary,) = configuration.run([ORDINARY])
        return {
            name
            for own in ordinary.runs
            if (theirs := self._run(own))
            for name, right in theirs.outcome.outputs.items()
            if name in own.outcome.outputs
            for allowed in [configuration.tolerance(ordinary, (Pass.FORWARD, name), right.data)]
            if not allowed.score(own.outcome.outputs[name].data).wrong
        }

    def _run(self, run: Run) -> Run | None:
        bound = run.bound
        if not (run.ran and run.inputs and run.call and bound.sample):
            return None
        if run.call.target.patches:
            plain = replace(run.call, target=replace(run.call.target, qualname=""), float64=True)
            return replace(run, call=plain, outcome=run.kernel.call(replace(plain, trace=False)))
        if not (kernel := self._kernel(bound.kernel, bound.sample.reference)):
            return None
        try:
            sample = transfer(bound.sample, signature_of(kernel), defaults=True)
        except NotCallable:
            return None
        if not sample or len(sample.slots) != len(run.inputs):
            return None
        names = (slot.parameter for slot in sample.slots)
        inputs = dict(zip(names, run.inputs.values(), strict=True))
        theirs = replace(bound, kernel=kernel, sample=sample)
        call = replace(theirs.call(inputs, self._configuration.dtype), float64=True)
        return Run(theirs, inputs, call, kernel.call(call))


def _reference_kernel(kernel: Kernel, tested: tuple[CodeIndex, Definition] | None) -> Kernel | None:
    """`tested` is what a test compares the kernel with."""
    found = kernel.definition and bundled_reference(kernel.code, kernel.definition)
    if tested and not found:
        code, found = tested
        kernel = replace(kernel, code=code, site=replace(kernel.site, release=code.release))
    if not found:
        return None
    return replace(kernel, definition=found, digest=whole_digest(kernel.code), covered=None)
