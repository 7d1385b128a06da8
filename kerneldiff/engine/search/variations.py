"""The options, optional inputs, block sizes and shapes under which a sample is also run."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from kerneldiff.discovery import SHARDS, Nature, Parameter, Sample, naming, with_arrays
from kerneldiff.operations import Kind, base
from kerneldiff.worker.protocol import Value


class Sort(IntEnum):
    """The first three change what is computed, or may; the others change only how."""

    MODE = 0
    INPUT = 1
    NUMBER = 2
    BLOCKS = 3
    SHAPE = 4


@dataclass(frozen=True)
class Variation:
    name: str
    sort: Sort = Sort.MODE
    values: Mapping[str, Value] = field(default_factory=dict)
    arrays: tuple[str, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)
    mesh_axis: str | None = None
    after: str = ""  # The variation that it builds on, and whose conventions it keeps.

    @property
    def parameters(self) -> list[str]:
        return [*self.values, *self.arrays, *filter(None, [self.mesh_axis])]

    def apply(self, sample: Sample) -> Sample | None:
        """None where this release's callable lacks one of the parameters."""
        known = {parameter.name for parameter in sample.signature.parameters}
        slots = {slot.parameter for slot in (*sample.slots, *sample.spare)}
        if not (known.issuperset(self.parameters) and slots.issuperset(self.arrays)):
            return None
        sample = with_arrays(sample, self.arrays)
        return replace(
            sample,
            values={**sample.values, **self.values},
            sizes={**sample.sizes, **self.sizes},
            mesh_axis=self.mesh_axis or sample.mesh_axis,
        )

    def __and__(self, other: "Variation") -> "Variation":
        return Variation(
            f"{self.name}, {other.name}",
            min(self.sort, other.sort),
            {**self.values, **other.values},
            self.arrays + other.arrays,
            {**self.sizes, **other.sizes},
            self.mesh_axis or other.mesh_axis,
        )


USUAL = Variation("")

_NUMBERS: tuple[tuple[str, tuple[Value, ...]], ...] = (
    (base.EPSILON_NAMES + r"|\w*mask_value|ignored?_index|.*(_id|idx|bits|splits?)", ()),
    (r"temperature|temp|tau", (3.0,)),
    (base.SOFT_CAP_NAMES, (5.0,)),
    (r"\w*smoothing", (0.1,)),
    (r"z_loss\w*|lse_square_scale", (0.01,)),
    (r"(jsd_)?beta", (0.2, 0.0, 1.0)),
    (base.SCALE_NAMES, (0.3,)),
    (r"\w*window(_size)?", (24,)),
)
_LONG = 2048
_TOGETHER = (Kind.SEGMENTS, Kind.OFFSETS, Kind.POSITIONS)  # For queries and for keys.


def variations(sample: Sample, suspect_words: Collection[str]) -> list[Variation]:
    """`suspect_words` are the names that the changed code reads, in snake case."""
    settings = [one for p in sample.signature.parameters for one in _settings(sample, p)]
    singles = [*settings, *_optional_arrays(sample)]
    suspects = [one for one in singles if is_suspect(one, suspect_words)]
    pairs = [
        first & second
        for first, second in itertools.combinations(suspects, 2)
        if not set(first.parameters) & set(second.parameters)
    ]
    sharded = list(_sharded(sample, settings))
    shapes = list(_shapes(sample))
    ragged = [
        replace(suspect & shape, sort=Sort.SHAPE, after=suspect.name)
        for suspect in suspects[:2]
        for shape in shapes[:1]
    ]
    return [*singles, *sharded, *_blocks(sample), *shapes, *pairs[:4], *ragged]


def lengthened(sample: Sample) -> Iterator[Variation]:
    """Each axis of the first input in turn, apart from those of the batch and the heads."""
    for axis in sample.slots[0].axes if sample.slots else ():
        if axis.isidentifier() and axis not in ("B", "H", "G"):
            name = {"T": "tokens", "D": "features", "C": "classes"}.get(axis, f"along {axis}")
            yield Variation(f"{_LONG} {name}", Sort.SHAPE, sizes={axis: _LONG})


def is_suspect(variation: Variation, words: Collection[str]) -> bool:
    keys = [naming.snake_case(name.rpartition(".")[2]) for name in variation.parameters]
    return any(key in words or f"has_{key}" in words or f"use_{key}" in words for key in keys)


