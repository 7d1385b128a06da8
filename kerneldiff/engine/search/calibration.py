"""Opens a configuration: its ordinary input decides which oracle holds, and for which outputs."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerneldiff.discovery import Sample
from kerneldiff.engine.configuration import BoundKernel, Configuration, Run, Trial
from kerneldiff.engine.oracles.by_definition import Tolerances
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.engine.samples.inferred import attempt, gives_numbers
from kerneldiff.engine.search.variations import USUAL, Sort, Variation
from kerneldiff.judging import policy, typical_size
from kerneldiff.model import Pass
from kerneldiff.operations import ORDINARY, Kind
from kerneldiff.support import in_parallel, meanwhile


def open_configuration(
    usual: Sequence[BoundKernel], variation: Variation, dtype: str
) -> tuple[Configuration, Trial] | None:
    """None if no release runs it. `usual` are the kernels of the configuration that it varies."""
    bounds = [replace(bound, sample=bound.varied(variation), refusal=None) for bound in usual]
    if not any(bound.sample for bound in bounds):
        return None
    if variation is not USUAL and variation.sort < Sort.BLOCKS:
        bounds = _confirmed(bounds, variation)
    configuration = Configuration(variation, dtype, tuple(_share_match(bounds)))
    ordinary = configuration.run([ORDINARY])[0]
    # Where no release gives numbers, we have probably not guessed what it takes.
    if not any(run.ran and gives_numbers(run.outcome) for run in ordinary.runs):
        return None
    if configuration.is_invalid(ordinary):
        return None
    for seeded in _seed_choices(configuration, ordinary):
        configuration.kernels = tuple(map(_settle, ordinary.runs, seeded))
        ordinary = configuration.run([ORDINARY])[0]
        if not any(run.ran for run in ordinary.runs):
            return None
        errors = _least_errors(configuration, ordinary)
        if all(error < policy.NOTABLE_IN_HALF for error in errors.values()):
            break
    _calibrate(configuration, ordinary, errors)
    return configuration, ordinary


def compile_ahead(configuration: Configuration, dtypes: Sequence[str]) -> None:
    """So that JAX's workers are not idle while the cases before these dtypes are judged."""
    is_jax = configuration.sample.signature.target.framework == "jax"
    if dtypes and is_jax and configuration.kernels[0].kernel.code.options.jobs > 1:
        others = [_recast(configuration, dtype) for dtype in dtypes]
        meanwhile(lambda: [other.run([ORDINARY]) for other in others])


def _recast(configuration: Configuration, dtype: str) -> Configuration:
    bounds = tuple(replace(bound, refusal=None) for bound in configuration.kernels)
    return Configuration(
        configuration.variation,
        dtype,
        bounds,
        unjudged=configuration.unjudged,
        inexact=configuration.inexact,
        noise=configuration.noise,
    )


def in_another_dtype(
    configuration: Configuration, dtype: str
) -> tuple[Configuration, Trial] | None:
    other = _recast(configuration, dtype)
    ordinary = other.run([ORDINARY])[0]
    if not any(run.ran for run in ordinary.runs):
        return None
    other.kernels = tuple(_settle(run, run.bound.seeded) for run in ordinary.runs)
    _calibrate(other, ordinary, _least_errors(other, ordinary))
    return other, ordinary


def _confirmed(bounds: list[BoundKernel], variation: Variation) -> list[BoundKernel]:
    """An option may change the mathematics, so the definition has to be confirmed again."""
    known = next((bound.match for bound in bounds if bound.match), None)
    mistakes = bool(known and known.mistaken_for)
    attempts = in_parallel(lambda s: attempt(s.kernel, s.sample, mistakes, s.gradients), bounds)
    sample = next(bound.sample for bound in bounds if bound.sample)
    differs = any(one.ran and not one.match for one in attempts)
    # A release that ignores an option which we do not model would look like the right one.
    # Nor can the definition follow a stress case that bends an array which it does not know.
    doubtful = variation.parameters if differs else variation.arrays
    distrust = not _is_modelled(sample, doubtful)
    return [
        replace(bound, match=None if distrust else one.match, seeded=None)
        for bound, one in zip(bounds, attempts, strict=True)
    ]


