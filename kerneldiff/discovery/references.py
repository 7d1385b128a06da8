"""The plain implementation that a package ships beside a kernel."""

import re
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.binding import Binding
from kerneldiff.discovery.examples import with_examples
from kerneldiff.discovery.scalars import scalar_values
from kerneldiff.discovery.signatures import NotCallable, read_signature
from kerneldiff.static.code import CodeIndex, Definition

_PLAIN = re.compile(r"(^|[._])(ref|reference|naive|native|xla|torch|eager)([._]|$)")
_HOW = frozenset(
    ["ref", "reference", "naive", "native", "xla", "torch", "eager", "triton", "pallas", "mosaic", "tpu", "gpu", "cuda", "fused", "chunk", "chunked", "chunkwise", "recurrent", "parallel", "fwd", "forward", "fn", "function", "kernel", "impl", "autograd"]
)


def _subject(definition: Definition) -> frozenset[str]:
    """The words of its name that say what it computes, not how."""
    return frozenset(naming.snake_case(definition.qualname).split("_")) - _HOW - {""}


def bundled_reference(code: CodeIndex, kernel: Definition) -> Definition | None:
    subject = _subject(kernel)
    if not subject or _PLAIN.search(naming.snake_case(kernel.qualname)):
        return None

    def marks(definition: Definition) -> set[str]:
        local = naming.snake_case(definition.dotted.partition(".")[2] or definition.dotted)
        return {found[2] for found in _PLAIN.finditer(local)}

    candidates = [
        found
        for found in code.find(max(sorted(subject), key=len))
        if found.kind == "function" and _subject(found) == subject and marks(found) - marks(kernel)
    ]
    near = set(kernel.module.split("."))
    return max(candidates, key=lambda one: len(near & set(one.module.split("."))), default=None)


def rebind(code: CodeIndex, reference: Definition, binding: Binding) -> Binding | None:
    """The same inputs and options, passed to the reference. None if it cannot take them."""
    try:
        signature = with_examples(code, read_signature(code, reference))
    except NotCallable:
        return None
    theirs = [parameter for parameter in signature.parameters if parameter.may_be_array]
    slots = []
    for index, slot in enumerate(binding.slots):
        same = [p for p in theirs if p.key == naming.snake_case(slot.parameter)]
        in_place = [p for p in theirs[index : index + 1] if p.required]
        if not (same or in_place):
            return None
        slots.append(replace(slot, parameter=(same or in_place)[0].name))
    try:
        values = scalar_values(signature, {slot.parameter for slot in slots}, binding.block)
    except NotCallable:
        return None
    for parameter in binding.signature.parameters:
        value = binding.values.get(parameter.name, parameter.default)
        if signature.parameter(parameter.name) and value is not None:
            values[parameter.name] = value
    return replace(binding, signature=signature, slots=tuple(slots), spare=(), values=values)
