"""The part of a long function that an edit concerns, so that the rest need not be read closely."""

import ast
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from kerneldiff.static.expressions.body import Distant
from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.matching.aligning import differing_runs
from kerneldiff.static.matching.written import Written, statements_of

_SHORT = 8  # Statements.
_VARIABLE = re.compile(r"(?<![\w.])[A-Za-z_]\w*+(?!=[^=])")
_BRANCHES = ("If", "While", "For")
_PLAIN = {"Assign", "AugAssign", "Expr", "Return", "Assert", "Raise", *_BRANCHES}

_Texts = dict[Written, str]  # Equal texts share their fate, so that both versions are read alike.


class Focus(NamedTuple):
    """What both versions have alike, and that neither feeds an edit nor is fed by one."""

    old: Distant = Distant()
    new: Distant = Distant()
    names: frozenset[str] = frozenset()  # The variables in it.


def focus(old: Declaration, new: Declaration, shifted: set[str], steps: int) -> Focus:
    """Values are followed for this many assignments. `shifted` words mean something else now."""
    bodies = statements_of(old), statements_of(new)
    if min(map(len, bodies)) <= _SHORT:
        return Focus()
    sides = _texts(old, bodies[0]), _texts(new, bodies[1])
    texts = sides[0] | sides[1]
    edited = [
        body[index]
        for run in differing_runs(*([*side.values()] for side in sides))
        for body, indices in zip(bodies, run, strict=True)
        for index in indices
    ]
    if shifted:
        edited += [one for one, text in texts.items() if shifted & {*re.findall(r"\w+", text)}]
    for one in list(edited):  # What a condition decides is what makes it matter.
        edited += _below(one) if one.role in _BRANCHES else ()
    distinct = {text: one for one, text in texts.items()}
    stores = {text: _stored(one) for text, one in distinct.items()}
    reads = {text: set(_VARIABLE.findall(text)) for text in stores}

    def linked(some: set[str], found: dict[str, set[str]], by: dict[str, set[str]]) -> set[str]:
        names = set[str]().union(*map(found.__getitem__, some))
        return some | {text for text, its in by.items() if not names.isdisjoint(its)}

    wanted = {texts[one] for one in edited}
    for found, by in [(stores, reads)] * steps + [(reads, stores)] * steps:
        wanted = linked(wanted, found, by)
    marks = linked(wanted, reads, stores)
    marks |= {text for side in sides for text in _bounds(side, wanted)}
    marks |= {text for one, text in texts.items() if one.role not in _PLAIN}
    while more := {texts[o.parent] for o, t in texts.items() if o.parent and t in marks} - marks:
        marks |= more
    before, after = (Distant(_outside(side, wanted), _outside(side, marks)) for side in sides)
    return Focus(before, after, frozenset().union(*map(reads.__getitem__, reads.keys() - wanted)))


def _bounds(side: _Texts, wanted: set[str]) -> Iterator[str]:
    """The ends of each stretch that is not wanted. They show where it lies, for all between."""
    steps = (text for one, text in side.items() if one.role in _PLAIN or text in wanted)
    for _, run in groupby(steps, wanted.__contains__):
        stretch = list(run)
        yield from (stretch[0], stretch[-1])


def _outside(side: _Texts, chosen: set[str]) -> frozenset[int]:
    """The lines on which none of these statements stands, and another does."""
    taken = (range(one.first, one.last + 1) for one, text in side.items() if text in chosen)
    others = (range(one.first, one.last + 1) for one, text in side.items() if text not in chosen)
    return frozenset().union(*others).difference(*taken)


def _below(header: Written) -> Iterator[Written]:
    for child in header.children:
        yield child
        yield from _below(child)


def _texts(binding: Declaration, statements: list[Written]) -> _Texts:
    lines, start = binding.text.split("\n"), binding.start
    return {  # The dots keep these words from reading as variables.
        one: f".{one.role}.{one.block}.{getattr(one.node, 'col_offset', 0)} "
        + "\n".join(lines[one.first - start : one.last - start + 1])
        for one in statements
    }


def _stored(statement: Written) -> set[str]:
    node = statement.node
    if statement.role == "default" and isinstance(parameter := statement.parts[0], ast.arg):
        return {parameter.arg}
    pending = [*getattr(node, "targets", ()), getattr(node, "target", None)]
    for target in pending:
        pending += getattr(target, "elts", ())
        pending += [target.value] if isinstance(target, ast.Starred) else []
    return {target.id for target in pending if isinstance(target, ast.Name)}
