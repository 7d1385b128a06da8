"""A recorded call, as a sample."""

import contextlib
import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from weakref import WeakValueDictionary

import numpy as np

from kerneldiff.discovery import (
    CONSTRUCTOR,
    INPUT_DTYPE,
    Nature,
    NotCallable,
    Observation,
    Parameter,
    Sample,
    Signature,
    Size,
    Slot,
    naming,
    propose,
    read_signature,
)
from kerneldiff.engine.samples.drawing import MOST_ON_DEVICE, draw
from kerneldiff.engine.samples.lengths import Lengths
from kerneldiff.engine.samples.recordings import (
    RecordedCall,
    Stored,
    StoredArray,
    StoredFields,
    StoredItems,
    StoredObject,
    StoredWord,
    within,
)
from kerneldiff.engine.samples.thresholds import thresholds
from kerneldiff.model import Origin
from kerneldiff.operations import FORMATS, INTEGERS, ORDINARY, Kind, number_format
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import (
    Build,
    DType,
    Namespace,
    RandomKey,
    Reference,
    Target,
    Tensor,
    Value,
)

FOR_AN_INTERPRETER = 1 << 17  # Elements.
_USABLE_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|float8_\w+")
_SEEN: WeakValueDictionary[object, Tensor] = WeakValueDictionary()
_NOT_A_LENGTH = re.compile(r"ax[ei]s|.*(index|idx|_id|window\w*|seed|warps|stages|layers|steps?)")
_A_LENGTH = re.compile(r".*(_size|_dims?|len(gth)?|heads?|features|channels|shape|groups)")
_NATURES = {bool: Nature.BOOL, int: Nature.INT, float: Nature.FLOAT, str: Nature.TEXT}
_RANGES = {
    Kind.LOG_DECAY: (-math.inf, 0.0),
    Kind.LOG_PROBABILITIES: (-math.inf, 0.0),
    Kind.RATE: (-math.inf, 0.0),
    Kind.DECAY: (0.0, 1.0),
    Kind.FRACTION: (0.0, 1.0),
    Kind.PROBABILITIES: (0.0, 1.0),
    Kind.BINARY: (0.0, 1.0),
    Kind.POSITIVE: (0.0, math.inf),
}


def sample_of(
    call: RecordedCall, code: CodeIndex, definition: Definition, origin: Origin, budget: float
) -> Sample:
    """With about `budget` elements at most. Raises `NotCallable`."""
    return _Conversion(call, code, definition, origin, budget).sample()


