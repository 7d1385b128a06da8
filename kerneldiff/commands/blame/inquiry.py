"""The experiments for one divergence, and what follows from them.

The search looks for the fewest edits that make the worse release as good as the better one. A
half-made change can give wrong numbers by accident, but hardly ever right ones.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kerneldiff.commands.blame.edit_sets import EditSet, Suspect
from kerneldiff.commands.blame.edits.edit import NEW, OLD
from kerneldiff.commands.blame.edits.patches import as_patch
from kerneldiff.commands.blame.experiments import Exhausted, Experiments
from kerneldiff.commands.blame.proof import MOST_WEIGHED_ALONE, Proof, unproven
from kerneldiff.commands.blame.rating import Rating
from kerneldiff.commands.blame.search import Search
from kerneldiff.engine import Witnessed as Witnessed
from kerneldiff.model import Cause, Divergence, Finding

_MOST_PRECEDENTS = 3
_MOST_GUESSES = 2


@dataclass
class Precedents:
    """What other divergences were traced to, the latest first, by the side that was worse."""

    cures: dict[int, list[list[Suspect]]] = field(default_factory=lambda: {OLD: [], NEW: []})
    companions: dict[int, list[list[Suspect]]] = field(default_factory=lambda: {OLD: [], NEW: []})


class Inquiry:
    def __init__(
        self, finding: Witnessed, experiments: Experiments, precedents: Precedents
    ) -> None:
        self._divergence, self._trials, self._precedents = (
            finding.divergence,
            experiments,
            precedents,
        )
        self._executed = {place for run in experiments.runs for place in run.outcome.executed}

    def conclude(self, edit_sets: Sequence[EditSet]) -> Divergence:
        """Tries each set of edits until one explains it."""
        found, trials = self._divergence, self._trials
        try:
            for edits in edit_sets:
                if proof := self._prove(edits):
                    return proof.recorded_in(found)
            if trials.rate(edit_sets[-1], trials.bad, edit_sets[-1].suspects) is Rating.UNRESOLVED:
                raise Exhausted("the mixtures of the two releases that would tell do not run")
        except Exhausted as reason:
            narrowest = trials.narrowest_cure() or edit_sets[0].suspects
            return unproven(found, self._by_suspicion(narrowest), str(reason))
        why = "no edit explains it: the dependencies differ, or the result varies between runs"
        return replace(found, causes=(), notes=(*found.notes, why))

    def _prove(self, edits: EditSet) -> Proof | None:
        trials, order = self._trials, self._by_suspicion(edits.suspects)
        cures = partial(self._test, edits, trials.bad, [], {Rating.GOOD})
        known = self._precedents.cures[trials.bad]
        cure = self._search(edits, trials.bad, order, cures, known)
        if cure is None:
            return None
        _remember(known, cure)
        proof = Proof(order, dict.fromkeys(cure, Finding.CAUSE), cure)
        whole = list(edits.closure(trials.bad, cure))
        reverse = trials.rate(edits, trials.good, whole)
        if reverse in (Rating.GOOD, Rating.UNRESOLVED):
            others = self._companions(edits, whole, edits.suspects, {Rating.BETWEEN, Rating.BAD})
            if others is None:
                raise Exhausted("it was not confirmed in the other release")
            if reverse is Rating.GOOD:
                proof.findings |= dict.fromkeys(others, Finding.JOINT)
            proof.involved |= edits.closure(trials.good, others)
        # It is proven by now. The rest refines the account, as far as the budget goes.
        with contextlib.suppress(Exhausted):
            self._apportion(edits, proof)
            if reverse is Rating.BETWEEN:
                self._find_helpers(edits, whole, proof)
            proof.clears_the_rest = True
        for base in (OLD, NEW):
            proof.carry(edits.closure(base, proof.cure))
        if trials.good_failed:
            proof.why_no_patch = "the edit lets it run at all, and the error may lie in older code"
        else:
            proof.patch = as_patch(trials.release(trials.bad), edits.files(trials.bad, proof.cure))
        return proof

    def _companions(
        self, edits: EditSet, cure: list[Suspect], among: Iterable[Suspect], wanted: set[Rating]
    ) -> list[Suspect] | None:
        """What else the better release must give up, to become like the worse one."""
        trials, precedents = self._trials, self._precedents
        taken = edits.closure(trials.good, cure)
        rest = [one for one in self._by_suspicion(among) if one not in taken]
        spoils = partial(self._test, edits, trials.good, cure, wanted)
        known = [*precedents.companions[trials.bad], *precedents.cures[trials.good]]
        if found := self._search(edits, trials.good, rest, spoils, known):
            _remember(precedents.companions[trials.bad], found)
        return found

    def _apportion(self, edits: EditSet, proof: Proof) -> None:
        """Of several edits: which suffice, which move the result, and which only work together."""
        trials, members = self._trials, list(proof.findings)
        if len(members) < 2:
            return
        proof.findings = dict.fromkeys(members, Finding.JOINT)
        if trials.bad == NEW:
            # An edit that merely leads into faulty code is not the fault.
            ran = trials.executed(OLD)
            beyond = [one for one in members if ran and not _runs(one, OLD, ran)]
            if 0 < len(beyond) < len(members) and trials.rate(edits, NEW, beyond) is Rating.GOOD:
                proof.routes = [one for one in members if one not in beyond]
                label = Finding.CAUSE if len(beyond) == 1 else Finding.JOINT
                proof.findings, proof.cure = dict.fromkeys(beyond, label), beyond
                return
        for member in members[:MOST_WEIGHED_ALONE]:
            alone = trials.rate(edits, OLD, [member])
            if alone is Rating.BETWEEN:
                proof.findings[member] = Finding.PARTIAL
            elif alone is (Rating.GOOD if trials.good == NEW else Rating.BAD):
                proof.findings[member] = Finding.CAUSE

    def _find_helpers(self, edits: EditSet, cure: list[Suspect], proof: Proof) -> None:
        """The cure accounts for the verdict, but not for the whole of the distance."""
        bad = self._trials.bad
        ran = self._trials.executed(bad)
        among = [one for one in edits.suspects if not ran or _runs(one, bad, ran)]
        helpers = self._companions(edits, cure, among, {Rating.BAD}) or []
        ran = self._trials.executed(NEW) if helpers else frozenset()
        for helper in helpers:
            is_dead = ran and not _runs(helper, NEW, ran)
            (proof.dead if is_dead else proof.helpers).append(helper)

    def _test(
        self,
        edits: EditSet,
        base: int,
        given: list[Suspect],
        wanted: set[Rating],
        chosen: list[Suspect],
    ) -> bool | None:
        rating = self._trials.rate(edits, base, [*given, *chosen])
        return None if rating is Rating.UNRESOLVED else rating in wanted

    def _search(
        self,
        edits: EditSet,
        base: int,
        order: list[Suspect],
        test: Callable[[list[Suspect]], bool | None],
        known: list[list[Suspect]],
    ) -> list[Suspect] | None:
        guesses = [one for one in known if set(one) <= set(order)][:_MOST_PRECEDENTS]
        guesses += [[one] for one in order[:_MOST_GUESSES] if one.sensitive]
        ran = [one for one in order if self._ran(one)]
        guesses += [ran] * (0 < len(ran) < len(order) / 2)
        search = Search(order, test, lambda one: one.group, partial(edits.closure, base))
        return search.narrow(guesses)

    def _by_suspicion(self, suspects: Iterable[Suspect]) -> list[Suspect]:
        named = [_place(cause) for cause in self._divergence.causes]

        def doubt(suspect: Suspect) -> tuple[int, bool, float, tuple[str, int]]:
            place = _place(suspect.cause)
            return [*named, place].index(place), not self._ran(suspect), -suspect.rank, place

        return sorted(suspects, key=doubt)

    def _ran(self, suspect: Suspect) -> bool:
        return any(_runs(suspect, side, self._executed) for side in (OLD, NEW))


def _place(cause: Cause) -> tuple[str, int]:
    return cause.path, cause.line


def _runs(suspect: Suspect, side: int, executed: Iterable[tuple[str, str]]) -> bool:
    """What is not in a function runs on import."""
    path, name = suspect.functions[side] if suspect.functions else ("", "")
    return not name or (path, name) in executed


def _remember(known: list[list[Suspect]], found: list[Suspect]) -> None:
    known[:] = [found, *(one for one in known if one != found)]
