"""Steps of a function that changed places."""

from collections.abc import Iterator

from kerneldiff.model import Action
from kerneldiff.static.changes.differences import has_numbers
from kerneldiff.static.changes.site_changes import SiteChanges
from kerneldiff.static.expressions.terms import STEPS, Statement
from kerneldiff.static.rules.hits import Hit, sentence, shorten
from kerneldiff.static.rules.model import Rule


class Reordering:
    def __init__(self, sites: SiteChanges, rule: Rule, is_kernel: bool) -> None:
        self.alignment, self.rule, self.is_kernel = sites.alignment, rule, is_kernel
        self.keys = sites.unexplained
        self.rule_of = {n.statement: n.rule for _, n in sites.pairs if "moved" in n.form.effects}
        self.retuned = sites.retuned
        sides = self.alignment.old, self.alignment.new
        self.order = {statement: i for side in sides for i, statement in enumerate(side)}

    def findings(self) -> Iterator[Hit]:
        reported: set[int] = set()
        for pair in self._swapped():
            moved, other = sorted(pair, key=lambda s: (s not in self.rule_of, self.order[s]))
            lines = {moved.line, other.line}
            if len(lines) == 2 and not lines & reported and self._matters(moved, other):
                reported |= lines
                side = "before" if self.order[moved] < self.order[other] else "after"
                yield self._finding(moved, side, other)
        if self.is_kernel:
            yield from self._moved_between_blocks()

    def _swapped(self) -> Iterator[list[Statement]]:
        """Statements of the new release that swapped although one reads what the other assigns."""
        alignment, partner, order = self.alignment, self.alignment.partner, self.order
        for reader in (s for s in (*alignment.new, *alignment.old) if s in partner):
            sources = {d for term in reader.term.walk() for d in term.definitions if d in partner}
            for source in sorted(sources, key=order.__getitem__):
                twins = partner[source], partner[reader]
                swapped = order[source] < order[reader] and order[twins[0]] > order[twins[1]]
                if swapped and (source.parent is reader.parent or _run_together(*twins)):
                    yield [s if alignment.is_new(s) else partner[s] for s in (source, reader)]

    def _matters(self, *pair: Statement) -> bool:
        if pair[0] in self.rule_of:
            return pair[0] not in self.retuned
        # A statement that was also edited is reported for that.
        partner = self.alignment.partner
        if any(self.keys.value(s) != self.keys.value(partner[s]) for s in pair):
            return False
        return self.is_kernel or any(has_numbers(self.keys, s.term) for s in pair)

    def _moved_between_blocks(self) -> Iterator[Hit]:
        partner, unchanged = self.alignment.partner, self.alignment.unchanged
        for new in self.alignment.new:
            if new in unchanged and new.kind in STEPS and new.accumulates:
                before, after = partner[new].parent, new.parent
                kept = all(header is None or header in unchanged for header in (before, after))
                header = after or before
                if kept and header and (before and partner[before]) is not after:
                    yield self._finding(new, "inside" if after else "outside", header)

    def _finding(self, statement: Statement, side: str, other: Statement) -> Hit:
        rule = self.rule_of.get(statement, self.rule)
        return Hit(
            rule=rule,
            action=Action.CHANGED,
            path=statement.path,
            line=statement.line,
            before=shorten(self.alignment.partner[statement].text),
            after=shorten(statement.text),
            effect=sentence(
                self.rule.effects.get(Action.CHANGED, ""),
                name=rule.family if rule.forms else "step",
                place=f"{side} `{shorten(other.text.removesuffix(':'), 48)}`",
            ),
        )


def _run_together(first: Statement, second: Statement) -> bool:
    """False when the two lie in opposite branches of one `if`."""

    def branches(statement: Statement) -> dict[Statement, bool]:
        parent = statement.parent
        return {parent: statement.in_else, **branches(parent)} if parent else {}

    one, other = branches(first), branches(second)
    return all(other.get(header, side) == side for header, side in one.items())
