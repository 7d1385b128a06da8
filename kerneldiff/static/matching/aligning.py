"""Which item of one sequence became which of another. Every comparison of statements uses this.

Callers differ only in what they take for a statement, and in what makes two equal or alike.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

_NEIGHBOURS = 12  # In a long run of edits, how far to either side a partner is looked for.


class Skeleton(NamedTuple):
    """A statement with the names that may have been replaced taken out of it."""

    shape: Hashable
    names: Sequence[str]


def equal_pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The positions of equal items, in an order that both sides share."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(i + step, j + step) for i, j, size in blocks for step in range(size)]


def gaps_between(
    pairs: Sequence[tuple[int, int]], old: range, new: range
) -> Iterator[tuple[range, range]]:
    """What pairs in order leave over, stretch by stretch. One side of a stretch may be empty."""
    first, second = old.start, new.start
    for i, j in (*pairs, (old.stop, new.stop)):
        if first < i or second < j:
            yield range(first, i), range(second, j)
        first, second = i + 1, j + 1


def overlap(first: Counter[str], second: Counter[str]) -> float:
    """The share of their words that two statements have in common."""
    return 2 * (first & second).total() / max(first.total() + second.total(), 1)


def scored_pairs(
    old: Sequence[Item], new: Sequence[Item], score: Callable[[Item, Item], float], least: float
) -> list[tuple[float, int, int]]:
    """The positions of pairs that score at least this, best first."""
    scored = ((score(old[i], new[j]), i, j) for i, j in _candidates(len(old), len(new)))
    return sorted((entry for entry in scored if entry[0] >= least), key=lambda entry: -entry[0])


def alike_pairs(
    old: Sequence[Item], new: Sequence[Item], score: Callable[[Item, Item], float], least: float
) -> list[tuple[Item, Item]]:
    """Each item with the best partner that is still free, wherever that stands."""
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for _, i, j in scored_pairs(old, new, score, least):
        if i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return [(old[i], new[j]) for i, j in partners.items()]


def _candidates(olds: int, news: int) -> Iterator[tuple[int, int]]:
    if min(olds, news) <= 3 * _NEIGHBOURS:
        yield from product(range(olds), range(news))
        return
    for i in range(olds):
        # Counted from the start, in proportion, and from the end.
        centres = {i, i * news // olds, i + news - olds}
        near = {j for at in centres for j in range(at - _NEIGHBOURS, at + _NEIGHBOURS + 1)}
        yield from ((i, j) for j in sorted(near) if 0 <= j < news)


def renamed_locals(old: Sequence[Skeleton], new: Sequence[Skeleton]) -> dict[str, str]:
    """Old name to new, by the places where they stand in statements of one shape.

    The one name must have gone and the other be new: to read another local is an edit. Any such
    pairing keeps the function's meaning, so a poor guess costs only precision.
    """
    before, after = _first_mentions(old), _first_mentions(new)
    gone, fresh = before.keys() - after.keys(), after.keys() - before.keys()
    if not (gone and fresh):
        return {}

    def blind(side: Sequence[Skeleton], unknown: set[str]) -> list[Hashable]:
        return [(shape, *(name not in unknown and name for name in names)) for shape, names in side]

    votes: Counter[tuple[str, str]] = Counter()
    for i, j in equal_pairs(blind(old, gone), blind(new, fresh)):
        for a, b in zip(old[i].names, new[j].names, strict=True):
            if a != b:  # Where both are defined outweighs where they are used.
                votes[a, b] += len(old) if (before[a], after[b]) == (i, j) else 1
    names: dict[str, str] = {}
    for (a, b), _ in votes.most_common():
        if a not in names and b in fresh:
            names[a] = b
            fresh.remove(b)
    return names


def _first_mentions(statements: Sequence[Skeleton]) -> dict[str, int]:
    numbered = reversed(list(enumerate(statements)))
    return {name: index for index, one in numbered for name in one.names}
