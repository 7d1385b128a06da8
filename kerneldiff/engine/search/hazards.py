"""Overflows that a kernel's outputs and gradients hide."""

from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.engine.configuration import Trial, all_finite
from kerneldiff.model import Hazard


def hidden_overflows(entry: str, title: str, trial: Trial, backward: bool) -> Iterator[Hazard]:
    """In the newest release. An overflow that reaches the output is a divergence instead."""
    run = trial.runs[-1]
    if not (run.ran and run.call and all_finite(run.outcome.outputs)):
        return
    kernel, call = run.kernel, replace(run.call, hazards=True)
    if not (backward and run.outcome.gradients and all_finite(run.outcome.gradients)):
        call = replace(call, differentiate=(), seeded_outputs=None)
    outcome = kernel.call(call)
    for overflow in outcome.overflows:
        yield Hazard(
            entry=entry,
            release=kernel.version,
            path=overflow.path,
            line=overflow.line,
            operation=overflow.operation,
            case=title,
        )
