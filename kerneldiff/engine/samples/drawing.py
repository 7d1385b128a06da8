"""The bytes that a case gives a sample."""

import hashlib
import math
import re
import zlib
from collections.abc import Mapping

import ml_dtypes
import numpy as np

from kerneldiff.discovery import Sample, Slot, naming
from kerneldiff.engine.samples.redrawing import fitted, redrawn, strided_like
from kerneldiff.operations import (
    FORMATS,
    INTEGERS,
    WEIGHTS,
    Case,
    Draft,
    Field,
    Kind,
    encode,
    ordinary,
)
from kerneldiff.support import MIB, Memo
from kerneldiff.worker.protocol import Array, Tensor

Inputs = Mapping[str, Tensor]  # By parameter.
_MOST_VALUES = 1 << 21
MOST_ON_DEVICE = 1 << 24  # Inputs and results pass through pipes, and are judged in float64.
_UNBENT: Memo[object, Array] = Memo(24 * MIB, lambda values: values.nbytes + 1024)


@np.errstate(all="ignore")
def draw(sample: Sample, case: Case, dtype: str) -> Inputs | None:
    """None when the case's values do not fit the dtype, or the guessed shapes are absurd."""
    size = sum(math.prod(sample.shape(slot)) for slot in sample.slots if not slot.seen)
    recorded = sum(math.prod(slot.observed.shape) for slot in sample.slots if slot.observed)
    if size > max(_MOST_VALUES, min(recorded, MOST_ON_DEVICE)):
        return None
    sizes = dict(sample.all_sizes)
    if "C" not in sample.axes and sample.slots and sample.slots[0].axes:
        sizes["C"] = sample.length(_axis_of_classes(sample))
    fields = []
    for slot in sample.slots:
        values = _unbent(sample, slot, sizes, case.seed)
        fields.append(Field(slot.role, slot.kind, slot.axes, values.copy()))
    draft = Draft(fields, sample.options(), dtype, np.random.default_rng(case.seed))
    case.bend(draft, case.magnitude)
    if sample.operation and sample.operation.confine:
        sample.operation.confine(draft)
    inputs = {}
    for slot, field in zip(sample.slots, fields, strict=True):
        exact = np.asarray(encode(slot.kind, field.values))
        name = _dtype_of(sample, slot, dtype)
        tensor = Tensor(rounded(exact, name), name)
        if (np.isfinite(exact) & ~np.isfinite(tensor.data)).any():
            return None
        inputs[slot.parameter] = strided_like(tensor, slot.observed) if slot.observed else tensor
    return inputs


def is_below_floor(sample: Sample, inputs: Inputs) -> bool:
    """Whether a log-decay is under the bound that the call itself states for it."""

    def stated(pattern: re.Pattern[str]) -> list[object]:
        named = (one for one in sample.signature.parameters if pattern.fullmatch(one.key))
        return [sample.values.get(one.name, one.default) for one in named]

    floors = [one for one in stated(naming.GATE_FLOOR) if isinstance(one, (int, float)) and one < 0]
    if not floors and any(one is True for one in stated(naming.GATE_IS_BOUNDED)):
        floors = [math.log(np.finfo(np.float16).eps)]  # No bound lets one step erase the state.
    gates = [inputs[slot.parameter].data for slot in sample.slots if slot.kind is Kind.LOG_DECAY]
    return bool(gates) and any((gate < floor).any() for floor in floors for gate in gates)


def _axis_of_classes(sample: Sample) -> str:
    """The last one of the main input that the labels lack: an image's come before its pixels."""
    labelled = {axis for slot in sample.slots if slot.kind is Kind.LABELS for axis in slot.axes}
    axes = sample.slots[0].axes
    return next((axis for axis in reversed(axes) if axis not in labelled), axes[-1])


def layout(sample: Sample) -> str:
    """Samples that agree in this get the same inputs, and the same answers from a definition."""
    operation = sample.operation and sample.operation.name
    sizes, framework = sorted(sample.sizes.items()), sample.signature.target.framework
    seen = [id(slot.seen) for slot in sample.slots if slot.seen]
    return repr((operation, sample.slots, seen, sizes, sample.options(), framework))


def _unbent(sample: Sample, slot: Slot, sizes: dict[str, int], seed: int) -> Array:
    """Every case with this seed starts from them."""
    shape = sample.shape(slot)
    if slot.seen and not (slot.observed and slot.observed.statistics):
        return fitted(slot.seen.data, shape)
    if slot.observed and slot.observed.statistics:
        if slot.seen or slot.kind in INTEGERS:
            return redrawn(slot, shape, sample.length, seed)
        key = slot.role, slot.kind, shape, slot.observed.statistics, seed
        return _UNBENT.get(key, lambda: redrawn(slot, shape, sample.length, seed))

    def drawn() -> Array:
        rng = np.random.default_rng(zlib.crc32(slot.role.encode()) + seed)
        return ordinary(slot.kind, shape, dict(sizes), rng)

    return _UNBENT.get((slot.role, slot.kind, shape, *sizes.items(), seed), drawn)


@np.errstate(all="ignore")
def rounded(values: Array, dtype: str) -> Array:
    if hasattr(ml_dtypes, dtype):
        return np.asarray(values).astype(getattr(ml_dtypes, dtype)).astype(np.float32)
    return np.asarray(values).astype(dtype)


def _dtype_of(sample: Sample, slot: Slot, dtype: str) -> str:
    if sample.wide_weights and slot.kind in WEIGHTS:
        return "float32"
    if slot.observed:
        return slot.observed.dtype or dtype
    if slot.seen:
        return slot.seen.dtype
    torch = sample.signature.target.framework == "torch"
    if slot.kind is Kind.MASK:
        return "bool"
    if slot.kind in FORMATS:
        return FORMATS[slot.kind]
    if slot.kind in INTEGERS:
        return (
            "int64" if torch and slot.kind in (Kind.LABELS, Kind.INDICES, Kind.EXPERTS) else "int32"
        )
    # Models keep these in float32 whatever the activations' dtype, and some kernels insist.
    return "float32" if slot.kind is Kind.RATE or (torch and slot.kind is Kind.STATE) else dtype


def digest(inputs: Inputs) -> str:
    hashed = hashlib.sha256()
    for tensor in inputs.values():
        hashed.update(f"{tensor.dtype}{tensor.data.shape}".encode())
        hashed.update(tensor.data.tobytes())
    return hashed.hexdigest()