def _is_modelled(sample: Sample, parameters: Sequence[str]) -> bool:
    if not sample.operation:
        return False
    roles = {spec.role for spec in sample.operation.inputs}
    slots = (*sample.slots, *sample.spare)
    known = {slot.parameter for slot in slots if slot.role in roles} | {sample.mesh_axis}
    options = "|".join(sample.operation.options.values())
    known |= {p.name for p in sample.signature.parameters if re.fullmatch(options, p.key)}
    return known.issuperset(parameters)


def _share_match(bounds: list[BoundKernel]) -> list[BoundKernel]:
    """A release that fails on benign input is held to the conventions of one that does not."""
    found = next((bound.match for bound in reversed(bounds) if bound.match), None)
    return [replace(bound, match=bound.match or found) for bound in bounds]


def _seed_choices(
    configuration: Configuration, ordinary: Trial
) -> list[list[tuple[str, ...] | None]]:
    """Which outputs get a cotangent: all that can be judged, or failing that only the first."""
    ran = [run.outcome.outputs for run in ordinary.runs if run.ran]
    common = [name for name in ran[0] if all(name in outputs for outputs in ran)]

    def seeded(run: Run, most: int | None) -> tuple[str, ...] | None:
        names = common
        if found := run.bound.match:
            # Kernels return it for their own backward pass, which ignores its cotangent.
            places = list(found.outputs.items())
            names = [places[0][0], *(k for k, v in places[1:] if v.name != "log-sum-exp")][:most]
        if run.bound.seeded is not None or not run.outcome.gradients:
            return run.bound.seeded
        return None if set(names) >= set(run.outcome.outputs) else tuple(names)

    choices = [[seeded(run, most) for run in ordinary.runs] for most in (None, 1)]
    return choices[:1] if choices[0] == choices[1] else choices


def _settle(run: Run, seeded: tuple[str, ...] | None) -> BoundKernel:
    refusal = None if run.ran or not run.bound.sample else run.outcome
    shapes = tuple(one.data.shape for one in run.outcome.outputs.values())
    return replace(run.bound, seeded=seeded, refusal=refusal, shapes=shapes)


def _least_errors(configuration: Configuration, ordinary: Trial) -> dict[Key, float]:
    errors: dict[Key, float] = {}
    tolerances = Tolerances(configuration, ordinary)
    for run in ordinary.runs:
        for key, measure in tolerances.of(run).items():
            if not isinstance(result := run.result(key), str) and np.any(result):
                score = measure.score(result)
                error = np.inf if score.broken else score.error
                errors[key] = min(error, errors.get(key, np.inf))
    return errors


def _calibrate(configuration: Configuration, ordinary: Trial, errors: dict[Key, float]) -> None:
    configuration.ordinary = ordinary
    for run in ordinary.runs:
        for key in run.results:
            result = run.result(key)
            assert not isinstance(result, str)
            if size := typical_size(result):
                # The least of them, because one release may be wildly wrong.
                configuration.natural_sizes[key] = min(
                    size, configuration.natural_sizes.get(key, size)
                )
            elif key[0] is Pass.BACKWARD and not np.any(result):
                configuration.stopped.add((run.kernel, key))
    _disown_noise(configuration.natural_sizes, errors)
    normalised = (Kind.LOG_PROBABILITIES, Kind.PROBABILITIES)
    constrained = {slot.role for slot in configuration.sample.slots if slot.kind in normalised}
    for key, error in errors.items():
        if error < policy.NOTABLE_IN_HALF:
            configuration.known_losses[key] = error
        elif key[0] is Pass.BACKWARD and key[1] in constrained and configuration.is_widest:
            # Formulas that agree on distributions may differ in their slope away from them.
            configuration.unjudged = configuration.unjudged | {key}
    ran = [run for run in ordinary.runs if run.ran]
    configuration.agreed = set(Pass) - {
        key[0]
        for key in ran[0].results
        if (gap := configuration.gap(ordinary, key, ran[0], ran[-1])) and gap.wrong
    }
    if not any(run.outcome.gradients for run in ran):
        configuration.kernels = tuple(
            replace(bound, gradients=False) for bound in configuration.kernels
        )


def _disown_noise(sizes: dict[Key, float], errors: dict[Key, float]) -> None:
    """Where the answer is zero, a result is only rounding, so the pass's others set the scale."""
    for key, error in errors.items():
        if 1 / policy.CANCELLED < error < np.inf and key in sizes:
            sizes[key] = max(size for other, size in sizes.items() if other[0] is key[0])
