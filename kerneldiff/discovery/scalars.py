"""Values for the parameters that are not arrays."""

import re
from collections.abc import Collection
from dataclasses import replace

from kerneldiff.discovery import naming
from kerneldiff.discovery.parameters import Nature, Parameter
from kerneldiff.discovery.sample import INPUT_DTYPE, Size
from kerneldiff.discovery.signatures import NotCallable, Signature
from kerneldiff.operations import Operation, base
from kerneldiff.worker.protocol import OPTIMISE, DType, RandomKey, Value

_USUAL = (
    (base.EPSILON_NAMES, 1e-5),
    (base.SCALE_NAMES, 0.25),
    (r"ignored?_index", -100),
    (r"\w*(dropout|smoothing|offset|z_loss)\w*|lse_square_scale", 0.0),
    (r"temperature|\w+_(scale|multiplier)", 1.0),
    (r"hidden_act\w*|activation", "silu"),
    (r"(\w+_)?idx", 0),
    (r"\w*(theta|base)", 10000.0),
    (r"max_\w*(len\w*|embeddings)", Size("T")),
    (r"\w*bias", False),
)
_BY_NATURE = {
    Nature.BOOL: False,
    Nature.INT: 2,
    Nature.FLOAT: 0.5,
    Nature.DTYPE: INPUT_DTYPE,
    Nature.RANDOM: RandomKey(),
}
_OF_TYPE = {int: Nature.INT, float: Nature.FLOAT, str: Nature.TEXT, DType: Nature.DTYPE}
_SEVERAL = re.compile(r"(\w+\.)*([Ll]ist|[Tt]uple|Sequence)\[int")
_WIDTH = re.compile(r".*(_size|dims?|features|channels|chs|chans|width)(_in|_out)?")
_RETURNS_STATE = re.compile(r"(output|return|use)_(final|last|ht)(_states?)?")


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
        elif parameter.is_block:
            if size := _block_size(parameter, block):
                values[parameter.name] = size
        elif signature.method == OPTIMISE and naming.LEARNING_RATE.fullmatch(parameter.key):
            values[parameter.name] = 0.125  # At a usual rate, the weights' rounding hides a step.
        elif _is_axis(parameter):
            values[parameter.name] = -1
        elif parameter.nature is Nature.BOOL and _RETURNS_STATE.fullmatch(parameter.key):
            values[parameter.name] = True
        elif parameter.nature is Nature.DTYPE and "float16" in parameter.default_text:
            # Left alone, it would round a float32 run to half precision on purpose.
            values[parameter.name] = INPUT_DTYPE
        elif parameter.required:
            value = _required_value(parameter)
            several = _SEVERAL.match(parameter.annotation) and isinstance(value, int)
            values[parameter.name] = (value, value) if several else value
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
    axis = naming.axis_named(parameter.key)
    if axis and parameter.nature in (Nature.INT, Nature.UNKNOWN, Nature.OTHER):
        return Size(axis)
    for names, value in _USUAL:
        if re.fullmatch(names, parameter.key) and parameter.nature is not Nature.ARRAY:
            return value
    if parameter.example is not None:
        return parameter.example
    if parameter.takes_none and parameter.nature is not Nature.BOOL:
        return None
    if parameter.choices:
        return parameter.choices[0]
    if parameter.nature in (Nature.INT, Nature.UNKNOWN) and _WIDTH.fullmatch(parameter.key):
        return Size("D")
    if parameter.nature in _BY_NATURE:
        return _BY_NATURE[parameter.nature]
    if "." in parameter.name or "precision" in parameter.key:
        return None
    if naming.MESH_AXIS.fullmatch(parameter.key):
        return None
    raise NotCallable(f"nothing says what to pass as `{parameter.name}`")
