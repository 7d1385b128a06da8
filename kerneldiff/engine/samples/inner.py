"""The calls that a wrapper or a layer makes of the code beneath it."""

from collections.abc import Collection

from kerneldiff.engine.configuration import BoundKernel
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.samples.drawing import draw
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.sandboxed import own_modules, run_job
from kerneldiff.model import Origin
from kerneldiff.operations import ORDINARY
from kerneldiff.static import Definition

_MOST_VALUES = 1 << 18  # Of one array.


def hear_beneath(
    observed: Observed, bound: BoundKernel, wanted: Collection[Definition | None]
) -> None:
    """Makes its ordinary call, which is known to run, once more."""
    kernel, sample = bound.kernel, bound.sample
    assert sample
    call = bound.call(draw(sample, ORDINARY, sample.dtype) or {}, sample.dtype)
    given = {
        "framework": call.target.framework,
        "modules": own_modules(kernel.code.release),
        "most_values": _MOST_VALUES,
        "call": call,
    }
    result = run_job(kernel.runner, kernel.site, whole_digest(kernel.code), "beneath", given)
    for one in result.calls:
        if (found := kernel.code.lookup(one.dotted)) and found in wanted:
            observed.hear(one, kernel.code, Origin.INNER)