class _Conversion:
    def __init__(
        self,
        call: RecordedCall,
        code: CodeIndex,
        definition: Definition,
        origin: Origin,
        budget: float,
    ) -> None:
        self._call, self._origin = call, origin
        construct = call.construct_with or {}
        self._given = call.arguments | {CONSTRUCTOR + k: v for k, v in construct.items()}
        everything = list(within(self._given))
        arrays = [one for _, one in everything if isinstance(one, StoredArray)]
        floats = [one for one in arrays if one.is_float and one.shape]
        if not call.arrays or not floats:
            raise NotCallable("it was given no array of floats")
        if odd := [one.dtype for one in arrays if not _USABLE_DTYPE.fullmatch(one.dtype)]:
            raise NotCallable(f"it was given an array of {odd[0]}")
        self._main = call.main or floats[0]
        if {one.dtype for one in call.weights.values() if one.is_float} - {self._main.dtype}:
            raise NotCallable("its weights are not of its input's dtype")
        self._static = _static_signature(call, code, definition)
        self._target = Target(
            definition.module, definition.qualname, call.framework, definition.path
        )

        counts = {n for name, n in everything if type(n) is int and _may_be_length(name, n)}
        floats = [self._main, *(one for one in floats if one is not self._main)]
        self._lengths = Lengths(
            [one.shape for one in (*floats, *call.weights.values())],
            [one.shape for one in arrays if not (one.is_float and one.shape)],
            counts,
        )
        inputs = {n for one in arrays for n in one.shape}
        hidden = {n for one in call.weights.values() for n in one.shape} - inputs - counts
        self._new = self._lengths.shrunk(
            budget, thresholds(code, definition), hidden - self._lengths.relations.keys()
        )
        if self._lengths.cost(self._new) > max(min(16 * budget, 4 * MOST_ON_DEVICE), 0):
            raise NotCallable("its arrays are too large, and could not be shrunk")
        # The search resizes only slots, so what is inside a list or an object keeps its size.
        nested = [one for one in arrays if not any(one is slot for slot in call.arrays.values())]
        self._fixed = {n: str(self._new[n]) for one in nested for n in one.shape}

    def sample(self) -> Sample:
        fits = [found for one in self._proposals() if (found := self._fit(one))]
        return min(fits, key=_oddity) if fits else self._built(None, self._letters(), {})

    def _proposals(self) -> Iterator[Sample]:
        with contextlib.suppress(NotCallable):
            if self._static and not self._fixed:
                proposals = propose(self._static)
                yield from takewhile(lambda one: one.operation and not one.tentative, proposals)

    def _fit(self, proposal: Sample) -> Sample | None:
        """The call as this proposal sees it, if its shapes and ranges allow that."""
        assert proposal.operation
        arrays, inputs = self._call.arrays, {spec.role: spec for spec in proposal.operation.inputs}
        sizes: dict[str, int] = {}
        for slot in (one for one in (*proposal.slots, *proposal.spare) if one.role in inputs):
            if not (array := arrays.get(slot.parameter)):
                if inputs[slot.role].required:
                    return None
                continue
            if len(slot.axes) != len(array.shape) or not _can_be(slot.kind, array):
                return None
            for axis, length in zip(slot.axes, array.shape, strict=True):
                letter, _, extra = axis.partition("+")
                length -= int(extra or 0)
                if sizes.setdefault(letter, 1 if letter == "1" else length) != length:
                    return None
        names = {length: letter for letter, length in reversed(sizes.items()) if length > 1}
        new = {axis: self._new.get(n) or self._new[n + 1] - 1 for axis, n in sizes.items() if n}
        return self._built(proposal, names, new)

    def _letters(self) -> dict[int, str]:
        """The main input's axes get the letters that stress cases and variations know."""
        shape = self._main.shape
        letters = {1: "D", 2: "TD", 3: "BTD", 4: "BTHK"}.get(len(shape), "")
        if len(shape) == 4 and shape[2] > shape[1]:
            letters = "BHTK"
        pairs = zip(shape, letters, strict=False)
        return {n: letter for n, letter in pairs if n > 1 and n not in self._lengths.relations}

    def _built(self, known: Sample | None, names: dict[int, str], sizes: dict[str, int]) -> Sample:
        self._axes = self._lengths.axes(names | self._fixed)
        sizes = {
            axis: self._new[n] for n, axis in self._axes.items() if axis.isidentifier()
        } | sizes
        roles = {spec.role for spec in known.operation.inputs} if known and known.operation else ()
        slots = (*known.slots, *known.spare) if known else ()
        tied = {slot.parameter: slot for slot in slots if slot.role in roles}
        arrays = self._call.arrays
        order = [*(name for name in tied if name in arrays), *(n for n in arrays if n not in tied)]
        shapes = ", ".join("×".join(map(str, one.shape)) for one in arrays.values() if one.shape)
        self._bare = Sample(
            label=f"{self._origin}: {shapes} ({self._call.key})",
            signature=self._signature(),
            operation=known.operation if known else None,
            slots=tuple(self._slot(name, arrays[name], tied.get(name)) for name in order),
            spare=tuple(slot for name, slot in tied.items() if name not in arrays),
            values={},
            sizes=sizes,
            dtype="float32" if number_format(self._main.dtype).quantised else self._main.dtype,
            origin=self._origin,
            training=self._call.training,
            cotangent_layout=_cotangent_layout(self._call),
        )
        plain = {name: value for name, value in self._given.items() if name not in arrays}
        return replace(self._bare, values=self._values(plain))

    def _signature(self) -> Signature:
        stated = self._static.parameters if self._static else ()
        own = {p.name: p for p in stated if p.name.rpartition(".")[0] in ("", "self")}
        for name, value in self._given.items():
            nature = _NATURES.get(type(value), Nature.OTHER)
            parameter = own.get(name) or Parameter(name, nature, required=True, variadic=True)
            is_array = name in self._call.arrays
            own[name] = replace(parameter, nature=Nature.ARRAY) if is_array else parameter
        constructed = self._call.construct_with is not None
        docstring = self._static.docstring if self._static else ""
        return Signature(self._target, tuple(own.values()), constructed, {}, docstring)

    def _slot(self, name: str, array: StoredArray, tied: Slot | None) -> Slot:
        found, total = array.statistics, ""
        below: tuple[str, ...] = ()
        kind = tied.kind if tied else _kind(name, array)
        if found and kind in INTEGERS:
            added = round(found.mean * array.size)
            is_list = len(array.shape) == 1
            if is_list and found.ascending and found.low == 0 and found.high in self._lengths.all:
                kind, total = Kind.OFFSETS, self._axes[int(found.high)]
            elif is_list and kind is Kind.GROUP_SIZES and added in self._axes:
                total = self._axes[added]
            elif kind in (Kind.OFFSETS, Kind.GROUP_SIZES):
                kind = Kind.INDICES  # Whatever its name, it does not span an axis.
            if kind is Kind.LENGTHS and found.high in self._lengths.all:
                total = self._axes[int(found.high)]
            below = tuple(self._axes[n] for n in self._lengths.all if n > found.high)
        follows = array.dtype == self._main.dtype and kind not in FORMATS
        dtype = "" if follows else array.dtype
        observed = Observation(array.shape, dtype, array.strides, found, total, below)
        seen = _seen(array)
        # A test of the forward pass alone still shows how to call the backward one.
        wanted = [one.gradient for one in self._call.arrays.values()]
        gradient = array.gradient or (self._origin is Origin.TESTS and not any(wanted))
        gradient &= array.is_float and bool(array.shape) and (not tied or tied.gradient)
        axes = tied.axes if tied else tuple(self._axes[n] for n in array.shape)
        return Slot(name, tied.role if tied else name, kind, axes, gradient, seen, observed)

    def _values(self, given: Mapping[str, Stored]) -> dict[str, Value]:
        return {name: self._value(name, value) for name, value in given.items()}

    def _value(self, name: str, value: Stored) -> Value:
        match value:
            case bool():
                return value
            case int() if value > 1 and value in self._axes and _may_be_length(name, value):
                return Size(self._axes[value])
            case StoredArray():
                alone = replace(self._bare, operation=None, slots=(self._slot(name, value, None),))
                if not (inputs := draw(alone, ORDINARY, self._main.dtype)):
                    raise NotCallable(f"nothing could be drawn for `{name}`")
                return inputs[name]
            case StoredItems():
                items = [self._value(name, item) for item in value.items]
                return items if value.type == "list" else tuple(items)
            case StoredFields():
                fields = self._values(value.fields)
                return fields if value.type == "dict" else Namespace(fields)
            case StoredObject():
                named = Reference(value.module, value.qualname)
                return named if value.type == "name" else Build(named, self._values(value.fields))
            case StoredWord(type="dtype"):
                return INPUT_DTYPE if value.name == self._main.dtype else DType(value.name)
            case StoredWord(type="float"):
                return {"inf": math.inf, "-inf": -math.inf}.get(value.name, math.nan)
            case StoredWord():
                return RandomKey()
        return value


