"""The edits to a function that do not look like algebra, and yet are no mere respelling."""

import re
from collections.abc import Iterator

from kerneldiff.static.changes.differences import computes, without_layout
from kerneldiff.static.changes.inert import only_marks
from kerneldiff.static.changes.unexplained import Residue, StatementEdit
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.rules.hits import Hit

_IN_PLACE_CALL = re.compile(r"\.[a-z]\w*[a-z0-9]_\(")
_AUGMENTED = re.compile(r"\s*\w+\s*([-+*/@%&|^]|//|\*\*)=")
_WEIGHT = 0.5


class Remainder:
    """Arguments, flags, layouts, state and control flow. Together they are one finding."""

    def __init__(self, residue: Residue, *, mutable: bool) -> None:
        self._residue, self._keys, self._alignment = residue, residue.keys, residue.alignment
        self._mutable = mutable  # Arrays can be overwritten, unlike those of JAX.

    def findings(self, others: list[Hit]) -> Iterator[Hit]:
        if any(hit.rule is self._residue.detectors["arithmetic"] for hit in others):
            return
        lines = {hit.line for hit in others}
        edits = [
            edit
            for edit in (*self._edited(lines), *self._otherwise_altered())
            if all(lines.isdisjoint(one.lines) for one in (edit.old, edit.new) if one)
        ]
        if edits:
            edits.sort(key=lambda edit: not (edit.old and edit.new))
            yield self._residue.summary(edits, _WEIGHT)

    def _edited(self, lines: set[int]) -> Iterator[StatementEdit]:
        for old, new in self._residue.edited:
            statement = new or old
            assert statement
            if not self._has_effect(statement) or self._residue.is_rewritten(statement):
                continue
            if old and new:
                if parts := list(self._differences(old.value, new.value, operand=False)):
                    yield StatementEdit(old, new, [*parts])
            elif statement.kind != "default" and not self._heads(statement, lines):
                term = statement.term
                yield StatementEdit(old, new, [(None, term) if new else (term, None)])

    def _heads(self, header: Statement, lines: set[int]) -> bool:
        """A condition that comes with the code under it is a part of that finding."""
        return any(not lines.isdisjoint(child.lines) for child in self._residue.children[header])

    def _has_effect(self, statement: Statement) -> bool:
        """Guards and fall-backs have rules of their own, which know when to be silent."""
        if statement.kind in ("guard", "handler"):
            return False
        if statement.kind in ("if", "loop"):
            return any(map(self._has_effect, self._residue.children[statement]))
        if statement.kind == "decorator":
            return not only_marks(statement.term.op)
        is_text = statement.value.op == "literal" and statement.value.label.startswith("'")
        return not (is_text and statement.target and statement.target not in self._alignment.read)

    def _differences(self, old: Term, new: Term, *, operand: bool) -> Iterator[tuple[Term, Term]]:
        """A library's operation takes any layout; a kernel or a caller may not."""
        keys, written = self._keys, (old, new)
        if keys.is_struck(old) or keys.is_struck(new):
            return
        old, new = (without_layout(keys, t) if operand else keys.expand(t) for t in written)
        if keys.of(old) == keys.of(new) or keys.is_struck(old) or keys.is_struck(new):
            return
        before, after = keys.parts(old), keys.parts(new)
        if before and (old.op, old.label, len(before)) == (new.op, new.label, len(after)):
            for first, second in zip(before, after, strict=True):
                yield from self._differences(first, second, operand=computes(new))
        else:
            yield written

    def _otherwise_altered(self) -> Iterator[StatementEdit]:
        """The same values, but written in place, or under another condition."""
        partner = self._alignment.partner
        for new in self._alignment.new:
            if (old := partner.get(new)) and self._has_effect(new):
                if self._mutable and _overwrites(old) != _overwrites(new):
                    yield StatementEdit(old, new, [])
                elif self._condition(old) != self._condition(new):
                    yield StatementEdit(old, new, [], moved=True)

    def _condition(self, statement: Statement) -> tuple[Statement, bool] | None:
        """The nearest block that both releases have and that matters to it, as the old has it."""
        partner, inner = self._alignment.partner, statement
        while header := inner.parent:
            if header in partner and (header.kind == "if" or statement.accumulates):
                return partner[header] if self._alignment.is_new(header) else header, inner.in_else
            inner = header
        return None


def _overwrites(statement: Statement) -> int:
    """How many arrays it alters that others may hold too."""
    source = " ".join(statement.source)
    first = statement.value.args[0] if statement.value.args else None
    given = first is not None and first.op == "local" and not first.definitions
    return len(_IN_PLACE_CALL.findall(source)) + bool(given and _AUGMENTED.match(source))
