"""Holds results to the operation's float64 definition."""

import numpy as np

from kerneldiff.engine.configuration import Configuration, Run, Trial
from kerneldiff.engine.oracles.answers import answer
from kerneldiff.engine.oracles.definition import DefinitionMatch, Key, other_conventions
from kerneldiff.engine.samples.drawing import rounded
from kerneldiff.judging import Tolerance
from kerneldiff.model import Pass
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array

_NEGLIGIBLE = 0.05  # Of the error that is allowed.


class Yardsticks:
    """For one trial. Releases that were asked the same share them, and so their measurements."""

    def __init__(self, setting: Configuration, trial: Trial) -> None:
        self._setting, self._trial = setting, trial
        self._known: dict[object, dict[Key, Tolerance]] = {}

    def of(self, run: Run) -> dict[Key, Tolerance]:
        """By shared key. Under the kindest convention that the benign run left open."""
        binding, found = run.seat.binding, run.seat.match
        if not (run.ran and binding and found and run.inputs):
            return {}
        best = self._under(run, found)
        if self._trial.case.domain is not Domain.VALID or not _faults(run, best):
            return best
        for other in other_conventions(binding, run.inputs, found):
            if _alike(self._at_the_floor(run, found), self._at_the_floor(run, other)):
                continue
            measures = self._under(run, other)
            if measures.keys() == best.keys() and _faults(run, measures) < _faults(run, best):
                best = measures
        return best

    def _at_the_floor(self, run: Run, found: DefinitionMatch) -> dict[Key, Tolerance]:
        setting, question = self._setting, _question(run, found)
        if question not in self._known:
            self._known[question] = {
                key: setting.yardstick(self._trial, key, expected)
                for key, expected in _answers(run, found, np.float64).items()
                if key not in setting.unjudged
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
    """All that `_answers` reads. A setting draws inputs once for each layout."""
    tensors = (*run.outcome.outputs.items(), *run.outcome.gradients.items())
    shapes = [(name, tensor.data.shape) for name, tensor in tensors]
    return id(run.inputs), repr((found.conventions, found.outputs, run.seat.seeded, shapes))


def _alike(ours: dict[Key, Tolerance], theirs: dict[Key, Tolerance]) -> bool:
    """Whether they differ by too little to explain a fault."""
    return ours.keys() == theirs.keys() and all(
        ours[key].score(measure.expected).excess < _NEGLIGIBLE for key, measure in theirs.items()
    )


def _faults(run: Run, measures: dict[Key, Tolerance]) -> int:
    results = ((measure, run.result(key)) for key, measure in measures.items())
    return sum(m.score(result).wrong for m, result in results if not isinstance(result, str))


def _answers(run: Run, found: DefinitionMatch, precision: type) -> dict[Key, Array]:
    seat, outcome = run.seat, run.outcome
    assert seat.binding and seat.binding.operation and run.inputs
    seeds = {
        name: place
        for place, name in enumerate(outcome.outputs)
        if seat.seeded is None or name in seat.seeded
    }
    roles = {spec.role for spec in seat.binding.operation.inputs}
    gradients = tuple(
        slot.parameter
        for slot in seat.binding.slots
        if slot.role in roles and slot.parameter in outcome.gradients
    )
    options = seat.side.code.options
    answers = answer(options, seat.binding, run.inputs, found, seeds, gradients, precision)
    shaped = {}
    for shared, own in run.results.items():
        if own in answers:
            tensors = outcome.outputs if own[0] is Pass.FORWARD else outcome.gradients
            actual, expected = tensors[own[1]].data, answers[own]
            shaped[shared] = (
                expected.reshape(actual.shape) if expected.size == actual.size else expected
            )
    return shaped
