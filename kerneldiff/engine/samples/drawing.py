"""The bytes that a case gives a sample, and the call that carries them."""

import hashlib
import math
import zlib
from collections.abc import Mapping
from functools import lru_cache

import ml_dtypes
import numpy as np

from kerneldiff.discovery import CONSTRUCTOR, INPUT_DTYPE, SHARDS, Sample, Size, Slot
from kerneldiff.operations import INTEGERS, Case, Draft, Field, Kind, encode, ordinary
from kerneldiff.worker.protocol import (
    Array,
    Build,
    Call,
    DType,
    Namespace,
    Sharding,
    Tensor,
    Value,
)

Inputs = Mapping[str, Tensor]  # By parameter.
_MESH_AXIS = "shards"
_MOST_VALUES = 1 << 21


@np.errstate(all="ignore")
def draw(sample: Sample, case: Case, dtype: str) -> Inputs | None:
    """None when the case's values do not fit the dtype, or the guessed shapes are absurd."""
    size = sum(math.prod(sample.shape(slot)) for slot in sample.slots if not slot.seen)
    if size > _MOST_VALUES:
        return None
    sizes = sample.all_sizes()
    if "C" not in sample.axes and sample.slots and sample.slots[0].axes:
        sizes["C"] = sample.shape(sample.slots[0])[-1]
    fields = []
    for slot in sample.slots:
        if slot.seen:
            values = _fitted(slot.seen.data, sample.shape(slot))
        else:
            values = _ordinary(slot.role, slot.kind, sample.shape(slot), tuple(sizes.items()))
        fields.append(Field(slot.role, slot.kind, slot.axes, values.copy()))
    draft = Draft(fields, sample.options(), dtype, np.random.default_rng(0))
    case.bend(draft, case.magnitude)
    if sample.operation and sample.operation.confine:
        sample.operation.confine(draft)
    inputs = {}
    for slot, field in zip(sample.slots, fields, strict=True):
        exact = np.asarray(encode(slot.kind, field.values))
        name = slot.seen.dtype if slot.seen else _dtype_of(sample, slot, dtype)
        inputs[slot.parameter] = Tensor(rounded(exact, name), name)
        if (np.isfinite(exact) & ~np.isfinite(inputs[slot.parameter].data)).any():
            return None
    return inputs


def layout(sample: Sample) -> str:
    """Samples that agree in this get the same inputs, and the same answers from a definition."""
    operation = sample.operation and sample.operation.name
    sizes, framework = sorted(sample.sizes.items()), sample.signature.target.framework
    seen = [id(slot.seen) for slot in sample.slots if slot.seen]
    return repr((operation, sample.slots, seen, sizes, sample.options(), framework))


def _fitted(values: Array, shape: tuple[int, ...]) -> Array:
    places = (np.arange(new) % old for new, old in zip(shape, values.shape, strict=True))
    return values if values.shape == shape else values[np.ix_(*places)]


@lru_cache(maxsize=32)
def _ordinary(
    role: str, kind: Kind, shape: tuple[int, ...], sizes: tuple[tuple[str, int], ...]
) -> Array:
    return ordinary(kind, shape, dict(sizes), np.random.default_rng(zlib.crc32(role.encode())))


@np.errstate(all="ignore")
def rounded(values: Array, dtype: str) -> Array:
    if hasattr(ml_dtypes, dtype):
        return np.asarray(values).astype(getattr(ml_dtypes, dtype)).astype(np.float32)
    return np.asarray(values).astype(dtype)


def _dtype_of(sample: Sample, slot: Slot, dtype: str) -> str:
    torch = sample.signature.target.framework == "torch"
    if slot.kind is Kind.MASK:
        return "bool"
    if slot.kind in INTEGERS:
        return "int64" if torch and slot.kind in (Kind.LABELS, Kind.INDICES) else "int32"
    # Models keep these in float32 whatever the activations' dtype, and some kernels insist.
    return "float32" if slot.kind is Kind.RATE or (torch and slot.kind is Kind.STATE) else dtype


def digest(inputs: Inputs) -> str:
    hashed = hashlib.sha256()
    for tensor in inputs.values():
        hashed.update(f"{tensor.dtype}{tensor.data.shape}".encode() + tensor.data.tobytes())
    return hashed.hexdigest()


def make_call(sample: Sample, inputs: Inputs, dtype: str) -> Call:
    """With every gradient that the inputs have."""
    signature = sample.signature
    given: dict[str, Value] = {
        name: _resolve(sample, value, dtype) for name, value in sample.values.items()
    }
    given |= inputs
    if sample.mesh_axis:
        given[sample.mesh_axis] = _MESH_AXIS
    for name, kind in signature.configs.items():
        prefix = f"{name}."
        fields = {k.removeprefix(prefix): given.pop(k) for k in list(given) if k.startswith(prefix)}
        if fields or any(p.name == name and p.required for p in signature.parameters):
            given[name] = Build(kind, fields) if kind else Namespace(fields)
    ordered = {p.name: given[p.name] for p in signature.parameters if p.name in given}
    construct = {k.removeprefix(CONSTRUCTOR): v for k, v in ordered.items() if "." in k}
    return Call(
        signature.target,
        {name: value for name, value in ordered.items() if "." not in name},
        construct=construct if signature.constructed else None,
        dtype=dtype,
        differentiate=tuple(slot.parameter for slot in sample.slots if slot.differentiable),
        sharding=_sharding(sample),
    )


def _resolve(sample: Sample, value: Value, dtype: str) -> Value:
    if isinstance(value, Size):
        return sample.length(value.axis)
    return DType(dtype) if value == INPUT_DTYPE else value


def _sharding(sample: Sample) -> Sharding | None:
    if not sample.mesh_axis:
        return None
    axis = sample.operation.sharded_axis if sample.operation else None
    split = {slot.parameter: slot.axes.index(axis) for slot in sample.slots if axis in slot.axes}
    return Sharding(_MESH_AXIS, SHARDS if split else 1, split)
