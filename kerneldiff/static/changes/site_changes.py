"""Say what became of each site of a function."""

from collections import ChainMap, Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from kerneldiff.model import Action, Family
from kerneldiff.static.changes.site_pairs import SitePairs, direction
from kerneldiff.static.expressions.predicates import dtype_of
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.matching.alignment import Alignment, Keys, terms_of
from kerneldiff.static.rules.hits import Hit, describe_site, shorten, show, stress
from kerneldiff.static.rules.patterns import FUNCTION, Occurrence

_EFFECT_OF_PAIR = {
    Action.NARROWED: "narrowed",
    Action.WIDENED: "widened",
    Action.ADDED: "set",
    Action.REMOVED: "unset",
}
_UNSURE = 0.75  # The weight of a site that may only have moved, or of a dtype that may be the same.


class SiteChanges:
    """Also notes what its findings explain, so that no edit is reported twice."""

    def __init__(self, alignment: Alignment, old: list[Occurrence], new: list[Occurrence]) -> None:
        self.alignment = alignment
        self.keys = alignment.keys
        self.replaced: dict[Term, Term | None] = {}  # None strikes a term out.
        self.explained: set[Statement] = set()
        self.rewritten: set[Statement] = set()  # These explain the edits next to them too.
        self.retuned: set[Statement] = set()  # These have a finding about a setting.
        self._rewrites: set[object] = set()
        self._anchors = {site.anchor for site in (*old, *new)}
        self._matched = SitePairs(alignment, old, new)
        self.pairs, self.lone = self._matched.pairs, self._matched.lone

    def cancel(self, elsewhere: list[Occurrence], *, new: bool, explain: bool) -> list[Occurrence]:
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
                if explain:
                    self.explained.add(twin.statement)
            remaining += [] if twins else [other]
        return remaining

    def findings(self) -> Iterator[Hit]:
        # A site that is new inside another's setting is no edit to that setting.
        remaining: list[Occurrence] = []
        yield from self._lone_findings(self.lone[::-1], remaining)
        reported = dict(self.replaced)
        for old, new in self.pairs:
            if finding := self._changed(old, new, self._matched.differing(old, new, reported)):
                yield finding
        yield from self._lone_findings(remaining, [])

    def _lone_findings(self, sites: list[Occurrence], remaining: list[Occurrence]) -> Iterator[Hit]:
        """Inner sites come first: they may be all that is new in the outer."""
        for site in sites:
            is_new = self.alignment.is_new(site.statement)
            finding = lone_finding(site, Action.ADDED if is_new else Action.REMOVED)
            if not finding or not self._is_an_edit(site, is_new):
                remaining.append(site)
                continue
            self._explain(site)
            self.replaced[site.anchor] = site.subject
            if site.statement not in self.alignment.partner and not site.statement.target:
                self.explained.add(site.statement)
            if site.statement in self.alignment.unchanged:
                self.explained.add(site.whole.statement)
                finding = replace(finding, line=site.whole.line)
            if site.rule.rewrites:  # The sites of one rewrite are one edit.
                if (gap := (self.alignment.gaps[site.statement], site.rule)) in self._rewrites:
                    continue
                self._rewrites.add(gap)
            unsure = self.alignment.in_rewrite(site.statement) and not site.rule.new_code
            yield replace(finding, weight=_UNSURE) if unsure else finding

    @cached_property
    def unexplained(self) -> Keys:
        """Blind to what the findings explain, so ask for it after those."""
        return Keys(self.alignment.local, self.replaced) if self.replaced else self.keys

    @cached_property
    def _present(self) -> tuple[Counter[int], Counter[int]]:
        old, new = self.alignment.old, self.alignment.new
        before, after = (Counter(map(self.keys.of, terms_of(side))) for side in (old, new))
        return before, after

    def _is_an_edit(self, site: Occurrence, is_new: bool) -> bool:
        """Not a copy of what the other release has, nor just a part of wholly new code."""
        statement, other_side = site.statement, self._present[not is_new]
        if statement in self.alignment.unchanged:
            return self._is_bypassed(site)
        if site.rule.family is Family.SYNCHRONISATION and site.subject is None:
            return True  # One barrier is like another, and each counts.
        key = self.keys.of(site.anchor)
        if partner := self.alignment.partner.get(statement):
            other_side = Counter(map(self.keys.of, partner.term.ancestry(1)))
            if any(self.keys.of(term) == key for term in partner.term.walk()):
                return False
            if self._is_restated(site, partner):
                return False
        elif key in other_side:
            return False
        if site.rule.new_code:
            return True
        subject = site.subject
        if subject is None:
            given = [setting for setting in site.settings.values() if not setting.is_none]
            return bool(given) and (partner is not None or _is_switch(site))
        if not self._stands_bare(site, is_new):
            return False
        if partner or subject.op != "local" or statement.target == subject.label:
            bare = Keys(self.alignment.local, self.replaced)
            return any(
                keys.of(subject) in other_side for keys in (bare, self.keys, self._matched.written)
            )
        return statement in self.alignment.feeding

    def _is_restated(self, site: Occurrence, partner: Statement) -> bool:
        """The other release has the same call, with a setting worked out from this one's."""
        settings = {self.keys.of(s) for s in site.settings.values() if s.op in ("local", "global")}
        own = {self.keys.of(term) for term in site.statement.term.walk()}
        calls = (t for t in partner.term.walk() if t.is_call and t.op == site.anchor.op)
        return any(
            self.keys.of(part) in settings
            for call in calls
            if self.keys.of(call) not in own and call not in self._anchors
            for argument in call.args
            for part in argument.walk()
        )

    def _is_bypassed(self, site: Occurrence) -> bool:
        """The site is in both releases, but in the other `exp` takes its subject instead."""
        partner = self.alignment.partner.get(site.whole.statement)
        if not partner or not site.subject or site.whole.statement in self.alignment.unchanged:
            return False
        calls = (term for term in partner.term.walk() if term.op == site.whole.op and term.args)
        return any(self.keys.of(call.args[0]) == self.keys.of(site.subject) for call in calls)

    def _stands_bare(self, site: Occurrence, is_new: bool) -> bool:
        """Whether the other release has what surrounds the site, such as `exp`, without it."""
        whole = site.whole
        if whole is site.anchor or not whole.is_call:
            return True
        if partner := self.alignment.partner.get(whole.statement):
            return any(term.op == whole.op for term in partner.term.ancestry(1))
        key = Keys(self.alignment.local, ChainMap({site.anchor: site.subject}, self.replaced)).of(
            whole
        )
        return self._present[not is_new][key] > self._present[is_new][key]

    def _explain(self, site: Occurrence) -> None:
        if site.rule.rewrites:
            self.rewritten.add(site.statement)
        for setting in site.settings.values():
            source = setting.resolved.statement
            if source is not site.statement and source not in self.alignment.partner:
                self.explained.add(source)

    def _changed(self, old: Occurrence, new: Occurrence, differing: list[str]) -> Hit | None:
        moved = bool(old.form.place and new.form.place and old.form.place != new.form.place)
        if not differing and not moved:
            return None
        action = direction(old, new, differing) if differing else Action.CHANGED
        effects = new.form.effects
        template = moved and effects.get("moved")
        template = template or effects.get(_EFFECT_OF_PAIR.get(action, "")) or ""
        if not template and not (differing and (template := effects.get(Action.CHANGED, ""))):
            return None
        before, after = old.anchor, new.anchor
        self.retuned.add(new.statement)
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
            if (
                self._matched.written.of(values[0]) == self._matched.written.of(values[1])
                or texts[0] == texts[1]
            ):
                texts = before.statement.text, after.statement.text
            else:
                after = new.anchor
        value = values[1].resolved if values[1] and after is not new.anchor else values[1]
        return Hit(
            rule=new.rule,
            action=action,
            path=after.statement.path,
            line=after.line,
            before=shorten(texts[0]),
            after=shorten(texts[1]),
            effect=describe_site(template, old, new, differing),
            stress=stress(old, new),
            weight=_UNSURE if new.rule.order and action is Action.CHANGED else 1.0,
            origin=(show(value), value.text) if value else None,
        )


def lone_finding(site: Occurrence, action: Action) -> Hit | None:
    if not (template := site.form.effects.get(action)):
        return None
    old, new = (site, None) if action is Action.REMOVED else (None, site)
    text = shorten(_text(site.anchor))
    return Hit(
        rule=site.rule,
        action=action,
        path=site.statement.path,
        line=site.anchor.line,
        before=text if old else None,
        after=text if new else None,
        effect=describe_site(template, old, new, []),
        stress=stress(site),
    )


def _is_switch(site: Occurrence) -> bool:
    """A statement that does nothing but set a library's option to a fixed value."""
    term = site.statement.term
    alone = site.anchor is (term.args[1] if term.op == "=" else term)
    fixed = all(setting.op in ("literal", "global") for setting in site.settings.values())
    return alone and fixed and site.statement.kind in ("store", "effect")


def _text(anchor: Term) -> str:
    whole = anchor is anchor.statement.term or anchor.node is None
    return anchor.statement.text if whole else anchor.text


def _literals(site: Occurrence) -> list[str]:
    known = (s for s in site.settings.values() if s.number is not None or dtype_of(s))
    return [show(setting) for setting in known]
