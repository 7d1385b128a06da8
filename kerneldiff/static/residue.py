"""The edits to a function that no rule's sites explain: algebra, indexing, order and callees."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from dataclasses import replace

from kerneldiff.model import Action
from kerneldiff.static import vocabulary
from kerneldiff.static.alignment import Keys, terms_of
from kerneldiff.static.findings import Finding, sentence, shorten
from kerneldiff.static.rules import Rule
from kerneldiff.static.site_changes import SiteChanges
from kerneldiff.static.terms import Statement, Term

_STEPS = ("assign", "store", "return", "effect")
_HEADERS = ("if", "loop")


def computes(term: Term) -> bool:
    """Whether this one operation works out a number."""
    if term.op in vocabulary.OPERATORS:
        held = [arg.resolved for arg in term.args]
        joins = any(a.op in ("tuple", "dict", "for") or a.label.startswith("'") for a in held)
        return not joins and term.number is None
    if term.op == "[]":
        slices = [index for index in term.args[1:] if index.op == ":"]
        return (
            any(not bound.is_none for index in slices for bound in index.args)
            and len(term.args) > 2
        )
    return term.is_call and term.on_arrays and vocabulary.COMPUTING.fullmatch(term.op) is not None


class Residue:
    def __init__(self, sites: SiteChanges, detectors: Mapping[str, Rule], is_kernel: bool) -> None:
        self.sites, self.alignment, self.detectors = sites, sites.alignment, detectors
        self.is_kernel = is_kernel  # Every statement of a device kernel counts.
        self.keys = Keys(self.alignment.local, sites.replaced)
        self._children: dict[Statement | None, list[Statement]] = defaultdict(list)
        for statement in (*self.alignment.old, *self.alignment.new):
            self._children[statement.parent].append(statement)

    def findings(self) -> Iterator[Finding]:
        yield from self._reordered()
        alignment, gaps = self.alignment, self.alignment.gaps()
        rewritten = {gaps[statement] for statement in self.sites.rewritten - alignment.unchanged}
        hunks: dict[Statement | None, list[tuple[Term | None, Term | None]]] = defaultdict(list)
        for old, new in self._edited():
            statement = new or old
            assert statement
            edits = list(self._edits(old, new))
            swaps = [(a, b) for a, b in edits if a and b and _swaps_callee(a, b)]
            for before, after in swaps:
                names = (_callee(before), _callee(after))
                yield self._finding("callee", old, new, Action.CHANGED, *names)
            if edits and not swaps and gaps[statement] not in rewritten:
                hunks[gaps[statement]].append(edits[0])
                self._statements[edits[0]] = old, new
        alike: dict[object, list[Finding]] = defaultdict(list)
        for edits in hunks.values():
            alike[tuple(map(_text, edits[0]))].append(self._arithmetic(edits))
        for first, *others in alike.values():
            places = f", here and in {len(others)} more place{'s' * (len(others) > 1)}"
            yield replace(first, effect=first.effect + places) if others else first

    def _edited(self) -> Iterator[tuple[Statement | None, Statement | None]]:
        self._statements: dict[object, tuple[Statement | None, Statement | None]] = {}
        alignment, explained = self.alignment, self.sites.explained
        for new in alignment.new:
            old = alignment.partner.get(new)
            if old and new not in alignment.unchanged and not {old, new} & explained:
                yield old, new
        changed = [s for s in (*alignment.old, *alignment.new) if s not in alignment.unchanged]
        absorbed = {t.definitions[0] for t in terms_of(changed) if t.op == "local" and t.value}
        absorbed -= {d for t in terms_of(alignment.unchanged) for d in t.definitions}
        for side, other in ((alignment.new, alignment.old), (alignment.old, alignment.new)):
            known = {self.keys.value(statement) for statement in other}
            for statement in side:
                lone = (
                    statement not in alignment.partner
                    and not {statement, statement.parent} & explained
                )
                if lone and statement not in absorbed and self.keys.value(statement) not in known:
                    yield (None, statement) if side is alignment.new else (statement, None)

    def _edits(
        self, old: Statement | None, new: Statement | None
    ) -> Iterator[tuple[Term | None, Term | None]]:
        if old and new:
            if new.kind in _STEPS or (new.kind in _HEADERS and self._governs_numbers(new)):
                before, after = (s.term.args[0] if s.target else s.term for s in (old, new))
                yield from self._differences(before, after, self.is_kernel or new.kind == "loop")
            elif new.kind == "default" and self.keys.value(old) != self.keys.value(new):
                if all(s.term.args[0].number is not None or _is_flag(s) for s in (old, new)):
                    yield old.term, new.term
            elif new.kind == "decorator" and self._has_numbers(new.term):
                yield from self._differences(old.term, new.term, False)
        elif statement := new or old:
            wraps = any(child in self.alignment.partner for child in self._children[statement])
            steps = statement.kind in _STEPS and self._has_numbers(statement.term)
            if steps or (self.is_kernel and statement.kind in _HEADERS and wraps):
                yield (None, statement.term) if new else (statement.term, None)

    def _governs_numbers(self, header: Statement) -> bool:
        below = self._children[header]
        return self.is_kernel or any(
            self._has_numbers(child.term) or self._governs_numbers(child) for child in below
        )

    def _has_numbers(self, term: Term, depth: int = 8) -> bool:
        term = self.keys.expand(term)
        if self.keys.is_struck(term) or not depth:
            return False
        return computes(term) or any(self._has_numbers(p, depth - 1) for p in self.keys.parts(term))

    def _differences(self, old: Term, new: Term, numeric: bool) -> Iterator[tuple[Term, Term]]:
        """The smallest parts that differ. `numeric`: they are the operands of a computation."""
        keys = self.keys
        if keys.of(old) == keys.of(new) or keys.is_struck(old) or keys.is_struck(new):
            return
        written = old, new
        old, new = _without_layout(keys, old), _without_layout(keys, new)
        if keys.of(old) == keys.of(new):
            return
        before, after = keys.parts(old), keys.parts(new)
        if (old.op, old.label) == (new.op, new.label) and (before or after):
            numeric = _passes_on(new, numeric)
            if pairs := _corresponding(keys, before, after):
                yield from (d for a, b in pairs for d in self._differences(a, b, numeric))
            if pairs is None and (computes(new) or (numeric and not new.is_call)):
                yield written
        elif _swaps_callee(old, new):
            yield old, new
        elif numeric or self._has_numbers(old) or self._has_numbers(new):
            yield written
        elif old.op == new.op and old.op in ("And", "Or"):
            yield written
        elif old.number is not None and new.number is not None and _is_fraction(old, new):
            yield written
        elif {old.op, new.op} <= vocabulary.COMPARISONS:
            yield written

    def _arithmetic(self, edits: list[tuple[Term | None, Term | None]]) -> Finding:
        before, after = edits[0]
        old, new = self._statements[edits[0]]
        action = Action.CHANGED if old and new else Action.ADDED if new else Action.REMOVED
        texts = [_text(term) for term in (before, after)]
        if before and after and texts[0] == texts[1]:  # The edit is to a constant or a temporary.
            before, after = self.keys.expand(before), self.keys.expand(after)
            old, new, texts = before.statement, after.statement, [_text(before), _text(after)]
        elif before and after and after.statement is not new and after.statement.kind == "assign":
            old, new = before.statement, after.statement
        more = len(edits) - 1
        suffix = f", and {more} more statement{'s' * (more > 1)} nearby" if more else ""
        if old and new and max(map(len, texts)) < 12 and new.kind != "default":
            suffix = f" in `{shorten(new.text, 60)}`{suffix}"
        numbers = {abs(t.number) for t in (before, after) if t and t.number and t.number < 1e300}
        weight = 1.0 if action is Action.CHANGED and not more else 0.85 if old and new else 0.7
        return self._finding(
            "arithmetic", old, new, action, *texts, suffix, weight, tuple(sorted(numbers - {1}))
        )

    def _reordered(self) -> Iterator[Finding]:
        """Statements that swapped places although one reads what the other assigns."""
        alignment, partner = self.alignment, self.alignment.partner
        order = {s: i for side in (alignment.old, alignment.new) for i, s in enumerate(side)}
        site_of = {new.statement: new for _, new in self.sites.pairs if "moved" in new.form.effects}
        reported: set[object] = set()
        for reader in (s for s in (*alignment.new, *alignment.old) if s in partner):
            for source in {d for term in reader.term.walk() for d in term.definitions}:
                twin = partner.get(source)
                if (
                    not twin
                    or order[source] >= order[reader]
                    or order[twin] < order[partner[reader]]
                ):
                    continue
                if source.parent is not reader.parent and not self._runs_with(
                    twin, partner[reader]
                ):
                    continue
                pair = [s if alignment.is_new(s) else partner[s] for s in (source, reader)]
                moved, other = sorted(
                    pair, key=lambda s: (s not in site_of, s in alignment.unchanged)
                )
                if {moved.line, other.line} & reported or moved.line == other.line:
                    continue
                if (
                    moved in site_of
                    or self.is_kernel
                    or any(self._has_numbers(s.term) for s in pair)
                ):
                    reported |= {moved.line, other.line}
                    side = "before" if order[moved] < order[other] else "after"
                    place = f"{side} `{shorten(other.text, 60)}`"
                    yield self._moved(
                        moved, place, site_of[moved].rule if moved in site_of else None
                    )
        if self.is_kernel:
            yield from self._moved_between_blocks()

    def _moved_between_blocks(self) -> Iterator[Finding]:
        partner = self.alignment.partner
        for new in self.alignment.new:
            if new in self.alignment.unchanged and new.kind in _STEPS:
                before, after = partner[new].parent, new.parent
                kept = all(h is None or h in self.alignment.unchanged for h in (before, after))
                if kept and (before and partner[before]) is not after and self._accumulates(new):
                    header = after or before
                    assert header
                    yield self._moved(new, f"{'inside' if after else 'outside'} `{header.text}`")

    @staticmethod
    def _accumulates(statement: Statement) -> bool:
        reads = (term.label for term in statement.term.walk() if term.op == "local")
        return not statement.target or statement.target in reads

    @staticmethod
    def _runs_with(first: Statement, second: Statement) -> bool:
        """False when the two lie in opposite branches of one `if`."""

        def branches(statement: Statement) -> dict[Statement, bool]:
            parent = statement.parent
            return {parent: statement.in_else, **branches(parent)} if parent else {}

        one, other = branches(first), branches(second)
        return all(other.get(header, side) == side for header, side in one.items())

    def _moved(self, statement: Statement, place: str, rule: Rule | None = None) -> Finding:
        rule = rule or self.detectors["order"]
        template = self.detectors["order"].effects[Action.CHANGED]
        return Finding(
            rule=rule,
            action=Action.CHANGED,
            path=statement.path,
            line=statement.line,
            before=shorten(self.alignment.partner[statement].text),
            after=shorten(statement.text),
            effect=sentence(template, name=rule.family if rule.forms else "step", place=place),
        )

    def _finding(
        self,
        detector: str,
        old: Statement | None,
        new: Statement | None,
        action: Action,
        before: str,
        after: str,
        suffix: str = "",
        weight: float = 1.0,
        stress: tuple[float, ...] = (),
    ) -> Finding:
        rule, statement = self.detectors[detector], new or old
        assert statement
        return Finding(
            rule=rule,
            action=action,
            path=statement.path,
            line=statement.line,
            before=old and shorten(old.text),
            after=new and shorten(new.text),
            effect=sentence(rule.effects.get(action, ""), old=before, new=after) + suffix,
            weight=weight,
            stress=stress,
        )


def _text(term: Term | None) -> str:
    if term is None:
        return ""
    whole = term is term.statement.term and term.statement.kind not in _HEADERS
    return shorten(term.statement.text if whole else term.text, 70)


def _passes_on(term: Term, numeric: bool) -> bool:
    """Whether the term's arguments are operands of a computation."""
    if computes(term) or term.op in vocabulary.COMPARISONS or term.op == ":":
        return True
    return numeric and (not term.is_call or term.on_arrays or term.op.startswith("builtins."))


