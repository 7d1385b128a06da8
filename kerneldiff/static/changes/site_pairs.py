"""Which site of a function became which, and in what settings the two differ."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from kerneldiff.model import Action
from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.predicates import dtype_of, is_integer_dtype
from kerneldiff.static.expressions.terms import Term
from kerneldiff.static.matching.aligning import alike_pairs, overlap
from kerneldiff.static.matching.alignment import Alignment, Keys
from kerneldiff.static.rules.hits import show
from kerneldiff.static.rules.patterns import Occurrence

_NEGATIONS = {"!=": "==", "<=": "<", "IsNot": "Is", "NotIn": "In"}
_INPUT_BITS = 24  # An input's dtype is float32 at best, and bfloat16 at worst.


class SitePairs:
    def __init__(self, alignment: Alignment, old: list[Occurrence], new: list[Occurrence]) -> None:
        self.alignment = alignment
        self.written, self._keys = alignment.written, alignment.keys
        self.pairs: list[tuple[Occurrence, Occurrence]] = []
        self.lone: list[Occurrence] = []
        groups: dict[str, tuple[list[Occurrence], list[Occurrence]]] = defaultdict(lambda: ([], []))
        for side, sites in enumerate((old, new)):
            for site in sites:
                groups[site.rule.name][side].append(site)
        for before, after in groups.values():
            self._pair(before, after)
        self._forget_respelled_guards()

    def _forget_respelled_guards(self) -> None:
        """`assert a == b` and `if a != b: raise` are one guard."""
        guards: dict[Hashable, list[Occurrence]] = defaultdict(list)
        for site in self.lone:
            if site.anchor.op in ("assertion", "refusal"):
                accepts = self._truth(site.anchor.args[0], site.anchor.op == "assertion")
                guards[accepts].append(site)
        for sites in guards.values():
            if len({self.alignment.is_new(site.statement) for site in sites}) == 2:
                self.lone = [site for site in self.lone if site not in sites]

    def _truth(self, term: Term, holds: bool) -> Hashable:
        """A key for a condition, or for its negation."""
        term = self._keys.expand(term)
        if term.op == "Not":
            return self._truth(term.args[0], not holds)
        if term.op in ("And", "Or"):
            return (term.op == "And") == holds, *(self._truth(arg, holds) for arg in term.args)
        operands = [self._keys.of(arg) for arg in term.args]
        if term.op in _NEGATIONS:
            op, holds = _NEGATIONS[term.op], not holds
            return op, holds, *(operands[::-1] if op == "<" else operands)
        return (
            (term.op, holds, *operands)
            if term.op in _NEGATIONS.values()
            else (self._keys.of(term), holds)
        )

    def differing(
        self, old: Occurrence, new: Occurrence, reported: dict[Term, Term | None]
    ) -> list[str]:
        """The settings that differ, when each site in `reported` is replaced by its subject."""
        keys = Keys(self.alignment.local, reported) if reported else self._keys

        def held(term: Term) -> Term:
            subject = reported.get(term.resolved)
            return held(subject) if subject else term.resolved

        def value(term: Term | None) -> Hashable:
            if term is None or term.is_none:
                return None
            if term.number is not None:
                return repr(term.number)
            return dtype_of(term) or keys.of(held(term))

        def differs(before: Term | None, after: Term | None) -> bool:
            if value(before) == value(after):
                return False
            if not before or not after or None not in (before.number, after.number):
                return True
            # A name that both releases use may be assigned in more ways in one of them.
            if (before.value is None) != (after.value is None):
                return keys.of(before) != keys.of(after)
            # Where only the names in it changed their meaning, the edit is to those.
            return self.written.of(held(before)) != self.written.of(held(after))

        names = dict.fromkeys([*new.settings, *old.settings])
        if old.form is not new.form and len(old.settings) == len(new.settings) == 1:
            one, other = (next(iter(site.settings.values())) for site in (old, new))
            if "low" not in names and "high" not in names and not differs(one, other):
                return []
        return [name for name in names if differs(old.settings.get(name), new.settings.get(name))]

    def _is_other_access(self, site: Occurrence, other: Occurrence) -> bool:
        """Only `site` has a mask, and it tests offsets that the other's address does not use."""
        mask, others = site.settings.get("mask"), other.settings.get("mask")
        if not (mask and others and site.subject and other.subject) or not others.is_none:
            return False
        if self.written.of(site.subject) == self.written.of(other.subject):
            return False
        compared, address = self._names(_compared(mask)), site.subject
        tested = compared & self._names(address.walk()) or compared & self._names(
            address.ancestry()
        )
        return bool(tested) and tested.isdisjoint(self._names(other.subject.ancestry()))

    def _names(self, terms: Iterable[Term]) -> set[str]:
        return {self.alignment.name(t.label, t.statement) for t in terms if t.op == "local"}

    def _pair(self, old: list[Occurrence], new: list[Occurrence]) -> None:
        partner = self.alignment.partner
        # Sites in unchanged statements correspond by position.
        position = {
            term: (partner[s] if self.alignment.is_new(s) else s, index)
            for s in {site.statement for site in (*old, *new)} & self.alignment.unchanged
            for index, term in enumerate(s.term.walk())
        }
        waiting = {position[s.anchor]: s for s in old if s.anchor in position}
        pairs = [(waiting[at], s) for s in new if (at := position.get(s.anchor)) in waiting]
        pairs = [(a, b) for a, b in pairs if self.written.of(a.anchor) == self.written.of(b.anchor)]
        taken = {site for pair in pairs for site in pair}
        old, new = ([s for s in side if s not in taken] for side in (old, new))
        words = {s: self.alignment.words(s.subject or s.anchor) for s in (*old, *new)}

        def likeness(first: Occurrence, second: Occurrence) -> float:
            together = partner.get(first.statement) is second.statement
            if first.name != second.name and not (together and first.statement.target):
                return 0
            if self._is_other_access(first, second) or self._is_other_access(second, first):
                return 0
            score = overlap(words[first], words[second]) + 0.45 * together
            same = score + 0.3 >= 0.7 and not self.differing(first, second, {})
            score += 0.3 * same
            enough = score >= (0.7 if together or same else 0.9)
            return score + 0.1 * (first.form is second.form) if enough else 0

        pairs += alike_pairs(old, new, likeness, 0.7)
        taken = {site for pair in pairs for site in pair}
        self.pairs += pairs
        self.lone += [site for site in (*old, *new) if site not in taken]


def _compared(mask: Term) -> Iterator[Term]:
    """The offsets that a mask tests: `i` of `i < n`, and of `0 <= i`."""
    for term in mask.ancestry():
        if term.op in ("<", "<=") and len(term.args) == 2:
            lesser, greater = term.args
            yield from (lesser if lesser.number is None else greater).walk()


def direction(old: Occurrence, new: Occurrence, differing: list[str]) -> Action:
    before, after = (_level(s.rule.order, s.settings.get(differing[0])) for s in (old, new))
    if before is not None and after is not None and before != after:
        return Action.NARROWED if after < before else Action.WIDENED
    for site, action in ((old, Action.ADDED), (new, Action.REMOVED)):
        if all(setting.is_none for setting in site.settings.values()):
            return action
    return Action.CHANGED


def _level(order: str, term: Term | None) -> float | None:
    if term is None or not order:
        return None
    if order == "number":
        return term.number
    if order == "precision":
        return vocabulary.precision_level(show(term))
    dtype = dtype_of(term)
    if not dtype and is_integer_dtype(term):  # Such as `index_t`, whose width is set elsewhere.
        return None
    return None if term.is_none else vocabulary.dtype_bits(dtype) if dtype else _INPUT_BITS
