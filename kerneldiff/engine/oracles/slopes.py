"""Finite differences, to choose between two gradients of one forward formula."""

from dataclasses import replace

import numpy as np

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.judging import typical_size
from kerneldiff.worker.protocol import Array, Tensor, cotangent

_STEP = 1e-6


def true_gradient(run: Run, key: Key, before: Array, after: Array) -> Array | None:
    """The one that is the forward pass's slope along their difference, if one is."""
    if before.shape != after.shape or not run.call or key not in run.results:
        return None
    name, direction = run.results[key][1], np.nan_to_num(after - before, posinf=0, neginf=0)
    at = run.call.arguments.get(name)
    if not isinstance(at, Tensor) or not direction.any():
        return None
    direction /= np.abs(direction).max()
    step = _STEP * max(typical_size(at.data), 1e-6)
    plain = replace(run.call, float64=True, trace=False, differentiate=())
    moved = [replace(at, data=at.data + sign * step * direction) for sign in (1, -1)]
    ends = run.kernel.run([replace(plain, arguments=plain.arguments | {name: t}) for t in moved])
    if any(end.status != "ok" for end in ends):
        return None
    slope = sum(
        np.nansum(
            (tensor.data - ends[1].outputs[output].data)
            * cotangent(i, tensor.data.shape, plain.cotangent_layout)
        )
        for i, (output, tensor) in enumerate(ends[0].outputs.items())
        if tensor.data.dtype.kind == "f" and output in (plain.seeded_outputs or [output])
        if not output.startswith("state.")
    ) / (2 * step)
    if not slope and not (before.any() and after.any()):
        return None  # A flat forward pass may have a straight-through gradient on purpose.
    misses = [abs(np.nansum(gradient * direction) - slope) for gradient in (before, after)]
    if min(misses) < 0.01 * max(misses):
        return before if misses[0] < misses[1] else after
    return None
