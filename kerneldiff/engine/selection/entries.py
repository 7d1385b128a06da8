"""Entry points, each followed through the releases, and the changed functions that they reach."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from kerneldiff.discovery import (
    Candidate,
    EntryFinder,
    NotCallable,
    counterpart,
    propose,
    read_signature,
)
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim, Place
from kerneldiff.engine.selection.relevance import can_affect_numbers
from kerneldiff.engine.selection.scope import below
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.options import Options
from kerneldiff.static import CodeIndex, Definition


@dataclass(eq=False)
class Entry:
    """One callable through the releases, by which it may be known under several names."""

    definitions: list[Definition | None]
    framework: str
    public: bool
    named: bool = False  # By `--only`.
    suspicion: float = 0.0
    effort: Effort = Effort.FULL
    wrapped: list["Entry"] = field(default_factory=list)  # They reach the same changed code.

    @property
    def latest(self) -> tuple[int, Definition]:
        return [(i, found) for i, found in enumerate(self.definitions) if found][-1]

    @property
    def name(self) -> str:
        return self.latest[1].dotted

    @property
    def place(self) -> Place:
        return self.latest[1].path, self.latest[1].qualname

    @property
    def is_part(self) -> bool:
        """Only the package's own code calls it, so the two may change together."""
        return not self.public and not (self.named and not self.place[1].startswith("_"))


@dataclass(eq=False)
class ChangedFunction:
    """A changed function, and the entry points that may run it, the best first."""

    definition: Definition
    suspicion: float
    computes: bool  # It does arithmetic on arrays, and does not only arrange for others to.
    routes: list[Entry] = field(default_factory=list)
    obstacle: str = ""
    aims: list[Aim] = field(default_factory=list)

    def ran(self, executed: set[tuple[str, str]]) -> bool:
        return (self.definition.path, self.definition.qualname.rpartition(".")[2]) in executed


class Entries:
    """Gives one `Entry` for a callable, whichever release it is asked about."""

    def __init__(
        self, codes: Sequence[CodeIndex], transitions: Sequence[Transition], options: Options
    ) -> None:
        self.codes, self.transitions, self._options = codes, transitions, options
        self.finders = [EntryFinder(code) for code in codes]
        self.known: dict[tuple[int, Definition], Entry] = {}
        self._reaches: dict[Entry, frozenset[Place]] = {}
        self._signatures: dict[Entry, list[str]] = {}
        self.aims = [
            Aim(statement, step)
            for step, finders in zip(transitions, pairwise(self.finders), strict=True)
            for statement in step.static.statements
            if self.is_late or can_affect_numbers(statement, *finders, step.static.moved)
        ]

    @property
    def is_late(self) -> bool:
        """From then on, changed code is taken to matter without a look at it."""
        return self._options.is_over_budget

    def reach(self, entry: Entry) -> frozenset[Place]:
        """In any release."""
        if entry not in self._reaches:
            pairs = zip(self.codes, entry.definitions, strict=True)
            self._reaches[entry] = frozenset(
                (one.path, one.qualname) for code, own in pairs if own for one in below(code, own)
            )
        return self._reaches[entry]

    def names_operation(self, entry: Entry) -> bool:
        index, definition = entry.latest
        if self.obstacle(index, definition):
            return False
        best = next(propose(read_signature(self.codes[index], definition)))
        return bool(best.operation) and not best.tentative

    def are_twins(self, one: Entry, other: Entry) -> bool:
        """Whether they have the same parameters in the newest release, and more than one."""
        names = self._parameters(one)
        return one is not other and len(names) > 1 and names == self._parameters(other)

    def _parameters(self, entry: Entry) -> list[str]:
        if entry not in self._signatures:
            names = []
            with contextlib.suppress(NotCallable):
                if newest := entry.definitions[-1]:
                    names = [one.name for one in read_signature(self.codes[-1], newest).parameters]
            self._signatures[entry] = names
        return self._signatures[entry]

    def obstacle(self, index: int, definition: Definition) -> str | None:
        return self.finders[index].obstacle(definition)

    def entry(self, index: int, candidate: Candidate, framework: str = "") -> Entry:
        if known := self.known.get((index, candidate.definition)):
            return known
        definitions: list[Definition | None] = [None] * len(self.codes)
        definitions[index] = candidate.definition
        for indices in (range(index + 1, len(self.codes)), range(index - 1, -1, -1)):
            last = candidate.definition
            for other in indices:
                moved = self.transitions[other - (other > index)].static.moved
                if other > index:
                    moved = {old: new for new, old in moved.items()}
                found = counterpart(last, self.codes[other], moved)
                # Code that moved into another entry point does not make the two one.
                if found and (other, found) not in self.known:
                    definitions[other] = found
                last = definitions[other] or last
        if not framework:
            framework = read_signature(self.codes[index], candidate.definition).target.framework
        entry = Entry(definitions, framework, candidate.public)
        for place, found in enumerate(definitions):
            if found:
                self.known.setdefault((place, found), entry)
        return entry

    def changed_functions(self) -> Iterable[tuple[int, ChangedFunction]]:
        """The newest change of each live function."""
        aims, seen = defaultdict(list), set()
        for aim in self.aims:
            for place in aim.places:
                aims[place].append(aim)
        for index, step in reversed(list(enumerate(self.transitions, 1))):
            ranks: dict[Place, float] = {}
            for change in step.static.changes:
                place = change.path, change.function
                ranks[place] = max(change.rank, ranks.get(place, 0))
            users = (user for statement in step.static.statements for user in statement.users)
            for found in (*(pair.new for pair in step.static.changed if pair.new), *users):
                place = found.path, found.qualname
                if place not in seen and (place in aims or place in ranks):
                    seen.add(place)
                    rank = ranks.get(place, 0.0)
                    computes = self.is_late or self.finders[index].computes(found)
                    yield index, ChangedFunction(found, rank, computes, aims=aims[place])