def _settings(sample: Sample, parameter: Parameter) -> Iterator[Variation]:
    if naming.PLUMBING.fullmatch(parameter.key) or naming.MESH_AXIS.fullmatch(parameter.key):
        return
    current = sample.values.get(parameter.name, parameter.default)
    alternatives: tuple[Value, ...] = ()
    sort = Sort.MODE
    if parameter.nature is Nature.BOOL:
        # Asking for less, or for more of the same, finds nothing new.
        alternatives = () if re.match("return|output", parameter.key) else (not current,)
    elif parameter.nature is Nature.TEXT:
        alternatives = parameter.choices[:5]
    elif parameter.nature in (Nature.FLOAT, Nature.INT) and not parameter.is_block:
        alternatives, sort = _numbers(parameter, current), Sort.NUMBER
    for value in alternatives:
        if value != current:
            yield Variation(f"{parameter.key}={value}", sort, {parameter.name: value})


def _numbers(parameter: Parameter, current: Value) -> tuple[Value, ...]:
    for names, values in _NUMBERS:
        if re.fullmatch(names, parameter.key):
            only_pairs = re.match(r"(?i)(optional\[)?tuple", parameter.annotation)
            return ((24, 0),) if only_pairs else values
    if parameter.nature is Nature.INT or not isinstance(current, (float, int, type(None))):
        return ()
    return (current / 4,) if current else (0.25,)


def _optional_arrays(sample: Sample) -> Iterator[Variation]:
    groups: dict[object, list[str]] = {}
    for slot in sample.spare:
        groups.setdefault(slot.kind if slot.kind in _TOGETHER else slot, []).append(slot.parameter)
    for names in groups.values():
        yield Variation(f"with {names[0]}", Sort.INPUT, arrays=tuple(names))


def _sharded(sample: Sample, settings: list[Variation]) -> Iterator[Variation]:
    if sample.signature.target.framework != "jax" or sample.mesh_axis:
        return
    if not sample.operation or not sample.operation.sharded_axis:
        return
    for parameter in sample.signature.parameters:
        if naming.MESH_AXIS.fullmatch(parameter.key):
            sharded = Variation(f"{SHARDS} shards", mesh_axis=parameter.name)
            yield sharded
            # Sharded code is a second implementation, with its own handling of each option.
            for setting in settings:
                if not setting.name.startswith(("reduction", "beta")):
                    yield sharded & setting
            return


def _blocks(sample: Sample) -> Iterator[Variation]:
    blocks = [p for p in sample.signature.parameters if p.is_block and "tuple" not in p.annotation]
    small = sample.block if sample.block > 64 else 16
    if len(blocks) > 1:
        for first, name in enumerate(("unequal blocks", "unequal blocks, reversed")):
            values = {p.name: small << (index + first) % 2 for index, p in enumerate(blocks)}
            yield Variation(name, Sort.BLOCKS, values)
    elif blocks and small < sample.block:
        yield Variation(f"{blocks[0].key}={small}", Sort.BLOCKS, {blocks[0].name: small})
    own = {p.name: p.default for p in blocks if p.default and p.name in sample.values}
    if own and "T" in sample.axes and sample.length("T") >= 128 and max(own.values()) <= 256:
        yield Variation("default blocks", Sort.BLOCKS, own, sizes={"T": max(own.values()) * 2})


def _shapes(sample: Sample) -> Iterator[Variation]:
    def resized(name: str, **sizes: int) -> Variation:
        return Variation(name, Sort.SHAPE, sizes=sizes)

    axes, block, tokens = sample.axes, sample.block, sample.length("T")
    is_sequence = bool(axes & {"T", "S"}) and tokens >= 128 and not axes & {"C"}
    for axis, what in (("C", "classes"), ("D", "features")):
        if axis in axes:
            yield resized(f"130 {what}", **{axis: 130})
            if not is_sequence and not axes >= {"C", "D"}:
                yield resized(f"5003 {what}", **{axis: 5003})
    if is_sequence:
        yield resized(f"{2 * block + 1} tokens", T=2 * block + 1)
        yield resized(f"{block - 1} tokens", T=block - 1)
        states = tuple(slot.parameter for slot in sample.spare if slot.kind is Kind.STATE)
        if states and "T" in axes:
            yield Variation("one decode step", Sort.INPUT, arrays=states[:1], sizes={"T": 1})
    elif "T" in axes:
        yield resized("67 rows", T=67)
    if axes >= {"G", "H"}:
        yield resized("grouped heads", H=4, G=2)
    if axes >= {"S", "T"}:
        yield resized("more keys than queries", S=2 * tokens)
    if "K" in axes:
        width = sample.length("K")
        yield resized("uneven widths", K=width * 3 // 4, V=width * 5 // 4 if "V" in axes else width)
    if is_sequence:
        yield resized(f"{6 * block} tokens", T=6 * block, B=1, Q=1)
