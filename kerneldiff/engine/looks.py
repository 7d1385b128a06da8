"""Which entry points deserve a look next, and how close a one, given the results so far."""

from kerneldiff.discovery import Candidate, bundled_reference
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.search.plan import Effort
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.entries import ChangedFunction, Entry
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.engine.survey import Survey
from kerneldiff.model import Verdict

_AT_ONCE = 2  # So few entry points need no first look.
_FEW = 8  # So many get all their cases.
_MOST_WAYS_TO_A_LINE = 3  # Entry points that run its function, and yet not the line.


class Looks:
    def __init__(self, survey: Survey, has_job: bool) -> None:
        self._survey, self._selection, self._has_job = survey, survey.selection, has_job
        self.order: dict[Entry, Effort] = {}  # With the effort that each was last given.
        self._unchecked: list[Aim] = []
        self._in_scope = 0
        self._ran: dict[Entry, set[Aim]] = {}

    @property
    def are_many(self) -> bool:
        return len(self._selection.first) > _FEW

    @property
    def share_done(self) -> float | None:
        """Of the changed statements, if there are several."""
        return 1 - len(self._unchecked) / self._in_scope if self._in_scope > 1 else None

    def begin(self) -> None:
        """Once the scope is known."""
        self._unchecked = list(filter(self._selection.is_in_scope, self._selection.aims))
        self._in_scope = len(self._unchecked)

    def add(self, entry: Entry, result: EntryResult) -> None:
        self._survey.entries[entry] = result
        self._survey.left_out.pop(entry, None)
        covered = result.trace | result.same
        held = covered.among(self._selection.aims)
        self._ran[entry] = {aim for aim in held if aim.is_in(result.trace)}
        self._unchecked = [aim for aim in self._unchecked if aim not in held]

    def settled(self) -> set[Aim]:
        return set(self._selection.aims).difference(self._unchecked)

    def ran_by(self, entry: Entry) -> set[Aim]:
        return self._ran.get(entry, set())

    def kernels(self) -> dict[Entry, Effort]:
        last = self.glances()
        return {e: e.effort for e in self._selection.first if not (e.wrapped or e in last)}

    def most_at_first(self) -> Effort:
        at_once = _AT_ONCE if len(self._selection.codes) == 2 else _FEW
        return Effort.FULL if len(self.kernels()) <= at_once else Effort.LIGHT

    def wrappers(self) -> dict[Entry, Effort]:
        last = self.glances()
        own = (entry for entry in self._selection.first if entry.wrapped and entry not in last)
        return {entry: self._for_wrapper(entry) for entry in own}

    def _for_wrapper(self, entry: Entry) -> Effort:
        done = self._survey.entries
        if not any(done[one].operation for one in entry.wrapped if one in done):
            return entry.effort
        edited = any(one.definition.path == entry.place[0] for one in self._selection.targets)
        return Effort.LIGHT if edited else Effort.GLANCE

    def fallbacks(self) -> dict[Entry, Effort]:
        """For each changed function with lines that nothing has run, the next way to reach it."""
        survey, selection = self._survey, self._selection
        chosen: dict[Entry, Effort] = {}
        for target in selection.changed:
            tried = [survey.entries[entry] for entry in target.routes if entry in survey.entries]
            ours = (entry for entry in target.routes if not is_peripheral(entry.place[0]))
            untried = [entry for entry in ours if entry not in survey.entries]
            waiting = any(entry in chosen or entry in survey.left_out for entry in untried)
            if waiting or not untried or is_peripheral(target.definition.path):
                continue
            runs = [result for result in survey.results if target.ran(result.executed)]
            # Where nothing could say who is right, a caller that is a known operation can.
            undecided = any(s.undecided for s in runs) and not any(s.operation for s in runs)
            lacking = self._lacks_lines(target) and len(runs) < _MOST_WAYS_TO_A_LINE
            if not (lacking or undecided or (target.computes and not runs)):
                continue
            confirmed = any(result.operation for result in tried)
            if (undecided or confirmed) and not lacking:
                untried = list(filter(selection.names_operation, untried))
            for entry in untried[:1]:
                chosen[entry] = entry.effort
                if entry.place[1].startswith("_") or not selection.names_operation(entry):
                    chosen[entry] = Effort.LIGHT if confirmed else min(entry.effort, Effort.FRUGAL)
                judged = any(one.usual for one in tried) and len(self._unchecked) < self._in_scope
                if entry.is_part and judged and not undecided:
                    chosen[entry] = Effort.BRIEF  # What users call has been judged.
        return chosen

    def wanting(self) -> dict[Entry, EntryResult]:
        """Those for which a guessed call was not enough."""
        done = self._survey.entries
        lacking = {e for t in self._selection.changed if self._lacks_lines(t) for e in t.routes}
        asked = [e for e in self._selection.first if e.named or not self._selection.aims]
        failed = {e for e in asked if e in done and not done[e].usual}
        return {e: done[e] for e in self.order if e in done and e in lacking | failed}

    def _lacks_lines(self, target: ChangedFunction) -> bool:
        """Across a history, each further way to a line would cost a run in every release."""
        is_pair = len(self._selection.codes) == 2
        return is_pair and not set(target.aims).isdisjoint(self._unchecked)

    def seconds(self) -> dict[Entry, Effort]:
        """For the first to run a suspect or latent edit, and for any whose results moved."""
        selection, done = self._selection, self._survey.entries
        ran = {e: self._ran[e] for e in self.order if e in done and done[e].usual}
        searched = {aim for entry in ran if self.order[entry] > Effort.LIGHT for aim in ran[entry]}
        room = _FEW - sum(self.order[entry] is Effort.FULL for entry in ran)
        # Only a pair's question is answered once its changed lines have been searched.
        for_itself = len(selection.codes) != 2 or not selection.aims or self._has_job
        chosen: dict[Entry, Effort] = {}
        waiting = [e for e in ran if e.effort > Effort.LIGHT >= self.order[e]]
        if selection.is_crowded and not for_itself:
            waiting = [entry for entry in waiting if entry.named or _is_worth_more(done[entry])]
        # A definition is the best judge, and after that the fewer lines run, the plainer the case.
        ranked = sorted(waiting, key=lambda e: (bool(done[e].operation), -len(done[e].trace.lines)))
        best = {aim: entry for entry in ranked for aim in ran[entry]}
        for entry in waiting:
            result = done[entry]
            fresh = {aim for aim in ran[entry] - searched if not aim.is_in(result.same)}
            if selection.is_crowded:
                fresh = {aim for aim in fresh if best[aim] is entry}
            news = _has_news(result)
            drifts = any(result.groups.drift.values()) and (fresh or result.operation) and not news
            if room > 0 and ((fresh and not news) or for_itself or entry.named):
                chosen[entry], room = entry.effort, room - 1
            elif (
                (news and (fresh or result.undecided))
                or drifts
                or selection.any_latent(fresh)
                or (for_itself and result.findings)
            ):
                chosen[entry] = min(entry.effort, Effort.FRUGAL)
            searched |= ran[entry] if entry in chosen else set()
        return chosen

    def references(self) -> dict[Entry, Effort]:
        """They change too, and can be wrong."""
        selection, done, found = self._selection, self._survey.entries, {}
        for entry in (entry for entry in self.order if entry in done):
            index, kernel = entry.latest
            ran = entry.public and done[entry].usual
            reference = ran and bundled_reference(selection.codes[index], kernel)
            if reference and not selection.obstacle(index, reference):
                found[selection.entry(index, Candidate(reference, 0, True))] = Effort.LIGHT
        return {entry: effort for entry, effort in found.items() if entry not in self.order}

    def glances(self) -> dict[Entry, Effort]:
        others = (e for e in self._selection.first if is_peripheral(e.place[0]) and not e.named)
        return dict.fromkeys(others, Effort.GLANCE)


def _has_news(result: EntryResult) -> bool:
    return any(one.divergence.verdict is not Verdict.PRESENT for one in result.findings)


def _is_worth_more(result: EntryResult) -> bool:
    """In a crowd: not once it has its verdict, nor a long, unknown kernel that has not moved."""
    if _has_news(result):
        return bool(result.undecided) and result.effort > Effort.BRIEF
    moved = any(result.groups.drift.values())
    return result.effort > Effort.BRIEF or moved or bool(result.operation)
