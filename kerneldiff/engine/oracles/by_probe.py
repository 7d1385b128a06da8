"""Holds results to the answer that comes with a sample, such as a probe's `expected`."""

from dataclasses import replace

from kerneldiff.engine.configuration import Configuration, Trial
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.judging import Expectation
from kerneldiff.model import Oracle, Origin
from kerneldiff.worker.protocol import Call, Outcome


class ByProbe:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    def expectation(self, question: Question) -> Expectation | None:
        if self._configuration.sample.origin is not Origin.PROBE:
            return None
        if truth := self.answer(question.trial).outputs.get(question.key[1]):
            right = self._configuration.tolerance(question.trial, question.key, truth.data)
            right = replace(right, notable=0)
            return Expectation(Oracle.PROBE, right, right)
        return Expectation(Oracle.NONE)

    def answer(self, trial: Trial) -> Outcome:
        """From the newest release in which it can be had."""
        target, outcome = self._configuration.sample.answer, Outcome("ok")
        for run in reversed(trial.runs):
            if target and run.call:
                outcome = run.kernel.call(Call(target, run.call.arguments))
                if outcome.status == "ok":
                    break
        return outcome
