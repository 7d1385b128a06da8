"""How much to try: which cases and dtypes each variation gets. Counts, so that runs repeat."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from kerneldiff.discovery.binding import Binding
from kerneldiff.discovery.variations import USUAL, Sort, Variation, is_suspect, variations
from kerneldiff.operations.cases import Case
from kerneldiff.operations.stress import CASES, cases_from_diff


class Effort(IntEnum):
    LIGHT = 0  # A wrapper, a reference, or code of little suspicion.
    FRUGAL = 1  # Each run is slow, as in Triton's interpreter.
    FULL = 2


@dataclass(frozen=True)
class Hints:
    """What the diff suggests for one entry point."""

    words: Collection[str] = ()  # The names that its changed code reads.
    magnitudes: tuple[float, ...] = ()
    scrubbed: bool = False


@dataclass(frozen=True)
class Step:
    variation: Variation
    cases: dict[str, list[Case]]  # By dtype, the binding's widest first.


_MOST_VARIATIONS = {Effort.LIGHT: 3, Effort.FRUGAL: 16, Effort.FULL: 36}


def plan(binding: Binding, hints: Hints, effort: Effort) -> list[Step]:
    """The usual call first, then the most suspect variations."""
    own = binding.operation.cases if binding.operation else ()
    cases = [*own, *cases_from_diff(hints.magnitudes), *CASES]
    key = [case for case in cases if case.key]
    halves = [dtype for dtype in ("bfloat16", "float16") if dtype != binding.dtype]
    is_torch = binding.signature.target.framework == "torch"

    def step(variation: Variation, widest: list[Case], half: list[Case] | None) -> Step:
        chosen = {binding.dtype: widest}
        for dtype in halves if half is not None else ():
            if dtype == "bfloat16":
                chosen[dtype] = half or []
            elif is_torch or variation is USUAL:
                chosen[dtype] = [case for case in cases if case.dtypes == (dtype,)]
                chosen[dtype] += (half or []) if is_torch and effort is Effort.FULL else []
        return Step(variation, chosen)

    def varied(variation: Variation) -> Step:
        suspect = is_suspect(variation, hints.words)
        if effort is Effort.LIGHT:
            return step(variation, key, None)
        if variation.sort >= Sort.BLOCKS:
            return step(variation, key if effort is Effort.FULL else [], None)
        if effort is Effort.FRUGAL:
            return step(variation, key if suspect else [], [] if suspect else None)
        if variation.sort is Sort.MODE or suspect:
            return step(variation, cases if suspect else key, key)
        return step(variation, key, None)

    found = variations(binding, hints.words)
    found.sort(key=lambda one: (not is_suspect(one, hints.words), one.sort < Sort.BLOCKS))
    if effort is Effort.LIGHT:
        found = [one for one in found if is_suspect(one, hints.words) or one.sort is Sort.SHAPE]
    usual = step(USUAL, key, []) if effort is Effort.LIGHT else step(USUAL, cases, key)
    if effort is Effort.FULL:
        usual = step(USUAL, cases, cases)
    return [usual, *map(varied, found[: _MOST_VARIATIONS[effort]])]
