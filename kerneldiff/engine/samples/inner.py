"""The calls that a wrapper or a layer makes of the code beneath it."""

from dataclasses import replace

from kerneldiff.engine.digests import whole_digest
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.sandboxed import own_modules, run_job
from kerneldiff.model import Origin
from kerneldiff.worker.protocol import Call

_MOST_VALUES = 1 << 18  # Of one array.


def hear_beneath(observed: Observed, kernel: Kernel, call: Call) -> None:
    """Makes a call that is known to run once more."""
    given = {
        "framework": call.target.framework,
        "modules": own_modules(kernel.code.release),
        "most_values": _MOST_VALUES,
        "call": replace(call, trace=False),
    }
    result = run_job(kernel.runner, kernel.site, whole_digest(kernel.code), "beneath", given)
    for one in result.calls:
        if kernel.code.lookup(one.dotted) != kernel.definition:
            observed.hear(one, kernel.code, Origin.INNER)
