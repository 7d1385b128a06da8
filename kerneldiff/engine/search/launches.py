"""Asks Triton's compiler about changed lines of a kernel that no value reached."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldiff.engine.configuration import Configuration
from kerneldiff.engine.selection.aims import Trace
from kerneldiff.support import in_parallel


def proven_same(configurations: Sequence[Configuration]) -> Trace:
    """The lines that lie only in launches whose IR, grid and arguments two releases share.

    An edit may vanish in one form of call, as a cast to float32 does, and not in another. So every
    form that was opened is asked about.
    """
    equal, unequal = Trace(), Trace()
    for configuration in configurations:
        runs = configuration.ordinary.runs if configuration.ordinary else ()
        asked = [(run.kernel, replace(run.call, launches=True)) for run in runs if run.call]
        if len(asked) != 2 or len({kernel.site.environment.key for kernel, _ in asked}) != 1:
            return Trace()
        outcomes = in_parallel(lambda one: one[0].call(one[1]), asked)
        old, new = (outcome.launches for outcome in outcomes)
        if len(old) != len(new):
            return Trace()
        for pair in zip(old, new, strict=True):
            trace = equal if "" != pair[0].digest == pair[1].digest else unequal
            for (kernel, _), launch in zip(asked, pair, strict=True):
                trace.add_lines(kernel.code, launch.lines)
    return Trace(equal.lines - unequal.lines)
