"""Chooses the entry points that lie nearest above the changed code."""

from collections.abc import Iterable

from kerneldiff.discovery import Candidate, EntryFinder, closeness
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.entries import ChangedFunction, Entries, Entry
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.static import CodeIndex

_MOST_PUBLIC = 3  # For one changed function. A shared helper can have hundreds of callers.
_MANY = 24  # With more changed functions, each starts with one entry point.


def by_change(known: Entries) -> tuple[list[Entry], list[ChangedFunction]]:
    """The entry points to try first, and every changed function with its routes."""
    first: dict[Entry, None] = {}
    computing: set[Entry] = set()
    live = [
        (i, one)
        for i, one in known.changed_functions()
        if known.is_late or known.codes[i].is_live(one.definition)
    ]
    live.sort(key=lambda item: (not item[1].computes, -item[1].suspicion))
    for index, target in live:
        if known.is_late:
            break
        nearest = _route(known, index, target)
        few = len(live) <= _MANY and not is_peripheral(target.definition.path)
        if few or first.keys().isdisjoint(nearest):
            first |= dict.fromkeys(nearest if few else nearest[:1])
        if target.suspicion and target.computes and not is_peripheral(target.definition.path):
            # An edit to a helper shows most plainly where the least else is computed.
            first |= dict.fromkeys(sorted(nearest, key=lambda one: len(known.reach(one)))[:1])
        if target.computes or target.suspicion:
            computing.update(target.routes)
    for entry in first.keys() - computing:
        entry.effort = Effort.LIGHT  # Only the plumbing around its arithmetic changed.
    return list(first), [target for _, target in live]


def _route(known: Entries, index: int, target: ChangedFunction) -> list[Entry]:
    """Finds the ways to a target, and gives those to try first."""
    finder, changed = known.finders[index], target.definition
    above = sorted(
        finder.above(changed),
        key=lambda c: (not c.public, c.distance, -closeness(c.definition, changed)),
    )
    own = [one for one in above if one.public and not is_peripheral(one.definition.path)]
    public = _nearest(finder, [one for one in above if one.public])
    simplest = sorted(own, key=lambda one: len(finder.code.reach(one.definition)))[:1]
    if len(own) > _MOST_PUBLIC:
        public += [one for one in simplest if one not in public]
    others = [one for one in above if one not in public]
    others.sort(key=lambda one: (one.distance > 2, not one.public, -one.distance))
    target.routes = [known.entry(index, one) for one in (*public, *others[:6])]
    target.obstacle = "" if above else finder.obstacle(changed) or ""
    for entry in target.routes:
        entry.suspicion = max(entry.suspicion, target.suspicion)
    return target.routes[: len(public)]


def _nearest(finder: EntryFinder, public: list[Candidate]) -> list[Candidate]:
    """Without those that only reach the code by way of another."""
    kept: list[Candidate] = []
    for candidate in public:
        if len(kept) < _MOST_PUBLIC and not _wraps(finder.code, candidate, kept):
            kept.append(candidate)
    return kept


def _wraps(code: CodeIndex, candidate: Candidate, others: Iterable[Candidate]) -> bool:
    """Whether it is the same operation as another that it calls, behind one more layer."""
    reach = code.reach(candidate.definition)
    return any(
        other.definition in reach
        and other.definition != candidate.definition
        and candidate.definition not in code.reach(other.definition)
        for other in others
    )
