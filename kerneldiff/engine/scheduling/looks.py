"""Which entry points deserve a look, and how close a one, given the results that bear on each."""

from collections.abc import Set
from functools import partial

from kerneldiff.discovery import Candidate, bundled_reference
from kerneldiff.engine.configuration import Run
from kerneldiff.engine.observing import Leads
from kerneldiff.engine.scheduling.seen import Look, Sighting
from kerneldiff.engine.scheduling.sight import Sight
from kerneldiff.engine.scheduling.steps import at_least
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.entries import ChangedFunction, Entry
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.engine.selection.selection import Selection

_AT_ONCE = 2  # So few entry points need no first look.
FEW = 8  # So many get all their cases.
_MOST_WAYS_TO_A_LINE = 3  # Entry points that run its function, and yet not the line.


class Looks:
    def __init__(self, selection: Selection, has_job: bool) -> None:
        self._selection = selection
        first = selection.first
        self.glances = [e for e in first if is_peripheral(e.place[0]) and not e.named]
        self.kernels = [e for e in first if not (e.wrapped or e in self.glances)]
        self.wrappers = [e for e in first if e.wrapped and e not in self.glances]
        self.in_scope = frozenset(filter(selection.is_in_scope, selection.aims))
        self._is_pair = len(selection.codes) == 2
        at_once = _AT_ONCE if self._is_pair else FEW
        self._most_at_first = Effort.FULL if len(self.kernels) <= at_once else Effort.LIGHT
        # Only a pair's question is answered once its changed lines have been searched.
        self._for_itself = not self._is_pair or not selection.aims or has_job
        self._references: set[Entry] = set()

    def kernel(self, entry: Entry, sight: Sight) -> Look:
        return self._look(entry, min(entry.effort, self._most_at_first), sight)

    def wrapper(self, entry: Entry, sight: Sight) -> Look:
        effort = entry.effort
        if at_least(1, lambda one: (s := sight.seen(one)) and s.is_operation, entry.wrapped):
            edited = any(one.definition.path == entry.place[0] for one in self._selection.targets)
            effort = Effort.LIGHT if edited else Effort.GLANCE
        return self._first_look(entry, effort, sight)

    def fallback(self, target: ChangedFunction, sight: Sight) -> Look | None:
        """For a changed function with lines that nothing has run, the next way to reach it."""
        tried = {entry: seen for entry in target.routes if (seen := sight.seen(entry))}
        untried = [entry for entry in self.ways_to(target) if entry not in tried]
        if not untried:
            return None
        runs = [one for one in (*sight.probes(), *tried.values()) if target.ran(one.executed)]
        # Where nothing could say who is right, a caller that is a known operation can.
        undecided = any(s.is_undecided for s in runs) and not any(s.is_operation for s in runs)
        lacking = self._lacks_lines(target, sight)
        lacking = lacking and not sight.has_run(target, _MOST_WAYS_TO_A_LINE)
        if not (lacking or undecided or (target.computes and not sight.has_run(target, 1))):
            return None
        if at_least(1, sight.chosen, untried):
            return None
        confirmed = any(one.is_operation for one in tried.values())
        if (undecided or confirmed) and not lacking:
            untried = list(filter(self._selection.names_operation, untried))
        if not untried:
            return None
        entry, effort = untried[0], untried[0].effort
        if entry.place[1].startswith("_") or not self._selection.names_operation(entry):
            effort = Effort.LIGHT if confirmed else min(effort, Effort.FRUGAL)
        judged = any(one.usual and (one.ran or one.same) for one in tried.values())
        if entry.is_part and judged and not undecided:
            effort = Effort.BRIEF  # What users call has been judged.
        wrapper = self._wrapper_of(entry, sight) if entry.is_part else None
        return self._first_look(entry, effort, sight, wrapper)

    @staticmethod
    def ways_to(target: ChangedFunction) -> list[Entry]:
        if is_peripheral(target.definition.path):
            return []
        return [entry for entry in target.routes if not is_peripheral(entry.place[0])]

    def leads(self, entry: Entry, sight: Sight) -> Leads:
        twins = (one for one in sight.earlier() if self._selection.are_twins(entry, one))
        runs = (seen.usual for seen in map(sight.seen, twins) if seen)
        return Leads(self._wrapper_of(entry, sight), next(filter(None, runs), None))

    def _wrapper_of(self, entry: Entry, sight: Sight) -> Run | None:
        """The ordinary call of the first other entry point that ran it."""
        path, name = entry.place
        names = (name, "forward") if entry.latest[1].kind == "class" else (name,)
        for other in sight.above(path, name):
            usual = other is not entry and (seen := sight.seen(other)) and seen.usual
            if usual and any((path, one) in usual.outcome.executed for one in names):
                return usual
        return None

    def wanting(self, entry: Entry, sight: Sight) -> Sighting | None:
        """Its result, if a guessed call was not enough."""
        if not (seen := sight.seen(entry)):
            return None
        is_asked = entry in self._selection.first and (entry.named or not self._selection.aims)
        if is_asked and not seen.usual:
            return seen
        lacking = partial(self._lacks_lines, sight=sight)
        return seen if at_least(1, lacking, sight.ledger.targets[entry]) else None

    def rescue(self, entry: Entry, seen: Sighting, sight: Sight) -> Look:
        return self._look(entry, seen.given, sight, own=seen.ran)

    def second(self, entry: Entry, sight: Sight) -> Look | None:
        """For the first to run a suspect or latent edit, and for any whose results moved."""
        if not (seen := sight.seen(entry)) or not self._may_get_second(entry, seen):
            return None
        claim = partial(self._claimed_from, entry, seen, sight)
        edits = seen.ran - seen.same

        def any_fresh(aims: Set[Aim]) -> bool:
            return sight.any_unclaimed(aims, claim)

        news = seen.has_news
        is_due = self._for_itself or entry.named or (not news and any_fresh(edits))
        if is_due and self._has_room(sight):
            return self._look(entry, entry.effort, sight, takes_room=True)
        is_worth = (
            seen.is_undecided
            or (self._for_itself and seen.verdicts)
            or (seen.drifts and seen.is_operation and not news)
            or any_fresh(edits if news or seen.drifts else self._selection.latent_among(edits))
        )
        return self._look(entry, min(entry.effort, Effort.FRUGAL), sight) if is_worth else None

    def _may_get_second(self, entry: Entry, seen: Sighting) -> bool:
        if not (seen.usual and entry.effort > Effort.LIGHT >= seen.given):
            return False
        is_pressed = self._selection.is_crowded and not self._for_itself
        return not is_pressed or entry.named or _is_worth_more(seen)

    def _claimed_from(self, entry: Entry, seen: Sighting, sight: Sight, rival: Entry) -> Set[Aim]:
        """What the rival ran, if it searches that closely itself, or would do so better."""
        if rival is entry or not ((theirs := sight.seen(rival)) and theirs.usual):
            return set()
        is_better = self._selection.is_crowded and self._may_get_second(rival, theirs)
        is_better = is_better and _merit(rival, theirs) > _merit(entry, seen)
        has_claim = theirs.given > Effort.LIGHT or is_better or sight.chosen(rival)
        return theirs.ran if has_claim else set()

    def _has_room(self, sight: Sight) -> bool:
        at_once = self.kernels if self._most_at_first is Effort.FULL else []
        full = sum(s.given is Effort.FULL for s in map(sight.seen, at_once) if s and s.usual)

        def took_room(entry: Entry) -> object:
            return (look := sight.chosen(entry)) and look.takes_room

        return not at_least(FEW - full, took_room, sight.ledger.steps)

    def reference(self, entry: Entry, sight: Sight) -> Look | None:
        """They change too, and can be wrong."""
        if not (entry.public and (seen := sight.seen(entry)) and seen.usual):
            return None
        index, kernel = entry.latest
        found = bundled_reference(self._selection.codes[index], kernel)
        if not found or self._selection.obstacle(index, found):
            return None
        reference = self._selection.entry(index, Candidate(found, 0, True))
        if reference in self._references or reference in self.glances or sight.seen(reference):
            return None
        self._references.add(reference)
        return Look(reference, Effort.LIGHT)

    def glance(self, entry: Entry, sight: Sight) -> Look:
        return self._look(entry, Effort.GLANCE, sight)

    def _lacks_lines(self, target: ChangedFunction, sight: Sight) -> bool:
        """Across a history, each further way to a line would cost a run in every release."""
        aims = self.in_scope.intersection(target.aims)
        return self._is_pair and sight.any_unclaimed(aims, sight.checked_by)

    def _first_look(
        self, entry: Entry, worth: Effort, sight: Sight, wrapper: Run | None = None
    ) -> Look:
        look = self._look(entry, min(worth, Effort.LIGHT), sight, wrapper=wrapper)
        entry.effort = worth  # Only now that nothing is left to wait for.
        return look

    def _look(
        self,
        entry: Entry,
        effort: Effort,
        sight: Sight,
        own: Set[Aim] = frozenset(),
        wrapper: Run | None = None,
        takes_room: bool = False,
    ) -> Look:
        """`own` is what it ran before."""
        sought: Set[Aim] | None = None
        if self._selection.is_crowded and not entry.named:
            # A shared helper lies beneath dozens, and each would search for the same line of it.
            # But the option that leads there may be the one to stress, so a closer look seeks all.
            sought = sight.ledger.aims_beneath(entry) if effort > Effort.LIGHT else set()
            if Effort.GLANCE < effort <= Effort.LIGHT:
                led_to = {aim for target in sight.ledger.targets[entry] for aim in target.aims}
                sought = sight.unclaimed(led_to & self.in_scope - own, sight.checked_by)
                sought |= led_to & own
        return Look(entry, effort, sought, wrapper, takes_room)


def _merit(entry: Entry, seen: Sighting) -> tuple[bool, int, str]:
    """A definition is the best judge, and after that the fewer lines run, the plainer the case."""
    return seen.is_operation, -seen.lines, entry.name


def _is_worth_more(seen: Sighting) -> bool:
    """In a crowd: not once it has its verdict, nor a long, unknown kernel that has not moved."""
    if seen.has_news:
        return seen.is_undecided and seen.spent > Effort.BRIEF
    return seen.spent > Effort.BRIEF or seen.drifts or seen.is_operation
