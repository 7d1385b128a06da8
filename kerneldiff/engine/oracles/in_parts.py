"""A call's result, put together from calls for each row of its batch or each packed sequence."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from kerneldiff.discovery import Sample, Slot
from kerneldiff.engine.configuration import Run
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.operations import Kind
from kerneldiff.worker.protocol import Array, Tensor

_MOST_PARTS = 6
_Spans = dict[str, slice]  # By axis.


def declares_parts(sample: Sample) -> str:
    """What it says that it treats apart, if anything. Batch norm and per-tensor scales do not."""
    if any(slot.kind is Kind.OFFSETS for slot in sample.slots):
        return "each sequence by itself"
    operation = None if sample.tentative else sample.operation
    by_row = operation and not operation.reads_results and not sample.training
    return "each row of the batch by itself" if by_row and "B" in sample.axes else ""


def from_parts(run: Run, key: Key, dtype: str) -> Array | None:
    """None unless the output has one axis along which the parts lie."""
    sample, whole = run.bound.sample, run.array(key)
    if not (sample and run.inputs) or whole is None:
        return None
    offsets = next((slot for slot in sample.slots if slot.kind is Kind.OFFSETS), None)
    axis, spans = "B", [{"B": slice(n, n + 1)} for n in range(sample.length("B"))]
    if offsets:
        ends = enumerate(pairwise(map(int, run.inputs[offsets.parameter].data.ravel())))
        axis, spans = "T", [{"T": slice(a, b), "Q": slice(n, n + 1)} for n, (a, b) in ends if b > a]
    if not 1 < len(spans) <= _MOST_PARTS or sample.length(axis) not in whole.shape:
        return None
    along, parts = whole.shape.index(sample.length(axis)), []
    for span in spans:
        sizes = {name: part.stop - part.start for name, part in span.items()}
        bound = replace(run.bound, sample=replace(sample, sizes={**sample.sizes, **sizes}))
        inputs = {s.parameter: _cut(run.inputs[s.parameter], s, span) for s in sample.slots}
        call = replace(bound.call(inputs, dtype), differentiate=(), seeded_outputs=None)
        part = replace(run, outcome=run.kernel.call(call)).array(key)
        if part is None or part.shape != _resized(whole.shape, along, sizes[axis]):
            return None
        parts.append(part)
    joined = np.concatenate(parts, along)
    return joined if joined.shape == whole.shape else None


def _cut(tensor: Tensor, slot: Slot, span: _Spans) -> Tensor:
    if slot.kind is Kind.OFFSETS:
        length = span["T"].stop - span["T"].start
        return Tensor(np.array([0, length], tensor.data.dtype), tensor.dtype)
    index = tuple(span.get("T" if axis == "S" else axis, slice(None)) for axis in slot.axes)
    return Tensor(np.array(tensor.data[index]), tensor.dtype)


def _resized(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])
