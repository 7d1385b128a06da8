"""What came of checking one entry point."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.divergences import backend_of
from kerneldiff.engine.groups import DivergenceGroups, Witnessed
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Trace
from kerneldiff.model import Backend, Hazard, Origin, Verdict


@dataclass(eq=False)
class EntryResult:
    entry: str
    kernels: Sequence[Kernel]
    effort: Effort = Effort.FULL
    groups: DivergenceGroups = field(default_factory=DivergenceGroups)
    findings: list[Witnessed] = field(default_factory=list)
    hazards: dict[tuple[str, int], Hazard] = field(default_factory=dict)
    usual: dict[Kernel, Run] = field(default_factory=dict)  # The ordinary input, where it ran.
    obstacles: dict[Kernel, str] = field(default_factory=dict)  # And why not, where it did not.
    trace: Trace = field(default_factory=Trace)  # Of the calls that were judged.
    same: Trace = field(default_factory=Trace)  # Lines in programs that the releases share.
    unjudged: Trace = field(default_factory=Trace)  # Of all calls, also those that told nothing.
    guarded: Trace = field(default_factory=Trace)  # Compiled, whether or not a value took them.
    origins: set[Origin] = field(default_factory=set)
    largest: tuple[int, ...] = ()
    shrunk: bool = False  # One of the user's own calls ran only at a smaller size.
    missed_call: bool = False  # One of the user's own calls did not run.
    cut_short: bool = False
    gaps: dict[str, None] = field(default_factory=dict)  # What is left unchecked.
    remarks: dict[str, None] = field(default_factory=dict)
    glanced: bool = False  # Too little ran to call it clean.

    @property
    def operation(self) -> str | None:
        """The one whose definition it was found to compute."""
        bounds = (run.bound for run in self.usual.values() if run.bound.match)
        found = (bound.sample.operation for bound in bounds if bound.sample)
        return next((operation.name for operation in found if operation), None)

    @property
    def executed(self) -> set[tuple[str, str]]:
        return self.trace.functions

    @property
    def undecided(self) -> list[Witnessed]:
        return [one for one in self.findings if one.divergence.verdict is Verdict.CHANGED]

    @property
    def backend(self) -> Backend:
        return backend_of(*self.usual.values())
