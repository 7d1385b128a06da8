"""The edits to a function that no rule's sites explain: algebra, indexing and callees."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from kerneldiff.model import Action
from kerneldiff.static.changes.differences import differences, has_numbers, swaps_callee
from kerneldiff.static.changes.dtypes import choices, listed, picks_float
from kerneldiff.static.changes.site_changes import SiteChanges
from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.predicates import is_index
from kerneldiff.static.expressions.terms import STEPS, Statement, Term
from kerneldiff.static.matching.alignment import terms_of
from kerneldiff.static.rules.hits import Hit, contrast, fit, sentence, shorten, tell_apart
from kerneldiff.static.rules.model import Rule

_HEADERS = ("if", "loop")
_UNWRITTEN = ("in", "case")  # Terms that stand for no expression, and so have no text.
_MOST_FINDINGS = 3  # For one function. With more it was rewritten, and the reader needs the diff.


class StatementEdit(NamedTuple):
    old: Statement | None
    new: Statement | None
    parts: list[tuple[Term | None, Term | None]]  # The smallest that differ.
    moved: bool = False  # To another block.


class Residue:
    def __init__(self, sites: SiteChanges, detectors: Mapping[str, Rule], is_kernel: bool) -> None:
        self.sites, self.alignment, self.detectors = sites, sites.alignment, detectors
        self.is_kernel = is_kernel  # Every statement of a device kernel counts.
        self.keys = sites.unexplained
        self.children: dict[Statement | None, list[Statement]] = defaultdict(list)
        for statement in (*self.alignment.old, *self.alignment.new):
            self.children[statement.parent].append(statement)

    def findings(self) -> Iterator[Hit]:
        gaps = self.alignment.gaps
        hunks: dict[Statement | None, list[StatementEdit]] = defaultdict(list)
        callees: dict[tuple[str, str], StatementEdit] = {}
        for old, new in self.edited:
            statement, edit = new or old, StatementEdit(old, new, list(self._edits(old, new)))
            assert statement
            swaps = [_callees(a, b) for a, b in edit.parts if a and b and swaps_callee(a, b)]
            callees = dict.fromkeys(swaps, edit) | callees
            if edit.parts and not swaps and not self.is_rewritten(statement):
                if finding := self._retyped(edit):
                    yield finding
                else:
                    hunks[gaps[statement]].append(edit)
        for names, edit in callees.items():
            yield self._finding("callee", edit, *names)
        yield from self._condensed(list(hunks.values()))

    def _retyped(self, edit: StatementEdit) -> Hit | None:
        """For an edit that only picks other dtypes, which some other code will cast to."""
        statement = edit.new or edit.old
        assert statement
        name, sides = statement.target, [s.value if s else None for s in (edit.old, edit.new)]
        if not name or not picks_float(*filter(None, sides)):
            name, sides = "a dtype", list(edit.parts[0])
            compared = (t for t in statement.term.walk() if t.op in vocabulary.COMPARISONS)
            if statement.kind in _HEADERS or any(sides[1] in test.args for test in compared):
                return None
            if not all(picks_float(*filter(None, part)) for part in edit.parts):
                return None
        old, new = sides
        if old and new and set(choices(old)) == set(choices(new)):
            return None  # The edit is to the condition.
        before, after = (listed(side) if side else "" for side in sides)
        return self._finding("dtype", edit, before, after, name)

    def _condensed(self, hunks: list[list[StatementEdit]]) -> Iterator[Hit]:
        """One finding for each run of edited statements, and for all the runs that repeat it."""
        alike: dict[object, list[StatementEdit]] = defaultdict(list)
        for edits in hunks:
            edits.sort(key=lambda edit: -self._weight(edit))
            alike[tuple(term and term.text for term in edits[0].parts[0])] += edits
        groups = sorted(alike.values(), key=lambda edits: -self._weight(edits[0]))
        last = _MOST_FINDINGS - 1
        groups[last:] = [[edit for edits in groups[last:] for edit in edits]]
        yield from (self.summary(edits, self._weight(edits[0])) for edits in groups if edits)

    def summary(self, edits: list[StatementEdit], weight: float) -> Hit:
        finding = self._arithmetic(edits[0])
        more = f" (and {len(edits) - 1} more)" if edits[1:] else ""
        return replace(finding, effect=finding.effect + more, weight=weight)

    def _weight(self, edit: StatementEdit) -> float:
        sides = filter(None, (edit.old, edit.new))
        sizing = any(side.kind in _HEADERS or is_index(side.value) for side in sides)
        weight = 1.0 if edit.old and edit.new else 0.7
        return weight * (1.0 if not sizing else 0.9 if self.is_kernel else 0.6)

    def is_rewritten(self, statement: Statement) -> bool:
        """A rule's finding explains the run of edits that holds it."""
        return self.alignment.gaps[statement] in self._rewrites

    @cached_property
    def _rewrites(self) -> set[Statement | None]:
        return {self.alignment.gaps[s] for s in self.sites.rewritten - self.alignment.unchanged}

    @cached_property
    def edited(self) -> list[tuple[Statement | None, Statement | None]]:
        return list(self._edited())

    def _edited(self) -> Iterator[tuple[Statement | None, Statement | None]]:
        alignment, explained = self.alignment, self.sites.explained
        for new in alignment.new:
            old = alignment.partner.get(new)
            if old and new not in alignment.unchanged and not {old, new} & explained:
                yield old, new
        gone, come = (
            [s for s in side if s not in explained and s.parent not in explained]
            for side in alignment.unpaired()
        )
        if not (gone or come):
            return
        changed = [s for s in (*alignment.old, *alignment.new) if s not in alignment.unchanged]
        absorbed = {t.definitions[0] for t in terms_of(changed) if t.op == "local" and t.value}
        absorbed -= {d for t in terms_of(alignment.unchanged) for d in t.definitions}
        for side, other in ((come, alignment.old), (gone, alignment.new)):
            lone = [statement for statement in side if statement not in absorbed]
            known = set(map(self.keys.value, other if lone else ()))
            for statement in lone:
                if self.keys.value(statement) not in known:
                    yield (None, statement) if side is come else (statement, None)

    def _edits(
        self, old: Statement | None, new: Statement | None
    ) -> Iterator[tuple[Term | None, Term | None]]:
        if old and new:
            if new.kind in STEPS or (new.kind in _HEADERS and self._governs_numbers(new)):
                before, after = old.value, new.value
                yield from differences(
                    self.keys, before, after, self.is_kernel or new.kind == "loop"
                )
            elif new.kind == "default" and self.keys.value(old) != self.keys.value(new):
                if all(s.term.args[0].number is not None or _is_flag(s) for s in (old, new)):
                    yield old.term, new.term
            elif new.kind == "decorator" and has_numbers(self.keys, new.term):
                yield from differences(self.keys, old.term, new.term, False)
        elif statement := new or old:
            wraps = any(child in self.alignment.partner for child in self.children[statement])
            works = has_numbers(self.keys, statement.term) or _launches(statement)
            steps = statement.kind in STEPS and works
            if (
                steps
                or self._is_new_choice(statement)
                or (self.is_kernel and statement.kind in _HEADERS and wraps)
            ):
                yield (None, statement.term) if new else (statement.term, None)

    def _is_new_choice(self, statement: Statement) -> bool:
        """One more branch that picks a dtype, for a variable that both releases have."""
        if not (statement.parent and statement.target and picks_float(statement.value)):
            return False
        return any(other.target == statement.target for other in self.alignment.partner)

    def _governs_numbers(self, header: Statement) -> bool:
        below = self.children[header]
        return self.is_kernel or any(
            has_numbers(self.keys, child.term) or self._governs_numbers(child) for child in below
        )

    def _arithmetic(self, edit: StatementEdit) -> Hit:
        if edit.old and edit.new and (edit.moved or not edit.parts):
            return self._restated(edit, edit.old, edit.new)
        old, new, (before, after) = edit.old, edit.new, edit.parts[0]
        if not (old and new and before and after):
            text = shorten("".join(s.text for s in (old, new) if s).removesuffix(":"), 56)
            return self._finding("arithmetic", edit, text, text)
        if before.text == after.text:  # The edit is to a constant or a temporary.
            before, after = self.keys.expand(before), self.keys.expand(after)
        texts = contrast(before.text, after.text)
        if before.statement is not old and after.statement is not new:
            old, new = before.statement, after.statement
        if (before.statement, after.statement) == (old, new):
            whole = self._shown(old), self._shown(new)
            says_little = len(edit.parts) > 1 or min(map(len, texts)) < 8
            texts = contrast(*whole) if says_little or fit(*whole) else texts
        if texts[0] == texts[1] or any(t.op in _UNWRITTEN for t in (old.term, new.term)):
            return self._restated(edit, old, new)
        numbers = {abs(t.number) for t in (before, after) if t.number and abs(t.number) < 1e300}
        finding = self._finding("arithmetic", StatementEdit(old, new, edit.parts), *texts)
        return replace(finding, stress=tuple(sorted(numbers - {1})))

    def _restated(self, edit: StatementEdit, old: Statement, new: Statement) -> Hit:
        """For an edit that the parts of the statement do not show."""
        finding = self._finding("arithmetic", edit, *contrast(old.text, new.text))
        text = shorten(new.text.removesuffix(":"), 56)
        if edit.moved:
            return replace(finding, effect=f"`{text}` now runs under another condition")
        if old.text != new.text:
            return finding
        was, now = next(((a, b) for a, b in edit.parts if a and b), (old.value, new.value))
        if was.label and now.label and was.label != now.label:
            return self._finding("arithmetic", edit, *tell_apart(was.label, now.label))
        return replace(finding, effect=f"a name in `{text}` now stands for something else")

    def _shown(self, statement: Statement) -> str:
        value = statement.value
        if statement.kind == "default" or value.op == "=" or value.number is not None:
            return statement.text
        return self.keys.expand(value).text if value.op == "local" else value.text

    def _finding(
        self, detector: str, edit: StatementEdit, before: str, after: str, name: str = ""
    ) -> Hit:
        rule, old, new = self.detectors[detector], edit.old, edit.new
        statement = new or old
        assert statement
        action = Action.CHANGED if old and new else Action.ADDED if new else Action.REMOVED
        return Hit(
            rule=rule,
            action=action,
            path=statement.path,
            line=statement.line,
            before=shorten(old.text) if old else None,
            after=shorten(new.text) if new else None,
            effect=sentence(rule.effects.get(action, ""), old=before, new=after, name=name),
        )


def _callees(old: Term, new: Term) -> tuple[str, str]:
    return tell_apart(*(term.label or term.text.partition("(")[0] for term in (old, new)))


def _launches(statement: Statement) -> bool:
    """As `kernel<<<grid, block>>>(...)` does."""
    return statement.value.on_arrays and statement.value.keyword("grid") is not None


def _is_flag(default: Statement) -> bool:
    return default.value.label in ("True", "False")
