"""A sample and its inputs, as the call that a worker makes."""

from collections.abc import Mapping
from dataclasses import replace

from kerneldiff.discovery import CONSTRUCTOR, INPUT_DTYPE, SEQUENCE, SHARDS, Sample, Size
from kerneldiff.engine.samples.drawing import Inputs
from kerneldiff.operations import SIGNALS
from kerneldiff.worker.protocol import (
    Build,
    Call,
    DType,
    Invocation,
    Namespace,
    Sharding,
    Value,
    laid_out,
)

_MESH_AXIS = "shards"


def make_call(sample: Sample, inputs: Inputs, dtype: str) -> Call:
    """With every gradient that the inputs have."""
    signature = sample.signature
    arguments, construct = _arguments(sample, sample.values, _in_memory(sample, inputs), dtype)

    def earlier(own: Mapping[str, Value]) -> Invocation:
        given, _ = _arguments(sample, {**sample.values, **own}, _others(inputs), dtype)
        return Invocation(given, signature.method)

    call = Call(
        signature.target,
        arguments,
        construct=construct if signature.constructed else None,
        method=signature.method,
        before=tuple(map(earlier, sample.earlier)),
        dtype="float32" if sample.wide_weights else dtype,
        autocast=sample.autocast,
        training=sample.training,
        own_weights=sample.own_weights,
        environment=dict(sample.environment),
        cotangent_layout=sample.cotangent_layout,
        differentiate=tuple(slot.parameter for slot in sample.slots if slot.differentiable),
        sharding=_sharding(sample),
    )
    if not signature.reader:
        return call
    shown = (*call.before, earlier({}), Invocation(arguments, signature.method))
    return replace(call, before=shown, arguments={}, method=signature.reader, differentiate=())


def _in_memory(sample: Sample, inputs: Inputs) -> Inputs:
    """Callers hand on views of activations, and hardly ever of weights or indices."""
    signals = {slot.parameter for slot in sample.slots if slot.kind in SIGNALS}
    return {
        name: laid_out(tensor, sample.layout if name in signals else "")
        for name, tensor in inputs.items()
    }


def _others(inputs: Inputs) -> Inputs:
    """Other values that are as valid: the floats, in another order along their first axis."""
    return {
        name: replace(one, data=one.data[::-1].copy())
        if one.data.dtype.kind == "f" and one.data.ndim
        else one
        for name, one in inputs.items()
    }


def _arguments(
    sample: Sample, values: Mapping[str, Value], inputs: Inputs, dtype: str
) -> tuple[dict[str, Value], dict[str, Value]]:
    """Of the call, and of the constructor."""
    signature = sample.signature
    given = {name: _resolve(sample, value, dtype) for name, value in values.items()}
    given |= inputs
    if sample.mesh_axis:
        given[sample.mesh_axis] = _MESH_AXIS
    for name, kind in reversed(list(signature.configs.items())):  # The inner ones first.
        prefix = f"{name}."
        fields = {k.removeprefix(prefix): given.pop(k) for k in list(given) if k.startswith(prefix)}
        if kind == SEQUENCE:
            given[name] = [fields[place] for place in sorted(fields)]
        elif fields or any(p.name == name and p.required for p in signature.parameters):
            given[name] = Build(kind, fields) if kind else Namespace(fields)
    ordered = {p.name: given[p.name] for p in signature.parameters if p.name in given}
    construct = {k.removeprefix(CONSTRUCTOR): v for k, v in ordered.items() if "." in k}
    return {name: value for name, value in ordered.items() if "." not in name}, construct


def _resolve(sample: Sample, value: Value, dtype: str) -> Value:
    if isinstance(value, Size):
        return sample.length(value.axis)
    if isinstance(value, tuple | list):
        return type(value)(_resolve(sample, item, dtype) for item in value)
    if isinstance(value, dict):
        return {name: _resolve(sample, item, dtype) for name, item in value.items()}
    if isinstance(value, Build):
        return Build(value.of, _resolve(sample, value.arguments, dtype))
    if isinstance(value, Namespace):
        return Namespace(_resolve(sample, value.attributes, dtype))
    return DType(dtype) if value == INPUT_DTYPE else value


def _sharding(sample: Sample) -> Sharding | None:
    if not sample.mesh_axis:
        return None
    axis = sample.operation.sharded_axis if sample.operation else None
    split = {slot.parameter: slot.axes.index(axis) for slot in sample.slots if axis in slot.axes}
    return Sharding(_MESH_AXIS, SHARDS if split else 1, split)
