"""All that is done for one look at an entry point, as one value that any process can call."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldiff.engine.entry import EntryTask, check_entry
from kerneldiff.engine.explaining.attribution import attribute
from kerneldiff.engine.explaining.suspects import with_suspects
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.environments import Site
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Skipped
from kerneldiff.running import Runner


@dataclass(frozen=True)
class Venue:
    """A site for each release, and the packages that they were chosen for."""

    sites: Sequence[Site | Skipped]
    imports: frozenset[str]


@dataclass(frozen=True)
class EntryCheck:
    task: EntryTask
    runner: Runner
    venue: Venue
    transitions: Sequence[Transition]
    aims: Sequence[Aim]  # Also those outside the entry point's reach, which it may yet run.

    def __call__(self) -> EntryResult:
        self.runner.adopt(self.venue.sites, self.venue.imports)
        result = check_entry(self.task)
        result.findings = [self._explained(finding, result) for finding in result.findings]
        return result

    def _explained(self, finding: Witnessed, result: EntryResult) -> Witnessed:
        old, new = finding.witness.old, finding.witness.new
        if old is None:
            return finding
        codes = [self.transitions[0].old, *(step.new for step in self.transitions)]
        steps = self.transitions[codes.index(old.kernel.code) : codes.index(new.kernel.code)]
        aims = [aim for aim in self.aims if any(aim.step is step for step in steps)]
        changes = [one for step in steps for one in step.static.changes]
        finding = with_suspects(finding, aims, changes, result.usual.values())
        with contextlib.suppress(CouldNotCheck):  # The finding stands, whoever is to blame for it.
            return attribute(finding)
        return finding