def _without_layout(keys: Keys, term: Term) -> Term:
    term = keys.expand(term)
    while term.op in ("contiguous", "clone", "to", "asarray", "multiple_of") and term.args:
        term = keys.expand(term.args[0])
    return term


def _corresponding(
    keys: Keys, before: list[Term], after: list[Term]
) -> list[tuple[Term, Term]] | None:
    """The arguments to compare; None when there are more on one side."""
    old_named, new_named = ({t.label: t for t in s if t.op == "named"} for s in (before, after))
    old, new = ([t for t in side if t.op != "named"] for side in (before, after))
    named = [(old_named[name], new_named[name]) for name in new_named if name in old_named]
    if len(old) == len(new) == 2 and keys.of(old[0]) != keys.of(new[0]):
        crossed = keys.of(old[0]) == keys.of(new[1]), keys.of(old[1]) == keys.of(new[0])
        if any(crossed):
            return None if all(crossed) else [(old[1], new[0]) if crossed[0] else (old[0], new[1])]
    pairs = [*zip(old, new, strict=True), *named] if len(old) == len(new) else None
    unequal = pairs and any(keys.of(a) != keys.of(b) for a, b in pairs)
    return pairs if unequal else None


def _callee(term: Term) -> str:
    return ".".join(term.label.split(".")[-2:]) or term.text.partition("(")[0]


def _swaps_callee(old: Term, new: Term) -> bool:
    own = all(term.label and (term.is_call or term.op == "function") for term in (old, new))
    namesakes = old.is_call and old.op == new.op
    return (own or namesakes) and old.label != new.label and old.is_call == new.is_call


def _is_flag(default: Statement) -> bool:
    return default.term.args[0].label in ("True", "False")


def _is_fraction(*terms: Term) -> bool:
    return any(not (term.number or 0.0).is_integer() for term in terms)
