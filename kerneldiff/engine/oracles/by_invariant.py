"""Holds a release to its own result for the same question, put plainly."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.oracles.in_parts import declares_parts, from_parts
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.judging import Expectation
from kerneldiff.model import Oracle, Pass
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array

_DENSE = {"broadcast": "repeated", "scaled": "scaled"}  # Incoming gradients with the same values.


class ByInvariant:
    """Strided equals contiguous. Blocks, earlier calls and other rows seldom matter."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    def expectation(self, question: Question) -> Expectation | None:
        configuration, sample, key = self._configuration, self._configuration.sample, question.key
        if question.trial.case.domain is not Domain.VALID:
            return None
        plainly = partial(self._plainly, question=question)
        if sample.layout or sample.cotangent_layout not in ("", "scaled"):
            return self._held(question, plainly, "contiguous arrays", always=True)
        if sample.earlier and not sample.training and not key[1].startswith("state."):
            return self._held(question, plainly, "a fresh object")
        if self._blocks():
            return self._held(question, plainly, "other blocks")
        # Each part costs a run, so only a disagreement is worth them.
        gap = configuration.gap(question.trial, key, question.old, question.new)
        if gap and gap.wrong and key[0] is Pass.FORWARD and (what := declares_parts(sample)):
            return self._held(
                question, partial(from_parts, key=key, dtype=configuration.dtype), what
            )
        return None

    def _held(
        self,
        question: Question,
        plainly: Callable[[Run], Array | None],
        what: str,
        always: bool = False,
    ) -> Expectation | None:
        held = []
        for run in filter(None, (question.old, question.new)):
            if (own := run.array(question.key)) is None or (plain := plainly(run)) is None:
                return None
            tolerance = self._configuration.tolerance(question.trial, question.key, plain)
            held.append((tolerance, tolerance.score(own)))
        broken = [score.excess > 2 for _, score in held]
        # Caches and scales for each block break theirs rightly, but then in both releases.
        if not any(broken) or (all(broken) and not always):
            return None
        if held[0][0].score(held[-1][0].expected).wrong:
            return None  # They differ on the plain question too.
        right, note = held[-1][0], f"the result differs from that for {what}"
        return Expectation(Oracle.INVARIANT, right, right, note=note)

    def _blocks(self) -> dict[str, int]:
        """The usual value of each block size that was varied."""
        sample, varied = self._configuration.sample, self._configuration.variation.values
        parameters = (p for p in sample.signature.parameters if p.is_block and p.name in varied)
        return {p.name: sample.block for p in parameters if varied[p.name] != sample.block}

    def _plainly(self, run: Run, question: Question) -> Array | None:
        if run.inputs is None or run.bound.sample is None:
            return None
        values = {**run.bound.sample.values, **self._blocks()}
        dense = _DENSE.get(run.bound.sample.cotangent_layout, "")
        sample = replace(
            run.bound.sample, values=values, layout="", cotangent_layout=dense, earlier=()
        )
        call = replace(run.bound, sample=sample).call(run.inputs, self._configuration.dtype)
        outcome = run.kernel.call(replace(call, trace=True))
        return replace(run, outcome=outcome).array(question.key)
