"""Which item of one sequence became which of another. Every comparison of statements uses this.

Callers differ only in what they take for a statement, and in what makes two equal or alike.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Word = TypeVar("Word")
Stretch = tuple[range, range]  # Positions in the old sequence and in the new.

_LONG = 200  # Beyond this `difflib`, which is quadratic, gets only the parts between anchors.
_NEIGHBOURS = 12  # In a long run of edits, how far to either side a partner is looked for.


class Skeleton(NamedTuple):
    """A statement with the names that may have been replaced taken out of it."""

    shape: Hashable
    names: Sequence[str]


def equal_pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The positions of equal items, in an order that both sides share."""
    anchors = _anchors(old, new) if min(len(old), len(new)) > _LONG else []
    pairs = list(anchors)
    for gone, come in gaps_between(anchors, range(len(old)), range(len(new))):
        sides = old[gone.start : gone.stop], new[come.start : come.stop]
        for i, j, size in SequenceMatcher(None, *sides, autojunk=False).get_matching_blocks():
            pairs += zip(gone[i : i + size], come[j : j + size], strict=True)
    return sorted(pairs)


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest chain of items that each side has equally often, as in a patience diff."""
    places: tuple[dict[Hashable, list[int]], ...] = ({}, {})
    for side, items in zip(places, (old, new), strict=True):
        for index, item in enumerate(items):
            side.setdefault(item, []).append(index)
    even = (item for item, at in places[0].items() if len(places[1].get(item, ())) == len(at))
    pairs = sorted(p for item in even for p in zip(places[0][item], places[1][item], strict=True))
    ends: list[tuple[int, int]] = []  # Of the best chain of each length.
    previous = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (link := previous[chain[-1]]):
        chain.append(link)
    return chain[::-1]


def differing_runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Stretch]:
    return gaps_between(equal_pairs(old, new), range(len(old)), range(len(new)))


def gaps_between(pairs: Sequence[tuple[int, int]], old: range, new: range) -> Iterator[Stretch]:
    """What pairs in order leave over, stretch by stretch. One side of a stretch may be empty."""
    first, second = old.start, new.start
    for i, j in (*pairs, (old.stop, new.stop)):
        if first < i or second < j:
            yield range(first, i), range(second, j)
        first, second = i + 1, j + 1


def overlap(first: Counter[Word], second: Counter[Word]) -> float:
    """The share of their words that two statements have in common."""
    shared = sum(min(first[word], second[word]) for word in first.keys() & second.keys())
    return 2 * shared / max(first.total() + second.total(), 1)


def _scored_pairs(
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
    for _, i, j in _scored_pairs(old, new, score, least):
        if i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return [(old[i], new[j]) for i, j in partners.items()]


def ordered_pairs(
    old: Sequence[Item], new: Sequence[Item], score: Callable[[Item, Item], float], least: float
) -> list[tuple[int, int]]:
    """The positions of the best partners that keep the order of both sides."""
    pairs = [(-1, -1), (len(old), len(new))]
    for _, i, j in _scored_pairs(old, new, score, least):
        at = bisect_left(pairs, (i, j))
        if pairs[at - 1][0] < i < pairs[at][0] and pairs[at - 1][1] < j < pairs[at][1]:
            pairs.insert(at, (i, j))
    return pairs[1:-1]


def namesake_pairs(
    old: Sequence[Item], new: Sequence[Item], score: Callable[[Item, Item], float]
) -> list[tuple[Item | None, Item | None]]:
    """Of statements that bind one name, the most alike; then the others, each with None."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    pairs = alike_pairs(old, new, score, 0)
    kept, taken = {a for a, _ in pairs}, {b for _, b in pairs}
    gone, come = (a for a in old if a not in kept), (b for b in new if b not in taken)
    return [*pairs, *((a, None) for a in gone), *((None, b) for b in come)]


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
