"""The options, optional inputs, block sizes and habits under which a sample is also run."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from kerneldiff.discovery import SHARDS, Nature, Parameter, Sample, Slot, naming, with_arrays
from kerneldiff.operations import WEIGHTS, Kind, base
from kerneldiff.worker.protocol import OPTIMISE, Value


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
    traits: Mapping[str, Any] = field(default_factory=dict)  # Other fields of the sample.
    unset: tuple[str, ...] = ()  # Left to each release's own default.
    batched: bool = False  # Inputs that all rows of a batch share get a row each.
    cues: tuple[str, ...] = ()  # Words in changed code that call for it.
    dtype: str = ""  # The only one in which it makes a difference.
    count: int = 1  # Of the ways in which it departs from the usual call.

    @property
    def parameters(self) -> list[str]:
        return [*self.values, *self.arrays, *filter(None, [self.mesh_axis]), *self.unset]

    def apply(self, sample: Sample) -> Sample | None:
        """None where this release's callable lacks one of the parameters."""
        known = {parameter.name for parameter in sample.signature.parameters}
        slots = {slot.parameter for slot in (*sample.slots, *sample.spare)}
        if not (known.issuperset(self.parameters) and slots.issuperset(self.arrays)):
            return None
        sample = with_arrays(sample, self.arrays)
        values, sizes = {**sample.values, **self.values}, dict(self.sizes)
        if "T" in sizes and sample.sizes.get("S") == sample.length("T"):
            sizes.setdefault("S", sizes["T"])  # A real call had as many keys as queries.
        nones = {name for name, value in self.values.items() if value is None}
        omitted = tuple(slot for slot in sample.slots if slot.parameter in nones)
        given = tuple(slot for slot in sample.slots if slot.parameter not in nones)
        return replace(
            sample.resized(sizes),
            slots=tuple(map(_with_batch, given)) if self.batched else given,
            spare=sample.spare + omitted,
            values={name: value for name, value in values.items() if name not in self.unset},
            mesh_axis=self.mesh_axis or sample.mesh_axis,
            **self.traits,
        )

    def goes_with(self, other: "Variation") -> bool:
        ours, theirs = ({*one.parameters, *one.sizes, *one.traits} for one in (self, other))
        return ours.isdisjoint(theirs) and self.name != other.name

    def __and__(self, other: "Variation") -> "Variation":
        if not self.count:
            return other
        return Variation(
            f"{self.name}, {other.name}",
            min(self.sort, other.sort),
            {**self.values, **other.values},
            self.arrays + other.arrays,
            {**self.sizes, **other.sizes},
            self.mesh_axis or other.mesh_axis,
            traits={**self.traits, **other.traits},
            unset=self.unset + other.unset,
            batched=self.batched or other.batched,
            count=self.count + other.count,
        )

    def then(self, shape: "Variation") -> "Variation":
        return replace(self & shape, sort=Sort.SHAPE, after=self.name)


def _with_batch(slot: Slot) -> Slot:
    if "T" not in slot.axes or "B" in slot.axes or slot.seen:
        return slot
    return replace(slot, axes=("B", *slot.axes[slot.axes[0] == "1" :]))


USUAL = Variation("", count=0)
TRAINING = Variation("in training", traits={"training": True}, cues=("training",))
_OWN_WEIGHTS = Variation("its own initial weights", traits={"own_weights": True}, cues=("init",))
_OF_DTYPES = ("dtype", "astype", "type_as", "float", "autocast")
_WIDE_WEIGHTS = Variation(
    "float32 weights", Sort.BLOCKS, traits={"wide_weights": True}, cues=_OF_DTYPES, dtype="bfloat16"
)
LOSS_SCALE = Variation(
    "a scaled incoming gradient",
    Sort.BLOCKS,
    traits={"cotangent_layout": "scaled"},
    cues=("clip", "clamp", "minimum", "maximum"),
)
_OF_STRIDES = ("contiguous", "stride", "strides", "view", "reshape", "ensure_contiguous")

