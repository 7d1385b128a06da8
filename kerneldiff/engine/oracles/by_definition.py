"""Holds results to the operation's float64 definition."""

from functools import cache, lru_cache

import numpy as np

from kerneldiff.engine.configuration import Configuration, Run, Trial
from kerneldiff.engine.oracles.answers import answer
from kerneldiff.engine.oracles.definition import DefinitionMatch, Key, other_conventions
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.engine.samples.drawing import rounded
from kerneldiff.judging import Expectation, Tolerance
from kerneldiff.model import Oracle, Pass
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array

_NEGLIGIBLE = 0.05  # Of the error that is allowed.


class ByDefinition:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._of_trial = lru_cache(1)(lambda trial: cache(Tolerances(configuration, trial).of))

    def expectation(self, question: Question) -> Expectation | None:
        if not self._configuration.has_definition:
            return None
        of, old = self._of_trial(question.trial), question.old
        was, now = of(old).get(question.key) if old else None, of(question.new).get(question.key)
        if was or now:
            return Expectation(Oracle.DEFINITION, was, now)
        return Expectation(Oracle.NONE, least_change=0.1)


class Tolerances:
    """For one trial. Releases that were asked the same share them, and so their measurements."""

    def __init__(self, configuration: Configuration, trial: Trial) -> None:
        self._configuration, self._trial = configuration, trial
        self._known: dict[object, dict[Key, Tolerance]] = {}

    def of(self, run: Run) -> dict[Key, Tolerance]:
        """By shared key. Under the kindest convention that the benign run left open."""
        sample, found = run.bound.sample, run.bound.match
        if not (run.ran and sample and found and run.inputs):
            return {}
        best = self._under(run, found)
        if self._trial.case.domain is not Domain.VALID or not _faults(run, best):
            return best
        for other in other_conventions(sample, run.inputs, found):
            if _alike(self._at_the_floor(run, found), self._at_the_floor(run, other)):
                continue
            measures = self._under(run, other)
            if measures.keys() == best.keys() and _faults(run, measures) < _faults(run, best):
                best = measures
        return best

    def _at_the_floor(self, run: Run, found: DefinitionMatch) -> dict[Key, Tolerance]:
        configuration, question = self._configuration, _question(run, found)
        if question not in self._known:
            self._known[question] = {
                key: configuration.tolerance(self._trial, key, expected)
                for key, expected in _answers(run, found, np.float64).items()
                if key not in configuration.unjudged
            }
        return self._known[question]

    def _under(self, run: Run, found: DefinitionMatch) -> dict[Key, Tolerance]:
        measures, question = self._at_the_floor(run, found), _question(run, found)
        if self._trial.case.domain is not Domain.VALID or not _faults(run, measures):
            return measures
        if (question, "kinder") not in self._known:
            baseline = _answers(run, found, np.float32)
            self._known[question, "kinder"] = {
                key: measure.allowing_for(rounded(baseline[key], measure.dtype))
                for key, measure in measures.items()
            }
        return self._known[question, "kinder"]


def _question(run: Run, found: DefinitionMatch) -> object:
    """All that `_answers` reads. A configuration draws inputs once for each layout."""
    tensors = (*run.outcome.outputs.items(), *run.outcome.gradients.items())
    shapes = [(name, tensor.data.shape) for name, tensor in tensors]
    return id(run.inputs), repr((found.conventions, found.outputs, run.bound.seeded, shapes))


def _alike(ours: dict[Key, Tolerance], theirs: dict[Key, Tolerance]) -> bool:
    """Whether they differ by too little to explain a fault."""
    return ours.keys() == theirs.keys() and all(
        ours[key].score(measure.expected).excess < _NEGLIGIBLE for key, measure in theirs.items()
    )


def _faults(run: Run, measures: dict[Key, Tolerance]) -> int:
    results = ((measure, run.result(key)) for key, measure in measures.items())
    return sum(m.score(result).wrong for m, result in results if not isinstance(result, str))


def _answers(run: Run, found: DefinitionMatch, precision: type) -> dict[Key, Array]:
    bound, outcome = run.bound, run.outcome
    assert bound.sample and bound.sample.operation and run.inputs
    seeds = {
        name: place
        for place, name in enumerate(outcome.outputs)
        if bound.seeded is None or name in bound.seeded
    }
    roles = {spec.role for spec in bound.sample.operation.inputs}
    gradients = tuple(
        slot.parameter
        for slot in bound.sample.slots
        if slot.role in roles and slot.parameter in outcome.gradients
    )
    options = bound.kernel.code.options
    answers = answer(options, bound.sample, run.inputs, found, seeds, gradients, precision)
    shaped = {}
    for shared, own in run.results.items():
        if own in answers:
            tensors = outcome.outputs if own[0] is Pass.FORWARD else outcome.gradients
            actual, expected = tensors[own[1]].data, answers[own]
            shaped[shared] = (
                expected.reshape(actual.shape) if expected.size == actual.size else expected
            )
    return shaped