def _static_signature(
    call: RecordedCall, code: CodeIndex, definition: Definition
) -> Signature | None:
    try:
        signature = read_signature(code, definition)
    except NotCallable:
        return None
    return signature if signature.constructed == (call.construct_with is not None) else None


def _may_be_length(name: str, value: int) -> bool:
    """A small number equals some length by chance, so it must also be named like one."""
    key = naming.snake_case(name.rpartition(".")[2])
    if naming.BLOCK.fullmatch(key) or _NOT_A_LENGTH.fullmatch(key):
        return False
    return value > 8 or (key != "dim" and bool(naming.axis_named(key) or _A_LENGTH.fullmatch(key)))


def _can_be(kind: Kind, array: StoredArray) -> bool:
    if kind in FORMATS:
        ours, theirs = number_format(FORMATS[kind]), number_format(array.dtype)
        return ours.quantised == theirs.quantised or kind is Kind.ZERO_POINT
    if array.is_float == (kind in (*INTEGERS, Kind.MASK)):
        return False
    if not (found := array.statistics):
        return True
    low, high = (0.0, 1.0) if kind is Kind.MASK else _RANGES.get(kind, (-math.inf, math.inf))
    if kind is Kind.PROBABILITIES and not np.isclose(found.mean * array.shape[-1], 1, atol=0.02):
        return False
    if kind is Kind.BINARY and not np.isclose(found.spread**2, found.mean * (1 - found.mean)):
        return False
    return low <= found.low and found.high <= high


def _kind(name: str, array: StoredArray) -> Kind:
    if array.dtype == "bool":
        return Kind.MASK
    if array.dtype.startswith("float8"):
        return Kind.E5M2 if "e5m2" in array.dtype else Kind.E4M3
    kind = naming.array_kind(key := naming.snake_case(name))
    if kind is None and array.statistics:  # `g_slow` is another gate, if its values agree.
        kind = stem if (stem := naming.array_kind(key.partition("_")[0])) in _RANGES else None
    if kind is Kind.GAIN and len(array.shape) > 1:
        kind = Kind.MATRIX
    if kind and array.shape and _can_be(kind, array):
        return kind
    if not array.is_float:
        return Kind.INDICES
    return Kind.ACTIVATION if array.shape else Kind.BIAS


def _oddity(sample: Sample) -> bool:
    """Shapes alone do not tell tokens from heads, but there are seldom more heads."""
    lengths = {
        axis: length
        for slot in sample.slots
        if slot.observed
        for axis, length in zip(slot.axes, slot.observed.shape, strict=True)
    }
    return lengths.get("H", 0) > lengths.get("T", math.inf)


def _cotangent_layout(call: RecordedCall) -> str:
    for strides in (one.strides for one in call.gradients.values() if one.strides):
        in_order = sorted(strides, reverse=True) == list(strides)
        return "broadcast" if 0 in strides else "sliced" if in_order else "transposed"
    return ""


def _seen(array: StoredArray) -> Tensor | None:
    """Seeded tests, and a wrapper's parts, pass the same values again and again."""
    if not (values := array.values):
        return None
    key = array.dtype, values.dtype, values.shape, hashlib.sha256(values.base64.encode()).digest()
    return _SEEN.setdefault(key, Tensor(values.array, array.dtype))
