"""Pair the sites of two versions of a function, and say what became of each."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from kerneldiff.model import Action
from kerneldiff.static import vocabulary
from kerneldiff.static.alignment import Alignment, Keys, likeness, terms_of
from kerneldiff.static.findings import Finding, describe_site, shorten, show, stress
from kerneldiff.static.patterns import FUNCTION, Site
from kerneldiff.static.terms import Statement, Term
from kerneldiff.static.traits import dtype_of

_INPUT_BITS = 24  # An input's dtype is float32 at best, and bfloat16 at worst.


class SiteChanges:
    """Also notes what its findings explain, so that no edit is reported twice."""

    def __init__(self, alignment: Alignment, old: list[Site], new: list[Site]) -> None:
        self.alignment = alignment
        self.keys = Keys(alignment.local)
        self.replaced: dict[Term, Term | None] = {}  # None strikes a term out.
        self.explained: set[Statement] = set()
        self.rewritten: set[Statement] = set()  # These explain the edits next to them too.
        self.pairs: list[tuple[Site, Site]] = []
        self.lone: list[Site] = []
        groups: dict[str, tuple[list[Site], list[Site]]] = defaultdict(lambda: ([], []))
        for side, sites in enumerate((old, new)):
            for site in sites:
                groups[site.rule.name][side].append(site)
        for before, after in groups.values():
            self._pair(before, after)

    def _setting(self, term: Term | None) -> Hashable:
        if term is None or term.is_none:
            return None
        if term.number is not None:
            return repr(term.number)
        return dtype_of(term) or self.keys.of(term.resolved)

    def _differing(self, old: Site, new: Site) -> list[str]:
        def differs(before: Term | None, after: Term | None) -> bool:
            if self._setting(before) == self._setting(after):
                return False
            # A name that both releases use may be assigned in more ways in one of them.
            if before and after and (before.value is None) != (after.value is None):
                return self.keys.of(before) != self.keys.of(after)
            return True

        names = dict.fromkeys([*new.settings, *old.settings])
        if old.form is not new.form and len(old.settings) == len(new.settings) == 1:
            one, other = (next(iter(site.settings.values())) for site in (old, new))
            if "low" not in names and "high" not in names and not differs(one, other):
                return []
        return [name for name in names if differs(old.settings.get(name), new.settings.get(name))]

    def _pair(self, old: list[Site], new: list[Site]) -> None:
        partner = self.alignment.partner
        # Sites in unchanged statements correspond by position.
        position = {
            term: (partner[s] if self.alignment.is_new(s) else s, index)
            for s in {site.statement for site in (*old, *new)} & self.alignment.unchanged
            for index, term in enumerate(s.term.walk())
        }
        waiting = {position[s.anchor]: s for s in old if s.anchor in position}
        pairs = [(waiting[at], s) for s in new if (at := position.get(s.anchor)) in waiting]
        pairs = [(a, b) for a, b in pairs if self.keys_as_written(a) == self.keys_as_written(b)]
        taken = {site for pair in pairs for site in pair}
        old, new = ([s for s in side if s not in taken] for side in (old, new))
        words = {s: self.alignment.words(s.subject or s.anchor) for s in (*old, *new)}
        scored = []
        for first in old:
            for second in new:
                together = partner.get(first.statement) is second.statement
                same = not self._differing(first, second)
                score = likeness(words[first], words[second]) + 0.45 * together + 0.3 * same
                if first.name != second.name and not (together and first.statement.target):
                    continue
                if score >= (0.7 if together or same else 0.9):
                    scored.append((score + 0.1 * (first.form is second.form), first, second))
        for _, first, second in sorted(scored, key=lambda entry: -entry[0]):
            if first not in taken and second not in taken:
                taken |= {first, second}
                pairs.append((first, second))
        self.pairs += pairs
        self.lone += [site for site in (*old, *new) if site not in taken]

    def keys_as_written(self, site: Site) -> int:
        return self._written.of(site.anchor)

    @cached_property
    def _written(self) -> Keys:
        return Keys(lambda term: self.alignment.name(term.label, term.statement))

    def cancel(self, elsewhere: list[Site], *, new: bool) -> list[Site]:
        """Forget lone sites that only moved to or from a helper. Returns the helper's others."""
        remaining = []
        for other in elsewhere:
            twins = [
                site
                for site in self.lone
                if site.rule is other.rule
                and self.alignment.is_new(site.statement) != new
                and _literals(other) in ([], _literals(site))
            ]
            for twin in twins:
                self.lone.remove(twin)
                self.explained.add(twin.statement)
            remaining += [] if twins else [other]
        return remaining

    def findings(self) -> Iterator[Finding]:
        for old, new in self.pairs:
            if finding := self._changed(old, new):
                yield finding
        for site in reversed(
            self.lone
        ):  # Inner ones first: they may be all that is new in the outer.
            is_new = self.alignment.is_new(site.statement)
            finding = lone_finding(site, Action.ADDED if is_new else Action.REMOVED)
            if finding and self._is_an_edit(site, is_new):
                self._explain(site)
                self.replaced[site.anchor] = site.subject
                if site.statement not in self.alignment.partner and not site.statement.target:
                    self.explained.add(site.statement)
                yield finding

    @cached_property
    def _present(self) -> tuple[set[int], set[int]]:
        old, new = self.alignment.old, self.alignment.new
        before, after = ({self.keys.of(term) for term in terms_of(side)} for side in (old, new))
        return before, after

    def _is_an_edit(self, site: Site, is_new: bool) -> bool:
        """Not a copy of what the other release has, nor just a part of wholly new code."""
        statement, other_side = site.statement, self._present[not is_new]
        if statement in self.alignment.unchanged:
            return False
        key = self.keys.of(site.anchor)
        if partner := self.alignment.partner.get(statement):
            other_side = {self.keys.of(term) for term in partner.term.ancestry(1)}
            if any(self.keys.of(term) == key for term in partner.term.walk()):
                return False
        elif key in other_side:
            return False
        if site.rule.new_code:
            return True
        subject = site.subject
        if subject is None:
            return partner is not None and not all(s.is_none for s in site.settings.values())
        if partner or subject.op != "local" or statement.target == subject.label:
            bare = Keys(self.alignment.local, self.replaced)
            return any(keys.of(subject) in other_side for keys in (bare, self.keys, self._written))
        return self._feeds_an_edit(statement)

    def _feeds_an_edit(self, statement: Statement) -> bool:
        side = self.alignment.new if self.alignment.is_new(statement) else self.alignment.old
        paired = (s for s in side if s in self.alignment.partner)
        return any(statement in term.definitions for term in terms_of(paired))

    def _explain(self, site: Site) -> None:
        if site.rule.rewrites:
            self.rewritten.add(site.statement)
        for setting in site.settings.values():
            source = setting.resolved.statement
            if source is not site.statement and source not in self.alignment.partner:
                self.explained.add(source)

    def _changed(self, old: Site, new: Site) -> Finding | None:
        differing = self._differing(old, new)
        moved = bool(old.form.place and new.form.place and old.form.place != new.form.place)
        if not differing and not moved:
            return None
        action = _direction(old, new, differing) if differing else Action.CHANGED
        effects = new.form.effects
        template = moved and effects.get("moved")
        template = template or effects.get(action if action in _ORDERED else "") or ""
        if not template and not (differing and (template := effects.get(Action.CHANGED, ""))):
            return None
        before, after = old.anchor, new.anchor
        for site in (old, new):
            self._explain(site)
            if moved or old.form is not new.form or FUNCTION in differing:
                self.rewritten.add(site.statement)
            for setting in filter(None, map(site.settings.get, differing)):
                self.replaced[setting] = None
                if setting.resolved.statement is not site.statement:
                    self.explained.add(setting.resolved.statement)
        texts = _text(before), _text(after)
        # Where the value that changed is written elsewhere, that is where the edit is.
        values = [site.settings.get(differing[0]) if differing else None for site in (old, new)]
        if values[0] and values[1] and values[1].resolved.statement is not new.statement:
            before, after = values[0].resolved, values[1].resolved
            if self._written.of(values[0]) == self._written.of(values[1]) or texts[0] == texts[1]:
                texts = before.statement.text, after.statement.text
            else:
                after = new.anchor
        value = values[1].resolved if values[1] and after is not new.anchor else values[1]
        return Finding(
            rule=new.rule,
            action=action,
            path=after.statement.path,
            line=after.line,
            before=shorten(texts[0]),
            after=shorten(texts[1]),
            effect=describe_site(template, old, new, differing),
            stress=stress(old, new),
            origin=(show(value), value.text) if value else None,
        )


_ORDERED = (Action.NARROWED, Action.WIDENED)


def lone_finding(site: Site, action: Action) -> Finding | None:
    if not (template := site.form.effects.get(action)):
        return None
    old, new = (site, None) if action is Action.REMOVED else (None, site)
    text = shorten(_text(site.anchor))
    return Finding(
        rule=site.rule,
        action=action,
        path=site.statement.path,
        line=site.anchor.line,
        before=text if old else None,
        after=text if new else None,
        effect=describe_site(template, old, new, []),
        stress=stress(site),
    )


def _text(anchor: Term) -> str:
    whole = anchor is anchor.statement.term or anchor.node is None
    return anchor.statement.text if whole else anchor.text


def _literals(site: Site) -> list[str]:
    known = (s for s in site.settings.values() if s.number is not None or dtype_of(s))
    return [show(setting) for setting in known]


def _direction(old: Site, new: Site, differing: list[str]) -> Action:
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
    return None if term.is_none else vocabulary.dtype_bits(dtype) if dtype else _INPUT_BITS
