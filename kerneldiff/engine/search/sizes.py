"""The sizes under which a sample is also run."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kerneldiff.discovery import Sample
from kerneldiff.engine.search.variations import Sort, Variation
from kerneldiff.operations import Kind

_LONG = 2048
_WIDEST_HEAD = 512  # Attention and recurrences cost the square of a width or a length.
_MOST_VALUES = 1 << 18  # Other axes give way, so that one can be long.
_NOUNS = {"T": "tokens", "D": "features", "C": "classes", "B": "in the batch", "H": "heads"}
# How small a probability is depends on the vocabulary, and kernels skip or clamp the small ones.
_VOCABULARY_BITS = range(10, 13)
_BATCHED = Variation("a batch axis on every input", Sort.SHAPE, batched=True)


def free_axes(sample: Sample) -> list[str]:
    """The innermost first, since that is the one that kernels tile."""
    axes = (axis for slot in sample.slots for axis in reversed(slot.axes) if axis.isidentifier())
    return list(dict.fromkeys(axes))


def resized(sample: Sample, axis: str, length: int) -> Variation:
    sizes = {axis: length}
    others = [one for one in free_axes(sample) if one != axis]

    def values() -> int:
        varied = replace(sample, sizes={**sample.sizes, **sizes})
        return sum(math.prod(varied.shape(slot)) for slot in sample.slots)

    def current(one: str) -> int:
        return replace(sample, sizes={**sample.sizes, **sizes}).length(one)

    while others and values() > _MOST_VALUES and current(longest := max(others, key=current)) > 2:
        sizes[longest] = current(longest) // 2
        if current(longest) != sizes[longest]:  # Its operation derives it from the others.
            others.remove(longest)
            del sizes[longest]
    return Variation(f"{length} {_NOUNS.get(axis, f'along {axis}')}", Sort.SHAPE, sizes=sizes)


def lengthened(sample: Sample) -> Iterator[Variation]:
    """Each axis of the first input in turn, apart from those of the batch and the heads."""
    for axis in sample.slots[0].axes if sample.slots else ():
        if axis.isidentifier() and axis not in ("B", "H", "G"):
            yield resized(sample, axis, _LONG)


def indivisible(sample: Sample, divisors: Sequence[int]) -> Iterator[Variation]:
    """Even where it can be, since much code takes its values in pairs."""
    for divisor in divisors:
        for axis in [one for one in free_axes(sample) if not sample.length(one) % divisor][:3]:
            yield resized(sample, axis, sample.length(axis) + min(divisor - 1, 2))


def shapes(sample: Sample, tiles: Sequence[int], seed: int) -> Iterator[Variation]:
    """`tiles` are sizes that the changed code names."""
    yield from _remainders(sample, random.Random(seed))
    axes = free_axes(sample)
    if "T" in axes:
        yield Variation("one token", Sort.SHAPE, sizes={"T": 1})
    for tile in (one for one in tiles if one <= _WIDEST_HEAD or "K" not in axes):
        for axis in [one for one in axes if one not in "BHGQ" and sample.length(one) <= tile][:3]:
            yield resized(sample, axis, tile * (1 + (tile > _WIDEST_HEAD)) + tile // 4)
    if any("T" in slot.axes and "B" not in slot.axes for slot in sample.slots) and "B" in axes:
        yield _BATCHED


def _remainders(sample: Sample, stream: random.Random) -> Iterator[Variation]:
    def named(name: str, **sizes: int) -> Variation:
        return Variation(name, Sort.SHAPE, sizes=sizes)

    axes, block, tokens = sample.axes, sample.block, sample.length("T")
    is_sequence = bool(axes & {"T", "S"}) and tokens >= 128 and not axes & {"C"}
    for axis, what in (("C", "classes"), ("D", "features")):
        if axis in axes:
            yield named(f"130 {what}", **{axis: 130})
            if not is_sequence and not axes >= {"C", "D"}:
                yield named(f"5003 {what}", **{axis: 5003})
    if axes >= {"C", "D"}:
        counts = (stream.randrange(1 << bits, 2 << bits) | 1 for bits in _VOCABULARY_BITS)
        yield from (named(f"{count} classes", C=count) for count in counts)
    if is_sequence:
        yield named(f"{2 * block + 1} tokens", T=2 * block + 1)
        yield named(f"{block - 1} tokens", T=block - 1)
        states = tuple(slot.parameter for slot in sample.spare if slot.kind is Kind.STATE)
        if states and "T" in axes:
            yield Variation("one decode step", Sort.INPUT, arrays=states[:1], sizes={"T": 1})
    elif "T" in axes:
        yield named("67 rows", T=67)
    if axes >= {"G", "H"}:
        yield named("grouped heads", H=8, G=2)
    if axes >= {"S", "T"}:
        yield named("more keys than queries", S=2 * tokens)
    if "K" in axes:
        width = sample.length("K")
        yield named("uneven widths", K=width * 3 // 4, V=width * 5 // 4 if "V" in axes else width)
    if is_sequence:
        yield named(f"{6 * block} tokens", T=6 * block, B=1, Q=1)
