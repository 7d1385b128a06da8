"""Finds a smallest subset that passes a test, in about k·log n tests for k items among n."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)
_MOST_TRIED_ALONE = 4
_MOST_REMOVALS = 12


@dataclass(frozen=True)
class Search(Generic[Item]):
    """`test` gives None where it cannot tell. It fails on nothing, and remembers its answers."""

    items: Sequence[Item]  # The likeliest first.
    test: Callable[[list[Item]], bool | None]
    group: Callable[[Item], Hashable]  # Parts of one group are apt to depend on each other.
    closure: Callable[[Iterable[Item]], frozenset[Item]]  # With all that they cannot do without.

    def narrow(self, guesses: Iterable[Sequence[Item]] = ()) -> list[Item] | None:
        """None if not even all of them pass."""
        found = next((list(guess) for guess in guesses if self.test(list(guess))), None)
        found = found or self._groups()
        if not found:
            return None
        # What an item needs comes before it, in case that is what does the work.
        complete = self.closure(found)
        order: dict[Item, None] = {}
        for item in (one for one in self.items if one in complete):
            needed = self.closure([item])
            ahead = [one for one in self.items if one in needed]
            order |= dict.fromkeys(sorted(ahead, key=lambda one: len(self.closure([one]))))
        kept = self._least([[item] for item in order])
        return [item for item in self.items if item in kept]

    def _groups(self) -> list[Item] | None:
        groups: dict[Hashable, list[Item]] = {}
        for item in self.items:
            groups.setdefault(self.group(item), []).append(item)
        whole = self.test(list(self.items)) if groups else False
        if whole is None:
            alone = islice(groups.values(), _MOST_TRIED_ALONE)
            return next((group for group in alone if self.test(group)), None)
        return self._least(list(groups.values())) if whole else None

    def _passes(self, *blocks: Sequence[list[Item]]) -> bool | None:
        return self.test([item for block in chain(*blocks) for item in block])

    def _least(self, blocks: list[list[Item]]) -> list[Item]:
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
        return list(chain(*self._prune(kept)))

    def _prune(self, kept: list[list[Item]]) -> list[list[Item]]:
        """Prefixes mislead where they cannot run, or hold half of something harmless."""
        if len(kept) < 2:
            return kept
        for block in kept[:_MOST_TRIED_ALONE]:
            if self._passes([block]):
                return [block]
        for part in islice(_parts(kept), _MOST_REMOVALS):
            rest = [block for block in kept if block not in part]
            if rest and rest != kept and self._passes(rest):
                kept = rest
        return kept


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
