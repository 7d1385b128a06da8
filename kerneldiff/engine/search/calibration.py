"""Opens a setting: its ordinary input decides which oracle holds, and for which outputs."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerneldiff.discovery import USUAL, Sample, Sort, Variation
from kerneldiff.engine.configuration import BoundKernel, Configuration, Run, Trial
from kerneldiff.engine.oracles.by_definition import Yardsticks
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.engine.samples.inferred import attempt, gives_numbers
from kerneldiff.judging import typical_size
from kerneldiff.model import Pass
from kerneldiff.operations import ORDINARY, Kind
from kerneldiff.support import in_parallel

_HALF_PRECISION_LOSS = 2e-2


def open_setting(
    usual: Sequence[BoundKernel], variation: Variation, dtype: str
) -> tuple[Configuration, Trial] | None:
    """None if no release runs it. `usual` are the seats of the setting that it varies."""
    seats = [
        replace(seat, binding=seat.binding and variation.apply(seat.binding), refusal=None)
        for seat in usual
    ]
    if not any(seat.binding for seat in seats):
        return None
    if variation is not USUAL and variation.sort < Sort.BLOCKS:
        seats = _confirmed(seats, variation)
    setting = Configuration(variation, dtype, tuple(_share_match(seats)))
    ordinary = setting.run([ORDINARY])[0]
    # Where no release gives numbers, we have probably not guessed what it takes.
    if not any(run.ran and gives_numbers(run.outcome) for run in ordinary.runs):
        return None
    for seeded in _seed_choices(setting, ordinary):
        setting.seats = tuple(map(_settle, ordinary.runs, seeded))
        ordinary = setting.run([ORDINARY])[0]
        if not any(run.ran for run in ordinary.runs):
            return None
        errors = _least_errors(setting, ordinary)
        if all(error < _HALF_PRECISION_LOSS for error in errors.values()):
            break
    _calibrate(setting, ordinary, errors)
    return setting, ordinary


def in_another_dtype(setting: Configuration, dtype: str) -> tuple[Configuration, Trial] | None:
    seats = tuple(replace(seat, refusal=None) for seat in setting.seats)
    other = Configuration(
        setting.variation, dtype, seats, unjudged=setting.unjudged, noise=setting.noise
    )
    ordinary = other.run([ORDINARY])[0]
    if not any(run.ran for run in ordinary.runs):
        return None
    other.seats = tuple(_settle(run, run.seat.seeded) for run in ordinary.runs)
    _calibrate(other, ordinary, {})
    return other, ordinary


def _confirmed(seats: list[BoundKernel], variation: Variation) -> list[BoundKernel]:
    """An option may change the mathematics, so the definition has to be confirmed again."""
    known = next((seat.match for seat in seats if seat.match), None)
    mistakes = bool(known and known.mistaken_for)
    attempts = in_parallel(lambda s: attempt(s.side, s.binding, mistakes, s.gradients), seats)
    binding = next(seat.binding for seat in seats if seat.binding)
    differs = any(one.ran and not one.match for one in attempts)
    # A release that ignores an option which we do not model would look like the right one.
    # Nor can the definition follow a stress case that bends an array which it does not know.
    doubtful = variation.parameters if differs else variation.arrays
    distrust = not _is_modelled(binding, doubtful)
    return [
        replace(seat, match=None if distrust else one.match, seeded=None)
        for seat, one in zip(seats, attempts, strict=True)
    ]


def _is_modelled(binding: Sample, parameters: Sequence[str]) -> bool:
    if not binding.operation:
        return False
    roles = {spec.role for spec in binding.operation.inputs}
    known = {slot.parameter for slot in binding.slots if slot.role in roles} | {binding.mesh_axis}
    options = "|".join(binding.operation.options.values())
    known |= {p.name for p in binding.signature.parameters if re.fullmatch(options, p.key)}
    return known.issuperset(parameters)


def _share_match(seats: list[BoundKernel]) -> list[BoundKernel]:
    """A release that fails on benign input is held to the conventions of one that does not."""
    found = next((seat.match for seat in reversed(seats) if seat.match), None)
    return [replace(seat, match=seat.match or found) for seat in seats]


def _seed_choices(setting: Configuration, ordinary: Trial) -> list[list[tuple[str, ...] | None]]:
    """Which outputs get a cotangent: all that can be judged, or failing that only the first."""
    ran = [run.outcome.outputs for run in ordinary.runs if run.ran]
    common = [name for name in ran[0] if all(name in outputs for outputs in ran)]

    def seeded(run: Run, most: int | None) -> tuple[str, ...] | None:
        names = common
        if found := run.seat.match:
            # Kernels return it for their own backward pass, which ignores its cotangent.
            places = list(found.outputs.items())
            names = [places[0][0], *(k for k, v in places[1:] if v.name != "log-sum-exp")][:most]
        if run.seat.seeded is not None or not run.outcome.gradients:
            return run.seat.seeded
        return None if set(names) >= set(run.outcome.outputs) else tuple(names)

    choices = [[seeded(run, most) for run in ordinary.runs] for most in (None, 1)]
    return choices[:1] if choices[0] == choices[1] else choices


def _settle(run: Run, seeded: tuple[str, ...] | None) -> BoundKernel:
    refusal = None if run.ran or not run.seat.binding else run.outcome
    return replace(run.seat, seeded=seeded, refusal=refusal)


def _least_errors(setting: Configuration, ordinary: Trial) -> dict[Key, float]:
    errors: dict[Key, float] = {}
    yardsticks = Yardsticks(setting, ordinary)
    for run in ordinary.runs:
        for key, measure in yardsticks.of(run).items():
            if not isinstance(result := run.result(key), str) and np.any(result):
                score = measure.score(result)
                error = np.inf if score.broken else score.error
                errors[key] = min(error, errors.get(key, np.inf))
    return errors


def _calibrate(setting: Configuration, ordinary: Trial, errors: dict[Key, float]) -> None:
    # A trace does not name an entry point that is a lambda, or another name for a function.
    entries = (run.seat.side.definition for run in ordinary.runs if run.ran)
    setting.executed = frozenset(
        [ran for run in ordinary.runs for ran in run.outcome.executed]
        + [(entry.path, entry.qualname) for entry in entries if entry]
    )
    for run in ordinary.runs:
        for key in run.results:
            result = run.result(key)
            assert not isinstance(result, str)
            if size := typical_size(result):
                # The least of them, because one release may be wildly wrong.
                setting.natural_sizes[key] = min(size, setting.natural_sizes.get(key, size))
            elif key[0] is Pass.BACKWARD and not np.any(result):
                setting.stopped.add((run.seat.side, key))
    normalised = (Kind.LOG_PROBABILITIES, Kind.PROBABILITIES)
    constrained = {slot.role for slot in setting.binding.slots if slot.kind in normalised}
    for key, error in errors.items():
        if error < _HALF_PRECISION_LOSS:
            setting.known_losses[key] = error
        elif key[0] is Pass.BACKWARD and key[1] in constrained:
            # Formulas that agree on distributions may differ in their slope away from them.
            setting.unjudged = setting.unjudged | {key}
    ran = [run for run in ordinary.runs if run.ran]
    setting.same_formula = all(
        not setting.yardstick(ordinary, key, first).score(last).wrong
        for key in ran[0].results
        if not isinstance(first := ran[0].result(key), str)
        and not isinstance(last := ran[-1].result(key), str)
    )
    if not any(run.outcome.gradients for run in ran):
        setting.seats = tuple(replace(seat, gradients=False) for seat in setting.seats)
