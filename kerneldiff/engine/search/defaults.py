"""A default that changed is a question of its own: it must not hide what else did."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldiff.discovery import Parameter, Sample
from kerneldiff.engine.configuration import BoundKernel
from kerneldiff.engine.samples.inferred import attempt
from kerneldiff.engine.search.variations import Variation


def with_equal_defaults(bounds: Sequence[BoundKernel]) -> tuple[list[BoundKernel], list[Variation]]:
    """Both releases are given the old value. The variations leave each to its own."""
    samples = [bound.sample for bound in bounds if bound.sample and not bound.refusal]
    moved = _moved(*samples) if len(samples) == len(bounds) == 2 else []
    if not moved:
        return list(bounds), []
    pin = Variation("", values={old.name: old.default for old, _ in moved})
    pairs = zip(bounds, samples, strict=True)
    attempts = [attempt(bound.kernel, pin.apply(sample)) for bound, sample in pairs]
    if not all(one.ran for one in attempts):
        return list(bounds), []
    pinned = [
        replace(bound, sample=one.sample, match=one.match)
        for bound, one in zip(bounds, attempts, strict=True)
    ]
    return pinned, [
        Variation(f"default {new.key} ({new.default}, was {old.default})", unset=(new.name,))
        for old, new in moved
    ]


def _moved(old: Sample, new: Sample) -> list[tuple[Parameter, Parameter]]:
    pairs = ((old.signature.parameter(one.name), one) for one in new.signature.parameters)
    given = {*old.values, *new.values, *(slot.parameter for slot in (*old.slots, *new.slots))}
    return [
        (was, now)
        for was, now in pairs
        if was and was.name not in given and was.default != now.default
        if _is_literal(was) and _is_literal(now)
    ]


def _is_literal(parameter: Parameter) -> bool:
    return parameter.default is not None or parameter.default_text == "None"
