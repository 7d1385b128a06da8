"""The part of a long function that an edit concerns, so that the rest need not be read closely."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.matching.aligning import differing_runs
from kerneldiff.static.matching.written import Written, statements_of

_SHORT = 8  # Statements.
_VARIABLE = re.compile(r"(?<![\w.])[A-Za-z_]\w*\b(?!=[^=])")


class Focus(NamedTuple):
    """What both versions have alike, and that neither feeds an edit nor is fed by one."""

    old: frozenset[int] = frozenset()  # Lines.
    new: frozenset[int] = frozenset()
    names: frozenset[str] = frozenset()  # The variables on them.


def focus(old: Declaration, new: Declaration, shifted: set[str], steps: int) -> Focus:
    """Values are followed for this many assignments. `shifted` words mean something else now."""
    sides = statements_of(old), statements_of(new)
    if min(map(len, sides)) <= _SHORT:
        return Focus()
    texts = dict(_texts(old, sides[0])) | dict(_texts(new, sides[1]))
    edited = [
        side[index]
        for run in differing_runs(*([texts[one] for one in side] for side in sides))
        for side, indices in zip(sides, run, strict=True)
        for index in indices
    ]
    if shifted:
        edited += [one for one, text in texts.items() if shifted & {*re.findall(r"\w+", text)}]
    for one in list(edited):  # What a condition decides is what makes it matter.
        edited += _below(one) if one.role in ("If", "While", "For") else ()
    # Equal texts share their fate, so that both versions are read alike.
    stores = {text: _stored(one) for one, text in texts.items()}
    reads = {text: set(_VARIABLE.findall(text)) for text in stores}
    wanted = {texts[one] for one in edited}
    for found, by in ((stores, reads), (reads, stores)):
        for _ in range(steps):
            names = {name for text in wanted for name in found[text]}
            wanted |= {text for text in stores if not names.isdisjoint(by[text])}

    def lines(side: list[Written], read: bool) -> frozenset[int]:
        chosen = (one for one in side if (texts[one] in wanted) == read)
        return frozenset(line for one in chosen for line in range(one.first, one.last + 1))

    before, after = (lines(side, False) - lines(side, True) for side in sides)
    return Focus(before, after, frozenset(n for t in reads.keys() - wanted for n in reads[t]))


def _below(header: Written) -> Iterator[Written]:
    for child in header.children:
        yield child
        yield from _below(child)


def _texts(binding: Declaration, statements: list[Written]) -> Iterator[tuple[Written, str]]:
    lines, start = binding.text.split("\n"), binding.start
    for one in statements:
        code = "\n".join(lines[one.first - start : one.last - start + 1])
        yield one, f"{one.role} {getattr(one.node, 'col_offset', 0)} {code}"


def _stored(statement: Written) -> set[str]:
    node = statement.node
    if isinstance(parameter := next(iter(statement.parts), None), ast.arg):
        return {parameter.arg}
    pending = [*getattr(node, "targets", ()), getattr(node, "target", None)]
    for target in pending:
        pending += getattr(target, "elts", ())
    return {target.id for target in pending if isinstance(target, ast.Name)}
