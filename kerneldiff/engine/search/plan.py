"""How much to try: which cases and dtypes each variation gets. Counts, so that runs repeat."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from kerneldiff.discovery import Sample
from kerneldiff.engine.search.variations import (
    USUAL,
    Sort,
    Variation,
    is_suspect,
    lengthened,
    variations,
)
from kerneldiff.operations import CASES, SAME_SIGN, Case, cases_from_diff

Cases = dict[str, list[Case]]  # By dtype, the sample's widest first.


class Effort(IntEnum):
    GLANCE = 0  # One program: an unchanged wrapper of a kernel that is checked.
    LIGHT = 1  # A reference, or code of little suspicion.
    FRUGAL = 2  # Each run is slow, as in Triton's interpreter.
    FULL = 3


@dataclass(frozen=True)
class Hints:
    """What the diff suggests for one entry point."""

    words: Collection[str] = ()  # The names that its changed code reads.
    magnitudes: tuple[float, ...] = ()
    scrubbed: bool = False
    recast: bool = False  # A dtype changed, which shows only in a narrow one.
    changed: frozenset[tuple[str, str]] = frozenset()  # Each function's path and bare name.


@dataclass(frozen=True)
class Step:
    variation: Variation
    cases: Cases
    on_new_path: Cases  # In their place, if it is the first to run some changed function.
    gradients: bool = True


# A custom gradient has a forward pass of its own, and inference often takes another kernel.
_INFERENCE = Variation("without gradients", Sort.SHAPE)
_BACKWARD = re.compile("bwd|backward|vjp|grad")
_MOST_VARIATIONS = {Effort.LIGHT: 3, Effort.FRUGAL: 16, Effort.FULL: 36}


def plan(sample: Sample, confirmed: bool, hints: Hints, effort: Effort) -> list[Step]:
    """The usual call first, then the most suspect variations."""
    own = sample.operation.cases if sample.operation and confirmed else ()
    cases = [*own, *cases_from_diff(hints.magnitudes), *CASES]
    key = [case for case in cases if case.key]
    halves = [dtype for dtype in ("bfloat16", "float16") if dtype != sample.dtype]
    is_torch = sample.signature.target.framework == "torch"

    def by_dtype(widest: list[Case], half: list[Case] | None, usual: bool = False) -> Cases:
        chosen = {sample.dtype: widest}
        for dtype in halves if half is not None else ():
            if dtype == "bfloat16":
                chosen[dtype] = half or []
            elif is_torch or usual:
                chosen[dtype] = [case for case in cases if case.dtypes == (dtype,)]
                chosen[dtype] += (half or []) if is_torch and effort is Effort.FULL else []
        return chosen

    if effort is Effort.GLANCE:
        return [Step(USUAL, by_dtype(key, None), by_dtype(key, None))]
    thorough = {
        Effort.LIGHT: by_dtype(key, None),
        Effort.FRUGAL: by_dtype(key, []),
        Effort.FULL: by_dtype(cases, key),
    }[effort]
    brief = by_dtype([] if effort is Effort.FRUGAL else key, None)

    def varied(variation: Variation) -> Step:
        suspect = variation.sort < Sort.BLOCKS and is_suspect(variation, hints.words)
        # PyTorch compiles nothing, so another dtype costs little there.
        worthwhile = is_torch or hints.recast or not hints.changed
        if variation.sort is Sort.MODE and effort is Effort.FULL and worthwhile and not suspect:
            return Step(variation, by_dtype(key, key), thorough)
        # Gradients double the cost of compiling for each new shape.
        backward = not hints.changed or any(_BACKWARD.search(name) for _, name in hints.changed)
        gradients = is_torch or backward or variation.sort is not Sort.SHAPE
        return Step(variation, thorough if suspect else brief, thorough, gradients)

    found = variations(sample, hints.words)
    found.sort(key=lambda v: (not is_suspect(v, hints.words), bool(v.after), v.sort < Sort.BLOCKS))
    if effort is Effort.LIGHT:
        shapes = [one for one in found if one.sort is Sort.SHAPE and not one.after]
        found = [*[one for one in found if is_suspect(one, hints.words)][:2], *shapes]
    half = {Effort.LIGHT: [], Effort.FRUGAL: key, Effort.FULL: cases}[effort]
    usual = by_dtype(key if effort is Effort.LIGHT else cases, half, usual=True)
    inference = Step(_INFERENCE, brief, thorough, gradients=False)
    steps = [Step(USUAL, usual, usual), inference, *map(varied, found[: _MOST_VARIATIONS[effort]])]
    if hints.recast and not confirmed and effort is Effort.FULL:
        # A narrow accumulator shows only over many terms, and any axis may be the one summed.
        plain = by_dtype([], [SAME_SIGN])
        steps += [Step(one, plain, plain, gradients=False) for one in lengthened(sample)]
    return steps
