"""The statements that differ between two versions of a function, as they are written."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache

from kerneldiff.static.index.facts import NameUse
from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.matching.aligning import (
    Skeleton,
    alike_pairs,
    equal_pairs,
    gaps_between,
    overlap,
    renamed_locals,
)
from kerneldiff.static.matching.written import Written

_ALIKE = 0.4

Edited = tuple[Written | None, Written | None]


@dataclass(frozen=True)
class Body:
    binding: Declaration
    statements: list[Written]
    meaning: Callable[[NameUse], str]  # Equal for names of the two releases that mean the same.

    def texts(self) -> dict[Written, Hashable]:
        lines, start = self.binding.text.split("\n"), self.binding.start
        return {
            one: (
                one.role,
                getattr(one.node, "col_offset", 0),
                *lines[one.first - start : one.last - start + 1],
            )
            for one in self.statements
        }

    def skeleton(self, statement: Written) -> Skeleton:
        tokens = (self.meaning(t) if isinstance(t, NameUse) else t for t in statement.tokens)
        return Skeleton(tuple(tokens), statement.skeleton.names)


def edited_statements(old: Body, new: Body, shifted: set[str]) -> Iterator[Edited]:
    """`shifted` are the words that mean something else now, so that equal text proves nothing."""
    before, after = old.statements, new.statements
    keys = _keys(old, new, shifted)
    same = equal_pairs([keys[one] for one in before], [keys[one] for one in after])
    partners = {after[j]: before[i] for i, j in same}
    unchanged = set(partners)
    words = cache(lambda one: Counter(map(str, (*one.tokens, *one.skeleton.names))))

    def likeness(first: Written, second: Written) -> float:
        if (first.parent is None) != (second.parent is None):
            return -1
        return overlap(words(first), words(second)) if first.role == second.role else 0

    for gone, come in gaps_between(same, range(len(before)), range(len(after))):
        sides = [before[i] for i in gone], [after[j] for j in come]
        least = 0 if len(gone) == len(come) == 1 else _ALIKE
        partners |= {b: a for a, b in alike_pairs(*sides, likeness, least)}
    kept = set(partners.values())
    moved = {keys[one]: one for one in before if one not in kept}
    for one in after:
        if one not in partners and keys[one] in moved:
            partners[one] = moved.pop(keys[one])
    kept = set(partners.values())

    for one in after:
        partner = partners.get(one)
        if one not in unchanged or not partner:
            yield partner, one
            continue
        header, block = _place(one, partners.__contains__)
        if (header and partners[header], block) != _place(partner, kept.__contains__):
            yield partner, one
    yield from ((one, None) for one in before if one not in kept)


def _place(statement: Written, lasts: Callable[[Written], bool]) -> tuple[Written | None, str]:
    """The nearest block around it that both versions have."""
    while statement.parent and not lasts(statement.parent):
        statement = statement.parent
    return statement.parent, statement.block if statement.parent else ""


def _keys(old: Body, new: Body, shifted: set[str]) -> dict[Written, Hashable]:
    """Equal for equal code. Most statements have the same text in both, and need no closer look."""
    texts = old.texts(), new.texts()
    counts = Counter(texts[0].values()), Counter(texts[1].values())
    settled = {text for text, count in counts[0].items() if counts[1][text] == count}
    if shifted:
        settled = {text for text in settled if shifted.isdisjoint(re.findall(r"\w+", str(text)))}
    keys = {one: text for side in texts for one, text in side.items() if text in settled}
    before, after = (
        {one: body.skeleton(one) for one in body.statements if one not in keys}
        for body in (old, new)
    )
    renames = renamed_locals(list(before.values()), list(after.values()))
    if renames:  # A name that stands in an untouched statement has not gone, nor is it new.
        staying = set(re.findall(r"(?<![\w.])\w+\b(?!=[^=])", " ".join(map(str, settled))))
        renames = {a: b for a, b in renames.items() if staying.isdisjoint((a, b))}
    keys |= {one: (o.shape, *(renames.get(n, n) for n in o.names)) for one, o in before.items()}
    return keys | {one: (o.shape, *o.names) for one, o in after.items()}
