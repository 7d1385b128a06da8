"""Holds results to the operation's float64 definition."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from kerneldiff.engine.configuration import Configuration, Run, Trial
from kerneldiff.engine.oracles.answers import answer
from kerneldiff.engine.oracles.definition import (
    DefinitionMatch,
    Key,
    other_conventions,
    with_results,
)
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.engine.oracles.sensitivity import jittered, with_sensitivity
from kerneldiff.engine.samples.drawing import rounded
from kerneldiff.judging import Expectation, Tolerance
from kerneldiff.model import Oracle, Pass
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array

_LOSS_MULTIPLE = 4  # A sound kernel may lose this much more than the definition does in float32.
_NEGLIGIBLE = 0.05  # Of the error that is allowed.


class ByDefinition:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._of_trial = lru_cache(1)(lambda trial: Tolerances(configuration, trial))

    def expectation(self, question: Question) -> Expectation | None:
        if not self._configuration.has_definition:
            return None
        tolerances = self._of_trial(question.trial)
        was, now = (
            tolerances.measured(run, question) if run else None
            for run in (question.old, question.new)
        )
        return Expectation(Oracle.DEFINITION, was, now) if was or now else None


class Tolerances:
    """For one trial. Releases that were asked the same share them, and so their measurements."""

    def __init__(self, configuration: Configuration, trial: Trial) -> None:
        self._configuration, self._trial = configuration, trial
        self._known: dict[object, dict[Key, Tolerance]] = {}
        self._chosen: dict[Run, tuple[dict[Key, Tolerance], DefinitionMatch]] = {}
        self._moved: dict[object, dict[Key, Array]] = {}

    def measured(self, run: Run, question: Question) -> Tolerance | None:
        floor = self.of(run).get(question.key)
        if floor is None or self._trial.case.exact or self._trial.case.domain is not Domain.VALID:
            return floor
        found = self._chosen[run][1]

        def moved(step: float) -> Array | None:
            if (asked := (_question(run, found), step)) not in self._moved:
                shaken = replace(run, inputs=jittered(run, step))
                self._moved[asked] = _answers(shaken, found, np.float64)
            return self._moved[asked].get(question.key)

        return with_sensitivity(floor, question, self._configuration.dtype, moved)

    def of(self, run: Run) -> dict[Key, Tolerance]:
        """By shared key. Under the kindest convention that the benign run left open."""
        sample, found = run.bound.sample, run.bound.match
        if not (run.ran and sample and found and run.inputs):
            return {}
        if run not in self._chosen:
            self._chosen[run] = self._kindest(run, found)
        return self._chosen[run][0]

    def _kindest(
        self, run: Run, found: DefinitionMatch
    ) -> tuple[dict[Key, Tolerance], DefinitionMatch]:
        sample, best, chosen = run.bound.sample, self._under(run, found), found
        assert sample and run.inputs
        if self._trial.case.domain is not Domain.VALID or not _faults(run, best):
            return best, chosen
        for other in other_conventions(
            sample, with_results(sample, run.inputs, run.outcome), found
        ):
            if _alike(self._at_the_floor(run, found), self._at_the_floor(run, other)):
                continue
            measures = self._under(run, other)
            if measures.keys() == best.keys() and _faults(run, measures) < _faults(run, best):
                best, chosen = measures, other
        return best, chosen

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
                key: measure.allowing_for(rounded(baseline[key], measure.dtype), _LOSS_MULTIPLE)
                for key, measure in measures.items()
            }
        return self._known[question, "kinder"]


def _question(run: Run, found: DefinitionMatch) -> object:
    """All that `_answers` reads. A configuration draws inputs once for each layout."""
    tensors = (*run.outcome.outputs.items(), *run.outcome.gradients.items())
    shapes = [(name, tensor.data.shape) for name, tensor in tensors]
    operation = run.bound.sample and run.bound.sample.operation
    read = run.outcome if operation and operation.reads_results else run.inputs
    return id(read), repr((found.conventions, found.outputs, run.bound.seeded, shapes))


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
        name: (place, tensor.data.shape)
        for place, (name, tensor) in enumerate(outcome.outputs.items())
        if bound.seeded is None or name in bound.seeded
    }
    roles = {spec.role for spec in bound.sample.operation.inputs}
    gradients = tuple(
        slot.parameter
        for slot in bound.sample.slots
        if slot.role in roles and slot.parameter in outcome.gradients
    )
    options = bound.kernel.code.options
    inputs = with_results(bound.sample, run.inputs, outcome)
    answers = answer(options, bound.sample, inputs, found, seeds, gradients, precision)
    shaped = {}
    for shared, own in run.results.items():
        if own in answers:
            tensors = outcome.outputs if own[0] is Pass.FORWARD else outcome.gradients
            actual, expected = tensors[own[1]].data, answers[own]
            shaped[shared] = (
                expected.reshape(actual.shape) if expected.size == actual.size else expected
            )
    return shaped
