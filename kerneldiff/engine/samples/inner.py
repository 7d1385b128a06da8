"""The calls that a wrapper or a layer makes of the code beneath it."""

from kerneldiff.engine.configuration import BoundKernel
from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.samples.drawing import draw
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.sandboxed import own_modules, run_job
from kerneldiff.model import Origin
from kerneldiff.operations import ORDINARY

_MOST_VALUES = 1 << 18  # Of one array.


def hear_beneath(observed: Observed, bound: BoundKernel) -> None:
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
        if kernel.code.lookup(one.dotted) != kernel.definition:
            observed.hear(one, kernel.code, Origin.INNER)
