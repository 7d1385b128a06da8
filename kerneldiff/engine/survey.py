"""What a check of several entry points has found so far."""

from dataclasses import dataclass, field

from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.selection import Selection
from kerneldiff.environments import Site
from kerneldiff.model import Skipped
from kerneldiff.static import CodeIndex


@dataclass
class Survey:
    selection: Selection
    probes: list[EntryResult] = field(default_factory=list)
    entries: dict[Entry, EntryResult] = field(default_factory=dict)
    sites: dict[CodeIndex, Site] = field(default_factory=dict)
    skipped: dict[Skipped, None] = field(default_factory=dict)
    left_out: dict[Entry, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    halted: str = ""  # Why its workers were stopped, if they were. Nothing more can be run.
    interrupted: bool = False

    @property
    def results(self) -> list[EntryResult]:
        return [*self.probes, *self.entries.values()]

    @property
    def executed(self) -> set[tuple[str, str]]:
        return {place for result in self.results for place in result.executed}

    def stand_ins(self, result: EntryResult) -> dict[CodeIndex, Kernel]:
        """For each release that could be asked: the first of a run of them with the same code."""
        own, found, last = {kernel.code: kernel for kernel in result.kernels}, {}, None
        for code in (code for code in self.selection.codes if code in self.sites):
            if last := own.get(code, last):
                found[code] = last
        return found
