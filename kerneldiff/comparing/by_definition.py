"""Holds results to the operation's float64 definition."""

import itertools

import numpy as np

from kerneldiff.comparing.answers import answer
from kerneldiff.comparing.definition import Key, Match, other_conventions
from kerneldiff.comparing.inputs import rounded
from kerneldiff.comparing.setting import Run, Setting, Trial
from kerneldiff.judging.allowance import Yardstick
from kerneldiff.model import Pass
from kerneldiff.operations.cases import Domain
from kerneldiff.worker.protocol import Array

_MOST_ALTERNATIVES = 6


def yardsticks(setting: Setting, trial: Trial, run: Run) -> dict[Key, Yardstick]:
    """By shared key. Under the kindest convention that the benign run left open."""
    binding, found = run.seat.binding, run.seat.match
    if not (run.ran and binding and found and run.inputs):
        return {}
    best = _under(setting, trial, run, found)
    if trial.case.domain is not Domain.VALID or not _faults(run, best):
        return best
    for other in itertools.islice(
        other_conventions(binding, run.inputs, found), _MOST_ALTERNATIVES
    ):
        measures = _under(setting, trial, run, other)
        if measures.keys() == best.keys() and _faults(run, measures) < _faults(run, best):
            best = measures
    return best


def _faults(run: Run, measures: dict[Key, Yardstick]) -> int:
    results = ((measure, run.result(key)) for key, measure in measures.items())
    return sum(m.score(result).wrong for m, result in results if not isinstance(result, str))


def _under(setting: Setting, trial: Trial, run: Run, found: Match) -> dict[Key, Yardstick]:
    exact = _answers(run, found, np.float64)
    measures = {
        key: setting.yardstick(trial, key, expected)
        for key, expected in exact.items()
        if key not in setting.unjudged
    }
    if trial.case.domain is Domain.VALID and _faults(run, measures):
        baseline = _answers(run, found, np.float32)
        for key, measure in measures.items():
            measures[key] = measure.allowing_for(rounded(baseline[key], measure.dtype))
    return measures


def _answers(run: Run, found: Match, precision: type) -> dict[Key, Array]:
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
