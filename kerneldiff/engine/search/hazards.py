"""Overflows that a kernel's outputs and gradients hide."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kerneldiff.engine.configuration import Trial
from kerneldiff.model import Hazard
from kerneldiff.worker.protocol import Tensor


def hidden_overflows(entry: str, title: str, trial: Trial, backward: bool) -> Iterator[Hazard]:
    """In the newest release. An overflow that reaches the output is a divergence instead."""
    run = trial.runs[-1]
    if not (run.ran and run.call and _all_finite(run.outcome.outputs)):
        return
    kernel, call = run.kernel, replace(run.call, hazards=True)
    if not (backward and run.outcome.gradients and _all_finite(run.outcome.gradients)):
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


def _all_finite(tensors: dict[str, Tensor]) -> bool:
    return all(np.isfinite(tensor.data).all() for tensor in tensors.values())
