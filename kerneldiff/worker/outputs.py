"""The arrays in a result, named by their place in it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .protocol import Outcome, Tensor

_DEEPEST = 6


def named_outputs(result: Any, is_array: Callable[[Any], bool]) -> dict[str, Any]:
    """In the result's own order. A named tuple counts as a tuple."""
    if is_array(result):
        return {"0": result}
    return dict(_walk(result, is_array, ()))


def to_tensor(array: Any) -> Tensor:
    """From anything that NumPy can read, `ml_dtypes` arrays included."""
    data = np.asarray(array)
    name = data.dtype.name
    if data.dtype.isbuiltin != 1:
        data = data.astype(np.float32 if "float" in name else np.int32)
    return Tensor(data, name)


def same_bytes(first: Outcome, second: Outcome) -> bool:
    """Whether a repeat gave the very same outputs and gradients."""
    one, other = (
        [tensor.data.tobytes() for tensor in (*run.outputs.values(), *run.gradients.values())]
        for run in (first, second)
    )
    return one == other


def _walk(
    value: Any, is_array: Callable[[Any], bool], place: tuple[str, ...]
) -> Iterable[tuple[str, Any]]:
    if is_array(value):
        yield ".".join(place), value
    elif len(place) < _DEEPEST:
        for key, item in _children(value):
            yield from _walk(item, is_array, (*place, str(key)))


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, (tuple, list)):
        return enumerate(value)
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return ((f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value))
    return ()
