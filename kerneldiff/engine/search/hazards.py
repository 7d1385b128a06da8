"""Overflows that a kernel's output hides."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kerneldiff.engine.configuration import Trial
from kerneldiff.model import Hazard


def hidden_overflows(entry: str, title: str, trial: Trial) -> Iterator[Hazard]:
    """In the newest release. An overflow that reaches the output is a divergence instead."""
    run = trial.runs[-1]
    outputs = run.outcome.outputs.values()
    if not (run.ran and run.call and all(np.isfinite(tensor.data).all() for tensor in outputs)):
        return
    kernel = run.kernel
    outcome = kernel.call(replace(run.call, hazards=True, differentiate=(), seeded_outputs=None))
    for overflow in outcome.overflows:
        yield Hazard(
            entry=entry,
            release=kernel.version,
            path=overflow.path,
            line=overflow.line,
            operation=overflow.operation,
            case=title,
        )
