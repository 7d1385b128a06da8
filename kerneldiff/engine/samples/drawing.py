"""The bytes that a case gives a sample."""

import hashlib
import math
import zlib
from collections.abc import Mapping
from functools import lru_cache

import ml_dtypes
import numpy as np

from kerneldiff.discovery import Sample, Slot
from kerneldiff.operations import INTEGERS, Case, Draft, Field, Kind, encode, ordinary
from kerneldiff.worker.protocol import (
    Array,
    Tensor,
)

Inputs = Mapping[str, Tensor]  # By parameter.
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
            values = _ordinary(
                slot.role, slot.kind, sample.shape(slot), tuple(sizes.items()), case.seed
            )
        fields.append(Field(slot.role, slot.kind, slot.axes, values.copy()))
    draft = Draft(fields, sample.options(), dtype, np.random.default_rng(case.seed))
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
    role: str, kind: Kind, shape: tuple[int, ...], sizes: tuple[tuple[str, int], ...], seed: int
) -> Array:
    return ordinary(
        kind, shape, dict(sizes), np.random.default_rng(zlib.crc32(role.encode()) + seed)
    )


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
