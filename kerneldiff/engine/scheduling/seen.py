"""A look at an entry point, and as much of its result as later choices read."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim, Place
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.model import Verdict


@dataclass(frozen=True)
class Look:
    entry: Entry
    effort: Effort
    sought: Set[Aim] | None = None  # In a crowd: the changed statements to find a way to.
    wrapper: Run | None = None  # A call that ran it, and so shows how it is called.
    takes_room: bool = False  # It is one of the few second looks that get all their cases.


@dataclass(frozen=True, eq=False)
class Sighting:
    """It holds no arrays, since it outlives a result that a later look replaces."""

    given: Effort
    spent: Effort  # A slow kernel gets less than it was given.
    usual: Run | None  # The ordinary input, if that ran.
    is_operation: bool
    verdicts: frozenset[Verdict]
    drifts: bool
    lines: int
    executed: set[Place]
    ran: Set[Aim]
    same: Set[Aim]

    @classmethod
    def of(cls, result: EntryResult, given: Effort, aims: Sequence[Aim]) -> "Sighting":
        return cls(
            given=given,
            spent=result.effort,
            usual=next(reversed(result.usual.values()), None),
            is_operation=bool(result.operation),
            verdicts=frozenset(one.divergence.verdict for one in result.findings),
            drifts=any(result.groups.drift.values()),
            lines=len(result.trace.lines),
            executed=result.executed,
            ran=result.trace.among(aims),
            same=result.same.among(aims),
        )

    @property
    def has_news(self) -> bool:
        return bool(self.verdicts - {Verdict.PRESENT})

    @property
    def is_undecided(self) -> bool:
        return Verdict.CHANGED in self.verdicts
