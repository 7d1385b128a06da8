"""The protocol's values as the Python objects that a release expects."""

from __future__ import annotations

import inspect
import math
import random
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from .failures import Unavailable
from .protocol import OPTIMISE, Array, Build, DType, Namespace, RandomKey, Reference, Tensor, Value


@dataclass(frozen=True)
class Makers:
    """How one framework makes each kind of object."""

    tensor: Callable[[Tensor], Any]
    dtype: Callable[[str], Any]
    random_key: Callable[[int], Any]
    reference: Callable[[Reference], Any]


def take_apart(value: Any, tensors: list[Tensor]) -> Any:
    """All but the tensors' contents, hashable. Adds the tensors, in the order of `realise`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.dtype, value.data.shape
    if is_dataclass(value):
        return type(value).__name__, take_apart(vars(value), tensors)
    if isinstance(value, dict):
        return "dict", *((key, take_apart(item, tensors)) for key, item in value.items())
    if isinstance(value, (tuple, list)):
        return type(value).__name__, *(take_apart(item, tensors) for item in value)
    return repr(value)  # Tells 1 from 1.0 and True, and finds NaN equal to itself.


def realise(value: Value, makers: Makers) -> Any:
    if isinstance(value, Tensor):
        return makers.tensor(value)
    if isinstance(value, DType):
        return makers.dtype(value.name)
    if isinstance(value, RandomKey):
        return makers.random_key(value.seed)
    if isinstance(value, Reference):
        return makers.reference(value)
    if isinstance(value, Build):
        return invoke(makers.reference(value.of), realise(value.arguments, makers))
    if isinstance(value, Namespace):
        return SimpleNamespace(**realise(value.attributes, makers))
    if isinstance(value, (tuple, list)):
        return type(value)(realise(item, makers) for item in value)
    if isinstance(value, dict):
        return {key: realise(item, makers) for key, item in value.items()}
    return value


def invoke(function: Any, arguments: Mapping[str, Any], signature_of: Any = None) -> Any:
    """Call with named arguments, the required ones by position, as most callers would.

    Wrappers such as `jit(static_argnums=...)` and `vmap` treat a keyword differently. A tuple
    under the name of a `*args` parameter is spread.
    """
    parameters = parameters_of(signature_of or function)
    count = 0
    for place, parameter in enumerate(parameters):
        if parameter.name not in arguments or parameter.kind > parameter.VAR_POSITIONAL:
            continue
        if (
            parameter.kind != parameter.POSITIONAL_OR_KEYWORD
            or parameter.default is parameter.empty
        ):
            count = place + 1
    leading = parameters[:count]
    if any(p.name not in arguments and p.default is p.empty for p in leading):
        return function(**arguments)  # Python names what is missing.
    keywords = dict(arguments)
    positional: list[Any] = []
    for parameter in leading:
        value = keywords.pop(parameter.name, parameter.default)
        spread = parameter.kind == parameter.VAR_POSITIONAL and isinstance(value, (tuple, list))
        positional.extend(value if spread else [value])
    return function(*positional, **keywords)


def method_of(instance: Any, name: str) -> Any:
    """With no name, the object itself."""
    found = getattr(instance, name, None) if name not in ("", OPTIMISE) else instance
    if not callable(found):
        lacks = f"has no method {name}" if name else "cannot be called"
        raise Unavailable(f"a {type(instance).__name__} {lacks}")
    return found


def memory_of(data: Array, strides: tuple[int, ...]) -> Array:
    """The flat memory that gives the data, read with its strides. Its gaps hold other values."""
    places = sum(
        (index * step for index, step in zip(np.indices(data.shape), strides, strict=True)),
        np.zeros(data.shape, int),
    )
    memory = np.resize(data.ravel()[::-1], np.max(places, initial=-1) + 1)
    memory[places] = data
    return memory


def seed_python() -> None:
    random.seed(0)
    np.random.seed(0)


def parameters_of(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def seeded_weight(name: str, shape: tuple[int, ...], fan_in: int | None = None) -> Array:
    """A layer's weight: the same in every release, and exact in bfloat16 and float16.

    A matrix keeps its input's scale. A vector is positive and near 1, which suits a gain, a
    bias, a variance and a decay rate alike.
    """
    stream = np.random.RandomState(zlib.crc32(name.encode()))
    if len(shape) < 2:
        return np.asarray(stream.randint(32, 97, size=shape) / 64, dtype=np.float32)
    scale = 2.0 ** -round(math.log2(max(fan_in or shape[-1], 1)) / 2)
    return np.asarray(stream.randint(-112, 113, size=shape) / 64 * scale, dtype=np.float32)
