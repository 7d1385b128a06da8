"""What the experiments showed, in the report's terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from kerneldiff.commands.blame.edit_sets import Suspect
from kerneldiff.model import Cause, Divergence, Finding

_MOST_CLEARED = 6
_MOST_UNPROVEN = 8
MOST_WEIGHED_ALONE = 6


@dataclass
class Proof:
    suspects: Sequence[Suspect]  # All of them, the likeliest first.
    findings: dict[Suspect, Finding]
    cure: list[Suspect]  # What the patch holds.
    involved: frozenset[Suspect] = frozenset()  # Carried along, so neither blamed nor cleared.
    routes: list[Suspect] = field(default_factory=list)  # They lead to the faulty code.
    helpers: list[Suspect] = field(default_factory=list)  # They move the result part of the way.
    dead: list[Suspect] = field(default_factory=list)  # They would, if the new release ran them.
    clears_the_rest: bool = False
    patch: str | None = None
    why_no_patch: str = "a file is not UTF-8 text"

    def carry(self, edits: frozenset[Suspect]) -> None:
        """Edits that the cure cannot do without. Most are plumbing, but not a new clip or cast."""
        self.involved |= edits
        told = {*self.findings, *self.routes}
        if sensitive := [one for one in edits if one.sensitive and one not in told]:
            if len(self.findings) == 1:
                sensitive += self.findings
            self.findings |= dict.fromkeys(sensitive, Finding.JOINT)

    def recorded_in(self, divergence: Divergence) -> Divergence:
        causes = [
            replace(one.cause, proven=True, finding=self.findings[one])
            for one in self.suspects
            if one in self.findings
        ]
        helpers = [one for one in self.helpers if one not in self.findings]
        causes += [replace(one.cause, finding=Finding.PARTIAL) for one in helpers]
        notes = [f"it is reached only because of {_place(one.cause)}" for one in self.routes]
        notes += [
            f"{_place(one.cause)} moves the result only part of the way, and no longer runs"
            for one in self.dead
        ]
        if len(self.findings) > MOST_WEIGHED_ALONE:
            notes.append(f"these {len(self.findings)} edits were proven as a whole, not one by one")
        if self.patch is None:
            notes.append(f"no patch: {self.why_no_patch}")
        return replace(
            divergence,
            causes=tuple(causes),
            cleared=tuple(replace(one.cause, finding=Finding.INNOCENT) for one in self._cleared()),
            notes=(*divergence.notes, *notes),
            patch=self.patch,
        )

    def _cleared(self) -> list[Suspect]:
        """The cure works without them, and without the cure they do not. One for each function."""
        if not self.clears_the_rest:
            return []
        told = {*self.findings, *self.involved, *self.routes, *self.helpers}
        firsts: dict[tuple[str, str], Suspect] = {}
        for suspect in (*self.dead, *self.suspects):
            if suspect not in told and (suspect.functions or suspect.sensitive):
                firsts.setdefault(suspect.group, suspect)
        return list(firsts.values())[:_MOST_CLEARED]


def unproven(divergence: Divergence, narrowest: Sequence[Suspect], why: str) -> Divergence:
    note = f"unproven, because {why}"
    if narrowest:
        note += f": narrowed to {len(narrowest)} edit{'s' * (len(narrowest) > 1)}"
    causes: Iterable[Cause] = (one.cause for one in narrowest[:_MOST_UNPROVEN])
    return replace(divergence, causes=tuple(causes), notes=(*divergence.notes, note))


def _place(cause: Cause) -> str:
    return f"{cause.path.rpartition('/')[2]}:{cause.line}"
