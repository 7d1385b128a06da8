"""The bytes that a case gives a binding, and the call that carries them."""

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
def draw(binding: Sample, case: Case, dtype: str) -> Inputs | None:
    """None when the case's values do not fit the dtype, or the guessed shapes are absurd."""
    if sum(math.prod(binding.shape(slot)) for slot in binding.slots) > _MOST_VALUES:
        return None
    sizes = binding.all_sizes()
    if "C" not in binding.axes and binding.slots[0].axes:
        sizes["C"] = binding.shape(binding.slots[0])[-1]
    fields = []
    for slot in binding.slots:
        values = _ordinary(slot.role, slot.kind, binding.shape(slot), tuple(sizes.items()))
        fields.append(Field(slot.role, slot.kind, slot.axes, values.copy()))
    draft = Draft(fields, binding.options(), dtype, np.random.default_rng(0))
    case.bend(draft, case.magnitude)
    if binding.operation and binding.operation.confine:
        binding.operation.confine(draft)
    inputs = {}
    for slot, field in zip(binding.slots, fields, strict=True):
        exact = np.asarray(encode(slot.kind, field.values))
        name = _dtype_of(binding, slot, dtype)
        inputs[slot.parameter] = Tensor(rounded(exact, name), name)
        if (np.isfinite(exact) & ~np.isfinite(inputs[slot.parameter].data)).any():
            return None
    return inputs


def layout(binding: Sample) -> str:
    """Bindings that agree in this get the same inputs, and the same answers from a definition."""
    operation = binding.operation and binding.operation.name
    sizes, framework = sorted(binding.sizes.items()), binding.signature.target.framework
    return repr((operation, binding.slots, sizes, binding.options(), framework))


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


def _dtype_of(binding: Sample, slot: Slot, dtype: str) -> str:
    torch = binding.signature.target.framework == "torch"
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


def make_call(binding: Sample, inputs: Inputs, dtype: str) -> Call:
    """With every gradient that the inputs have."""
    signature = binding.signature
    given: dict[str, Value] = {
        name: _resolve(binding, value, dtype) for name, value in binding.values.items()
    }
    given |= inputs
    if binding.mesh_axis:
        given[binding.mesh_axis] = _MESH_AXIS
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
        differentiate=tuple(slot.parameter for slot in binding.slots if slot.differentiable),
        sharding=_sharding(binding),
    )


def _resolve(binding: Sample, value: Value, dtype: str) -> Value:
    if isinstance(value, Size):
        return binding.length(value.axis)
    return DType(dtype) if value == INPUT_DTYPE else value


def _sharding(binding: Sample) -> Sharding | None:
    if not binding.mesh_axis:
        return None
    axis = binding.operation.sharded_axis if binding.operation else None
    split = {slot.parameter: slot.axes.index(axis) for slot in binding.slots if axis in slot.axes}
    return Sharding(_MESH_AXIS, SHARDS if split else 1, split)
