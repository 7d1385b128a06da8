"""What to try next when a callable rejects a sample, going by its message."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.proposals import widened
from kerneldiff.discovery.sample import Sample, with_arrays
from kerneldiff.operations import Kind

_ABOUT_SIZE = re.compile(r"(?i)128 ?(=|\.|,|$)|multiple|divisi|% ?\w|align|at least|too small|>=")
_ABOUT_DTYPE = re.compile(r"(?i)float16|[bf]f?p?16|half")
_ABOUT_NONE = re.compile(r"(?i)None|must (be )?(provide|specif|pass|given|set)|required|either")
_EXPECTED = re.compile(r"(?i)(?:expected|must be|should be)\D{0,20}(\d+)\D{1,20}got\D{0,12}(\d+)")
_LONGEST = 1024


def _as_expected(sample: Sample, message: str) -> Iterator[Sample]:
    """For "x: expected 256, got 32": each axis that may be the one meant, resized."""
    if not (found := _EXPECTED.search(message)) or not 0 < int(found[1]) <= _LONGEST:
        return
    named = [slot for slot in sample.slots if re.search(rf"\b{slot.parameter}\b", message)]
    axes = [axis for slot in named or sample.slots for axis in reversed(slot.axes)]
    axes = [
        a for a in dict.fromkeys(axes) if a.isidentifier() and sample.length(a) == int(found[2])
    ]
    for axis in reversed(axes[:3]):
        sizes = {**sample.sizes, axis: int(found[1])}
        yield replace(sample, label=f"{sample.label}, {axis}={found[1]}", sizes=sizes)


def repairs(sample: Sample, message: str) -> Iterator[Sample]:
    """The most promising last."""
    if "TypeCheckError" in message:
        return  # It quotes whole annotations, and so every word that we look for.
    if _ABOUT_SIZE.search(message) and "wide" not in sample.label.split(", "):
        yield widened(sample)
    if _ABOUT_DTYPE.search(message) and sample.dtype == "float32":
        yield replace(sample, label=f"{sample.label}, bfloat16", dtype="bfloat16")
    axes = (p.name for p in sample.signature.parameters if naming.MESH_AXIS.fullmatch(p.key))
    if "axis" in message and not sample.mesh_axis and (axis := next(axes, None)):
        yield replace(sample, label=f"{sample.label}, sharded", mesh_axis=axis)
    if _ABOUT_NONE.search(message) and sample.spare:
        parameters = {parameter.name: parameter for parameter in sample.signature.parameters}
        names = [slot.parameter for slot in sample.spare]
        wanted = [name for name in names if re.search(rf"\b{name}\b", message)][:1]
        wanted = wanted or [name for name in names if parameters[name].required]
        if wanted:
            yield replace(with_arrays(sample, wanted), label=f"{sample.label}, {wanted[0]}")
    yield from _as_expected(sample, message)


def within_unit_interval(sample: Sample) -> Sample | None:
    """For a function that gives NaN on ordinary input: it may take a logarithm or a root."""
    slots = tuple(
        replace(slot, kind=Kind.FRACTION) if slot.kind is Kind.ACTIVATION else slot
        for slot in sample.slots
    )
    if sample.operation or slots == sample.slots:
        return None
    return replace(sample, label=f"{sample.label}, between 0 and 1", slots=slots)


def last_resorts(sample: Sample) -> Iterator[Sample]:
    """For when no message helped."""
    yield widened(sample)
    # Optional only in name: few callers leave them out, so nobody noticed that they must not.
    extras = [slot.parameter for slot in sample.spare if slot.kind in (Kind.GAIN, Kind.BIAS)]
    if extras:
        yield replace(with_arrays(sample, extras), label=f"{sample.label}, {', '.join(extras)}")
    yield replace(sample, label=f"{sample.label}, bfloat16", dtype="bfloat16")
    blocks = {p.name for p in sample.signature.parameters if p.is_block and not p.required}
    if blocks & sample.values.keys():
        wide = widened(sample)
        values = {name: value for name, value in wide.values.items() if name not in blocks}
        yield replace(wide, label=f"{wide.label}, own blocks", values=values)
