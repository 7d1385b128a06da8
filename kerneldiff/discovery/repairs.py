"""What to try next when a callable rejects a binding, going by its message."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.binding import Binding
from kerneldiff.discovery.proposals import widened
from kerneldiff.discovery.variations import with_arrays
from kerneldiff.operations.kinds import Kind

_ABOUT_SIZE = re.compile(r"(?i)128 ?(=|\.|,|$)|multiple|divisi|% ?\w|align|at least|too small|>=")
_ABOUT_DTYPE = re.compile(r"(?i)float16|[bf]f?p?16|half")
_ABOUT_NONE = re.compile(r"(?i)None|must (be )?(provide|specif|pass|given|set)|required|either")


def repairs(binding: Binding, message: str) -> Iterator[Binding]:
    if _ABOUT_SIZE.search(message) and "wide" not in binding.label.split(", "):
        yield widened(binding)
    if _ABOUT_DTYPE.search(message) and binding.dtype == "float32":
        yield replace(binding, label=f"{binding.label}, bfloat16", dtype="bfloat16")
    axes = (p.name for p in binding.signature.parameters if naming.MESH_AXIS.fullmatch(p.key))
    if "axis" in message and not binding.mesh_axis and (axis := next(axes, None)):
        yield replace(binding, label=f"{binding.label}, sharded", mesh_axis=axis)
    if _ABOUT_NONE.search(message) and binding.spare:
        parameters = {parameter.name: parameter for parameter in binding.signature.parameters}
        names = [slot.parameter for slot in binding.spare]
        wanted = [name for name in names if re.search(rf"\b{name}\b", message)][:1]
        wanted = wanted or [name for name in names if parameters[name].required]
        if wanted:
            yield replace(with_arrays(binding, wanted), label=f"{binding.label}, {wanted[0]}")


def within_unit_interval(binding: Binding) -> Binding | None:
    """For a function that gives NaN on ordinary input: it may take a logarithm or a root."""
    slots = tuple(
        replace(slot, kind=Kind.FRACTION) if slot.kind is Kind.ACTIVATION else slot
        for slot in binding.slots
    )
    if binding.operation or slots == binding.slots:
        return None
    return replace(binding, label=f"{binding.label}, between 0 and 1", slots=slots)


def last_resorts(binding: Binding) -> Iterator[Binding]:
    """For when no message helped."""
    yield widened(binding)
    blocks = {p.name for p in binding.signature.parameters if p.is_block and not p.required}
    if blocks & binding.values.keys():
        wide = widened(binding)
        values = {name: value for name, value in wide.values.items() if name not in blocks}
        yield replace(wide, label=f"{wide.label}, own blocks", values=values)
