"""Finds a smallest subset that passes a test, in about k·log n tests for k items among n."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)
_MOST_TRIED_ALONE = 4
_MOST_REMOVALS = 12


@dataclass
class Search(Generic[Item]):
    """`test` gives None where it cannot tell. It fails on nothing, and remembers its answers."""

    items: Sequence[Item]  # The likeliest first.
    test: Callable[[list[Item]], bool | None]
    group: Callable[[Item], Hashable]  # Parts of one group are apt to depend on each other.
    closure: Callable[[Iterable[Item]], frozenset[Item]]  # With all that they cannot do without.
    _met_obstacles: bool = False

    def narrow(self, guesses: Iterable[Sequence[Item]] = ()) -> list[Item] | None:
        """None if not even all of them pass."""
        guessed = next((guess for guess in guesses if self.test(list(guess))), self.items)
        found = self._groups(guessed)
        if not found:
            return None
        # What an item needs comes before it, in case that is what does the work.
        complete = self.closure(found)
        order: dict[Item, None] = {}
        for item in (one for one in self.items if one in complete):
            needed = self.closure([item])
            ahead = [one for one in self.items if one in needed]
            order |= dict.fromkeys(sorted(ahead, key=lambda one: len(self.closure([one]))))
        kept = set(chain(*self._prune(self._bisect([[item] for item in order]))))
        return [item for item in self.items if item in kept]

    def _groups(self, items: Sequence[Item]) -> list[Item] | None:
        groups: dict[Hashable, list[Item]] = {}
        for item in items:
            groups.setdefault(self.group(item), []).append(item)
        whole = self.test(list(items)) if groups else False
        if whole is None:
            alone = islice(groups.values(), 2 * _MOST_TRIED_ALONE)
            return next((group for group in alone if self.test(group)), None)
        if not whole:
            return None
        kept = self._bisect(list(groups.values()))
        return list(chain(*(self._prune(kept) if self._met_obstacles else kept)))

    def _passes(self, *blocks: Sequence[list[Item]]) -> bool | None:
        answer = self.test([item for block in chain(*blocks) for item in block])
        self._met_obstacles |= answer is None
        return answer

    def _bisect(self, blocks: list[list[Item]]) -> list[list[Item]]:
        """The last block of the shortest prefix that passes is needed; then the rest, likewise."""
        kept: list[list[Item]] = []
        while blocks and not (kept and self._passes(kept)):
            low, high = 0, len(blocks)
            while high - low > 1:
                answers = ((cut, self._passes(blocks[:cut], kept)) for cut in _cuts(low, high))
                cut, passes = next((a for a in answers if a[1] is not None), (0, None))
                if passes is None:
                    break
                low, high = (low, cut) if passes else (cut, high)
            kept, blocks = blocks[low:high] + kept, blocks[:low]
        return kept

    def _prune(self, kept: list[list[Item]]) -> list[list[Item]]:
        """Prefixes mislead where they cannot run, or hold half of something harmless."""
        if alone := self._alone(kept):
            return alone
        for part in islice(_parts(kept), _MOST_REMOVALS):
            rest = [block for block in kept if block not in part]
            if rest and rest != kept and self._passes(rest):
                kept = rest
        return self._alone(kept) or kept

    def _alone(self, blocks: list[list[Item]]) -> list[list[Item]]:
        return next(([one] for one in blocks[:_MOST_TRIED_ALONE] if self._passes([one])), [])


def _cuts(low: int, high: int) -> list[int]:
    """The middle, and then other places to try if the middle tells nothing."""
    cuts = (low + (high - low) * quarters // 4 for quarters in (2, 1, 3))
    return [cut for cut in dict.fromkeys([*cuts, low + 1, high - 1]) if low < cut < high]


def _parts(blocks: list[list[Item]]) -> Iterator[list[list[Item]]]:
    """Halves, quarters and so on, the least likely first. Of a few blocks, each one."""
    size = len(blocks) // 2 if len(blocks) > _MOST_REMOVALS // 2 else 1
    while size:
        yield from (blocks[max(end - size, 0) : end] for end in range(len(blocks), 0, -size))
        size //= 2
