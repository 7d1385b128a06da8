"""Holds a release to its own result for the same question, put plainly."""

from dataclasses import replace

from kerneldiff.engine.configuration import Configuration, Run
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.judging import Expectation
from kerneldiff.model import Oracle
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array


class ByInvariant:
    """Strided equals contiguous. Block sizes and earlier calls should not matter, but may."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    def expectation(self, question: Question) -> Expectation | None:
        configuration, sample, key = self._configuration, self._configuration.sample, question.key
        strided = bool(sample.layout or sample.cotangent_layout)
        used = bool(sample.earlier) and not sample.training and not key[1].startswith("state.")
        if (
            not (strided or used or self._blocks())
            or question.trial.case.domain is not Domain.VALID
        ):
            return None
        runs = [run for run in (question.old, question.new) if run]
        held = []
        for run in runs:
            own, plain = run.array(key), self._plainly(run, question)
            if own is None or plain is None:
                return None
            tolerance = configuration.tolerance(question.trial, key, plain)
            held.append((tolerance, tolerance.score(own)))
        broken = [score.excess > 2 for _, score in held]
        # Caches and scales for each block break theirs rightly, but then in both releases.
        if not any(broken) or (all(broken) and not strided):
            return None
        if held[0][0].score(held[-1][0].expected).wrong:
            return None  # They differ on the plain question too.
        what = "contiguous arrays" if strided else "a fresh object" if used else "other blocks"
        right = held[-1][0]
        return Expectation(
            Oracle.INVARIANT, right, right, note=f"the result differs from that for {what}"
        )

    def _blocks(self) -> dict[str, int]:
        """The usual value of each block size that was varied."""
        sample, varied = self._configuration.sample, self._configuration.variation.values
        parameters = (p for p in sample.signature.parameters if p.is_block and p.name in varied)
        return {p.name: sample.block for p in parameters if varied[p.name] != sample.block}

    def _plainly(self, run: Run, question: Question) -> Array | None:
        if run.inputs is None or run.bound.sample is None:
            return None
        values = {**run.bound.sample.values, **self._blocks()}
        sample = replace(
            run.bound.sample, values=values, layout="", cotangent_layout="", earlier=()
        )
        call = replace(run.bound, sample=sample).call(run.inputs, self._configuration.dtype)
        outcome = run.kernel.call(replace(call, trace=True))
        return replace(run, outcome=outcome).array(question.key)
