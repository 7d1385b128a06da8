"""Whether an overflow is only in the difference of inputs whose meaning we do not know.

A prefix sum and its anchor, or scores and their maximum, are never drawn apart by a real caller.
"""

from dataclasses import replace

import numpy as np

from kerneldiff.discovery import naming
from kerneldiff.engine.configuration import Run
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.operations import Kind


def overflows_only_apart(run: Run, key: Key, dtype: str) -> bool:
    """It is finite once they are all equal, though as large as before and of either sign."""
    sample, inputs = run.bound.sample, run.inputs
    if not (sample and inputs):
        return False
    unnamed = {one.name for one in sample.signature.parameters if not naming.array_kind(one.key)}
    unknown = {
        slot.parameter: inputs[slot.parameter]
        for slot in sample.slots[1:]
        if slot.kind is Kind.ACTIVATION and slot.parameter in unnamed
    }
    if len(unknown) < 2:
        return False

    def is_finite_at(value: float) -> bool:
        equal = {
            name: replace(one, data=np.full_like(one.data, value)) for name, one in unknown.items()
        }
        result = run.array_for({**inputs, **equal}, dtype, key)
        return result is not None and bool(np.isfinite(result).all())

    peak = max(float(np.abs(one.data).max(initial=0)) for one in unknown.values())
    return is_finite_at(peak) and is_finite_at(-peak)
