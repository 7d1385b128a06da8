"""Values for the parameters that are not arrays."""

import re
from collections.abc import Collection
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.parameters import Nature, Parameter
from kerneldiff.discovery.sample import INPUT_DTYPE, Size
from kerneldiff.discovery.signatures import NotCallable, Signature
from kerneldiff.operations import Operation
from kerneldiff.worker.protocol import OPTIMISE, DType, RandomKey, Value

_BY_NATURE = {
    Nature.INT: 2,
    Nature.FLOAT: 0.5,
    Nature.DTYPE: INPUT_DTYPE,
    Nature.RANDOM: RandomKey(),
}
_OF_TYPE = {int: Nature.INT, float: Nature.FLOAT, str: Nature.TEXT, DType: Nature.DTYPE}


def with_usual_options(signature: Signature, operation: Operation | None) -> Signature:
    """The operation knows that a bare `k` or `lr` is a number, and which one suits it."""

    def informed(parameter: Parameter) -> Parameter:
        if not (operation and parameter.required) or parameter.nature is Nature.ARRAY:
            return parameter
        for role, value in operation.usual.items():
            if re.fullmatch(operation.options[role], parameter.key):
                if parameter.is_block and not re.search(
                    "(?i)tuple|list|sequence", parameter.annotation
                ):
                    value = value[-1] if isinstance(value, tuple) else value
                nature = _OF_TYPE.get(type(value), Nature.OTHER)
                return replace(parameter, nature=nature, usual=value)
        return parameter

    return replace(signature, parameters=tuple(map(informed, signature.parameters)))


def scalar_values(signature: Signature, arrays: Collection[str], block: int) -> dict[str, Value]:
    """What must be passed, and what is worth passing: small blocks, the last axis, the state."""
    values: dict[str, Value] = {}
    for parameter in signature.parameters:
        if parameter.name in arrays or parameter.name in signature.configs:
            continue
        if parameter.usual is not None:
            values[parameter.name] = parameter.usual
        elif parameter.is_block and parameter.items and parameter.required:
            values[parameter.name] = (*[1] * (parameter.items - 1), 32)
        elif naming.DOWNLOAD.fullmatch(parameter.key):
            values[parameter.name] = False if parameter.nature is Nature.BOOL else None
        elif parameter.is_block:
            if size := _block_size(parameter, block):
                values[parameter.name] = size
        elif signature.method == OPTIMISE and naming.LEARNING_RATE.fullmatch(parameter.key):
            values[parameter.name] = 0.125  # At a usual rate, the weights' rounding hides a step.
        elif _is_axis(parameter):
            values[parameter.name] = -1
        elif parameter.nature is Nature.BOOL and naming.RETURNS_STATE.fullmatch(parameter.key):
            values[parameter.name] = True
        elif parameter.nature is Nature.DTYPE and "float16" in parameter.default_text:
            # Left alone, it would round a float32 run to half precision on purpose.
            values[parameter.name] = INPUT_DTYPE
        elif parameter.required:
            value = _required_value(parameter)
            several = parameter.items and isinstance(value, int | float | Size)
            # A list that stands for the input's width names that one axis.
            is_pair = parameter.annotation.count("int") > 1
            items = 1 if value == Size("D") and not is_pair else parameter.items
            values[parameter.name] = (value,) * items if several else value
    return values


def _is_axis(parameter: Parameter) -> bool:
    own = "." not in parameter.name and parameter.nature is not Nature.TEXT
    return own and naming.AXIS.fullmatch(parameter.key) is not None


def _block_size(parameter: Parameter, block: int) -> int | None:
    if "tuple" in parameter.annotation.lower():
        return None
    if isinstance(parameter.default, int):
        return block if parameter.default > block else None
    return block if parameter.required or "." in parameter.name else None


def _required_value(parameter: Parameter) -> Value:
    if parameter.nature is Nature.BOOL:
        return parameter.example or False
    axis = None if naming.OPAQUE.fullmatch(parameter.key) else naming.axis_named(parameter.key)
    if axis and parameter.nature in (Nature.INT, Nature.UNKNOWN, Nature.OTHER):
        return Size(axis)
    if re.fullmatch(r"max_\w*(len\w*|embeddings)", parameter.key):
        return Size("T")
    usual = naming.look_up(naming.VALUES, parameter.key)
    if usual is not None and parameter.nature is not Nature.ARRAY and not parameter.choices:
        return usual
    if parameter.nature is Nature.DTYPE and (name := naming.look_up(naming.DTYPES, parameter.key)):
        return DType(name)
    if parameter.key == "device":
        return None if parameter.takes_none else "cuda"  # The worker stands in for one.
    if parameter.key.endswith("shape") and parameter.nature is not Nature.ARRAY:
        return (Size("T"), Size("S" if "mask" in parameter.name else "D"))
    if parameter.example is not None:
        return parameter.example
    if parameter.takes_none:
        return None
    if parameter.choices:
        return parameter.choices[0]
    if parameter.nature in (Nature.INT, Nature.UNKNOWN) and naming.WIDTH.fullmatch(parameter.key):
        return Size("D")
    if parameter.nature in _BY_NATURE:
        return _BY_NATURE[parameter.nature]
    if "." in parameter.name or "precision" in parameter.key:
        return None
    if naming.MESH_AXIS.fullmatch(parameter.key):
        return None
    raise NotCallable(f"nothing says what to pass as `{parameter.name}`")
