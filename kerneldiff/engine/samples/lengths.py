"""How the lengths of a recorded call hang together, and how to make them small."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

Shape = tuple[int, ...]
_LARGEST_RATIO = 16
_ROW = 256  # An interpreter spends on each row about what it does on so many elements.


@dataclass(frozen=True)
class Relation:
    """A length as `factor * product(of) + extra`."""

    of: tuple[int, ...]
    factor: int = 1
    extra: int = 0


class Lengths:
    """Equal lengths are taken for one. A relation that holds by chance only costs some freedom."""

    def __init__(self, floats: Sequence[Shape], others: Sequence[Shape], counts: Collection[int]):
        """The first shape is the main input's. `counts` are integer arguments such as `heads`."""
        self._floats, self._shapes = floats, [*floats, *others]
        self.all = sorted({n for shape in self._shapes for n in shape if n > 1})
        self.relations = {n: found for n in self.all if (found := self._relation(n, counts))}
        self._bases = [n for n in self.all if n not in self.relations]

    def _together(self, one: int, other: int) -> bool:
        return any(one in shape and other in shape for shape in self._shapes)

    def _relation(self, length: int, counts: Collection[int]) -> Relation | None:
        """Two axes of one array are independent."""
        apart = [n for n in self.all if n < length and not self._together(n, length)]
        if length - 1 in apart:
            return Relation((length - 1,), extra=1)
        for pair in itertools.combinations_with_replacement(apart, 2):
            if math.prod(pair) == length and any(_adjoin(pair, s) for s in self._shapes):
                return Relation(pair)
        for part in reversed(apart):
            factor, rest = divmod(length, part)
            alike = self._places(part) & self._places(length)
            if not rest and (factor in counts or (factor <= _LARGEST_RATIO and alike)):
                return Relation((part,), factor)
        return None

    def _places(self, length: int) -> set[int]:
        shapes = self._floats
        ends = {i - len(s) for s in shapes for i, n in enumerate(s) if n == length}
        return ends | {i for s in shapes for i, n in enumerate(s[:-1]) if n == length}

    def _complete(self, bases: Mapping[int, int]) -> dict[int, int]:
        new = {0: 0, 1: 1, **bases}
        for length, how in self.relations.items():
            new[length] = how.factor * math.prod(new[n] for n in how.of) + how.extra
        return new

    def cost(self, new: Mapping[int, int]) -> int:
        shapes = [[new[n] for n in shape] for shape in self._shapes]
        return sum(map(math.prod, shapes)) + _ROW * math.prod(shapes[0][:-1])

    def shrunk(
        self, budget: float, thresholds: Collection[int], kept: Collection[int] = ()
    ) -> dict[int, int]:
        """Old lengths to new, as near to the budget as may be. Widths are the last to go."""
        bases = {n: n for n in self._bases}
        held = {n for n in self.all if n in kept}
        for length in reversed(self.all):
            if length in held and length in self.relations:
                held |= set(self.relations[length].of)
        for length, smaller in self._steps(bases, thresholds, budget):
            if self.cost(self._complete(bases)) <= budget:
                break
            if length not in held:
                bases[length] = min(smaller, bases[length])
        for length in self._bases:
            new = self._complete(bases)
            bases[length] = max([bases[length], *(new[n] for n in self._covered_by(length))])
        return self._complete(bases)

    def _covered_by(self, length: int) -> set[int]:
        """The shorter lengths in its place, whose positions may point into it. No width has any."""
        if any(shape[-1:] == (length,) for shape in self._floats):
            return set()
        leads = {shape[: shape.index(length)] for shape in self._shapes if length in shape[1:]}
        beside = (n for s in self._shapes for at, n in enumerate(s) if at and s[:at] in leads)
        return {n for n in beside if n < length and not self._together(n, length)}

    def _steps(
        self, now: Mapping[int, int], thresholds: Collection[int], budget: float
    ) -> Iterator[tuple[int, int]]:
        widths = {shape[-1] for shape in self._floats if len(shape) > 1} & set(self._floats[0][-1:])
        widths |= {
            shape[-1] for shape in self._floats if shape and shape[-1] not in self._floats[0]
        }
        leading = [n for n in self._bases if n not in widths]
        yield from ((n, 2 + n % 2) for n in leading if n <= 64 and n != max(leading))
        yield from self._halvings(now, leading, 64, ())
        if len(self._floats[0]) < 4:  # Rows, rather than the steps of a sequence.
            yield from self._halvings(now, leading, 4, ())
        yield from self._halvings(now, self._bases, 128, thresholds)
        if self.cost(self._complete(now)) > 8 * budget:  # No threshold is worth that.
            yield from self._halvings(now, self._bases, 128, ())

    @staticmethod
    def _halvings(
        now: Mapping[int, int], lengths: Sequence[int], block: int, thresholds: Collection[int]
    ) -> Iterator[tuple[int, int]]:
        """The longest first. Each keeps its remainder, and its side of every threshold."""
        blocks = {n: now[n] // block for n in lengths}
        while left := [n for n in blocks if blocks[n] > 2]:
            length = max(left, key=blocks.__getitem__)
            blocks[length] = max(blocks[length] // 2, 2)
            smaller = blocks[length] * block + now[length] % block
            if not any(smaller <= edge <= length for edge in thresholds):
                yield length, smaller

    def axes(self, names: Mapping[int, str]) -> dict[int, str]:
        """Each length as a sample's axis, given the names of some."""
        found = {0: "0", 1: "1"}
        for length in self.all:
            how = self.relations.get(length)
            if length in names or not how:
                found[length] = names.get(length, f"n{length}")
                continue
            terms = itertools.product(*(found[n].split("+") for n in how.of))
            factor = [str(how.factor)] * (how.factor > 1)
            sums = ["*".join([*factor, *term]) for term in terms] + [str(how.extra)] * how.extra
            found[length] = "+".join(sums)
        return found


def _adjoin(pair: tuple[int, ...], shape: Shape) -> bool:
    return any(sorted(two) == sorted(pair) for two in itertools.pairwise(shape))
