"""Which unit became which: by name in its file, then in other files, then by likeness."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import cache

from kerneldiff.static.native.units import Unit

UnitPair = tuple[Unit | None, Unit | None]

_RENAMED = 0.75
_MOST_COMPARED = 40_000


def changed_units(old: list[Unit], new: list[Unit]) -> list[UnitPair]:
    """Those whose tokens differ. What only moved is left out."""
    pairs: list[UnitPair] = []

    @cache
    def phrases(unit: Unit) -> Counter[tuple[str, ...]]:
        return Counter(zip(unit.tokens, unit.tokens[1:], unit.tokens[2:], strict=False))

    def likeness(first: Unit, second: Unit) -> float:
        one, other = phrases(first), phrases(second)
        return 2 * (one & other).total() / max(one.total() + other.total(), 1)

    def join(key: Callable[[Unit], Hashable], least: float | None) -> None:
        """With no `least`, the key says that they are equal."""
        nonlocal old, new
        groups: dict[Hashable, tuple[list[Unit], list[Unit]]] = defaultdict(lambda: ([], []))
        for side, units in enumerate((old, new)):
            for unit in units:
                groups[key(unit)][side].append(unit)
        taken: set[Unit] = set()
        for before, after in groups.values():
            if least is None:
                taken.update(*zip(before, after, strict=False))
            elif len(before) * len(after) <= _MOST_COMPARED:
                scored = [(likeness(a, b), a, b) for a in before for b in after]
                for score, first, second in sorted(scored, key=lambda entry: -entry[0]):
                    if score >= least and first not in taken and second not in taken:
                        taken |= {first, second}
                        pairs.append((first, second))
        old, new = ([unit for unit in side if unit not in taken] for side in (old, new))

    join(lambda unit: (unit.path, unit.qualname, unit.text, unit.head), None)
    join(lambda unit: (unit.path, unit.qualname, unit.tokens, unit.result), None)
    join(lambda unit: (unit.path, unit.kind, unit.qualname or id(unit)), 0)
    join(lambda unit: (unit.qualname, unit.tokens, unit.result), None)
    join(lambda unit: (unit.kind, unit.qualname or id(unit)), 0.5)
    join(lambda unit: unit.path if unit.kind == "function" else id(unit), _RENAMED)
    return [*pairs, *((unit, None) for unit in old), *((None, unit) for unit in new)]
