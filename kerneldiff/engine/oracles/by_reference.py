"""Runs a case through the reference that a release bundles, or the model that it patches."""

from dataclasses import replace
from functools import cache

from kerneldiff.discovery import NotCallable, bundled_reference, transfer
from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.samples.inferred import signature_of
from kerneldiff.model import Pass
from kerneldiff.operations import ORDINARY
from kerneldiff.static import CodeIndex, Definition


class References:
    """For one configuration. A reference counts only if some release's kernel ordinarily agrees."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._kernel = cache(_reference_kernel)
        self._trusted: bool | None = None

    def __call__(self, run: Run) -> Run | None:
        if self._trusted is None:
            ordinary = self._configuration.run([ORDINARY])[0]
            first = (Pass.FORWARD, "0")
            self._trusted = any(
                not self._configuration.tolerance(ordinary, first, expected).score(actual).wrong
                for one in ordinary.runs
                if (theirs := self._run(one))
                and not isinstance(expected := theirs.result(first), str)
                and not isinstance(actual := one.result(first), str)
            )
        return self._run(run) if self._trusted else None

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
        outcome = kernel.call(call)
        if outcome.outputs.keys() != run.outcome.outputs.keys():
            # Other outputs get other cotangents, and may mean other things.
            first = {name: tensor for name, tensor in outcome.outputs.items() if name == "0"}
            outcome = replace(outcome, outputs=first, gradients={})
        return Run(theirs, inputs, call, outcome)


def _reference_kernel(kernel: Kernel, tested: tuple[CodeIndex, Definition] | None) -> Kernel | None:
    """`tested` is what a test compares the kernel with."""
    found = kernel.definition and bundled_reference(kernel.code, kernel.definition)
    if tested and not found:
        code, found = tested
        kernel = replace(kernel, code=code, site=replace(kernel.site, release=code.release))
    if not found:
        return None
    return replace(kernel, definition=found, digest=whole_digest(kernel.code), covered=None)