_NUMBERS: tuple[tuple[str, tuple[Value, ...]], ...] = (
    (base.EPSILON_NAMES + rf"|{base.IGNORE_NAMES}|\w*mask_value|.*(_id|idx|bits|splits?)", ()),
    (r"temperature|temp|tau", (3.0,)),
    (base.SOFT_CAP_NAMES, (5.0,)),
    (r"\w*smoothing", (0.1,)),
    (r"z_loss\w*|lse_square_scale", (0.01,)),
    (r"(jsd_)?beta", (0.2, 0.0, 1.0)),
    (base.SCALE_NAMES, (0.3,)),
    (r"\w*window(_size)?", (24,)),
)
_TOGETHER = (Kind.SEGMENTS, Kind.OFFSETS, Kind.POSITIONS)  # For queries and for keys.


def variations(sample: Sample, suspect_words: Collection[str]) -> list[Variation]:
    """`suspect_words` are the names that the changed code reads, in snake case."""
    settings = [one for p in sample.signature.parameters for one in _settings(sample, p)]
    singles = [*settings, *_counts(sample, suspect_words), *_optional_arrays(sample)]
    suspects = [one for one in singles if is_suspect(one, suspect_words)]
    pairs = [
        first & second
        for first, second in itertools.combinations(suspects, 2)
        if not set(first.parameters) & set(second.parameters)
    ]
    return [*singles, *_sharded(sample, settings), *_blocks(sample), *pairs[:4]]


def habits(sample: Sample, public: bool, words: Collection[str]) -> Iterator[Variation]:
    """What callers do besides choosing arguments."""
    if sample.signature.method == OPTIMISE or sample.signature.target.patches:
        return
    if sample.signature.constructed:
        yield from [] if sample.training else [TRAINING]
        yield from [] if sample.own_weights else [_OWN_WEIGHTS]
        if not sample.earlier:
            yield Variation("a second call", Sort.BLOCKS, traits={"earlier": ({},)})
            for setting in _counts(sample, words):
                if "." not in setting.parameters[0]:
                    name, earlier = f"after a call with {setting.name}", (setting.values,)
                    yield Variation(name, Sort.BLOCKS, traits={"earlier": earlier})
    if public and sample.signature.target.framework != "jax":
        for layout in ("transposed", "sliced"):
            name = f"{layout} inputs"
            yield Variation(name, Sort.BLOCKS, traits={"layout": layout}, cues=_OF_STRIDES)
        traits = {"cotangent_layout": "sliced"}
        yield Variation("a sliced incoming gradient", Sort.BLOCKS, traits=traits, cues=_OF_STRIDES)


def mixed_precision(sample: Sample) -> Iterator[Variation]:
    """The two ways in which models train in it."""
    if sample.signature.constructed or any(slot.kind in WEIGHTS for slot in sample.slots):
        yield _WIDE_WEIGHTS
    if sample.signature.target.framework == "torch" and sample.dtype == "float32":
        yield Variation("under autocast", Sort.BLOCKS, traits={"autocast": True}, cues=_OF_DTYPES)


def is_suspect(variation: Variation, words: Collection[str]) -> bool:
    keys = [naming.snake_case(name.rpartition(".")[2]) for name in variation.parameters]
    spellings = (f"{lead}{key}" for key in keys for lead in ("", "has_", "use_", "is_"))
    return any(word in words for word in (*spellings, *variation.cues))


def _counts(sample: Sample, words: Collection[str]) -> Iterator[Variation]:
    """Whole numbers that are zero unless given, such as an offset, where the edits read them."""
    for parameter in sample.signature.parameters:
        is_zero = sample.values.get(parameter.name, parameter.default) == 0
        is_count = parameter.nature is Nature.INT and not re.search("axis|dim|index", parameter.key)
        if is_count and is_zero and parameter.key in words:
            yield Variation(f"{parameter.key}=5", Sort.NUMBER, {parameter.name: 5})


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
