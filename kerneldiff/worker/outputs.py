"""The arrays in a result, named by their place in it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .protocol import Array, Outcome, Tensor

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


def with_noise(first: Outcome, repeat: Outcome) -> Outcome:
    one, other = (
        run.outputs | {f"gradient of {name}": value for name, value in run.gradients.items()}
        for run in (first, repeat)
    )
    noise = {name: _distance(one[name].data, other[name].data) for name in one if name in other}
    return dataclasses.replace(first, noise=noise)


def _distance(first: Array, repeat: Array) -> float:
    """Relative L2. It is 1 where the two do not even agree on the shape, or on what is finite."""
    finite = np.isfinite(first)
    if not np.array_equal(finite, np.isfinite(repeat)):
        return 1.0
    one, other = (part[finite].astype(np.result_type(part, float)) for part in (first, repeat))
    size = max(np.linalg.norm(one), np.linalg.norm(other))
    return float(np.linalg.norm(one - other) / size) if size else 0.0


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
