"""What a call leaves behind: in its arguments, and in the object that it was made on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .outputs import named_outputs
from .protocol import STATE, Tensor


def arrays_of(instance: Any, is_array: Callable[[Any], bool]) -> dict[str, Any]:
    """Those in its attributes. How an object keeps private notes and caches is its own business."""
    attributes = getattr(instance, "__dict__", {})
    return named_outputs({k: v for k, v in attributes.items() if is_state(k)}, is_array)


def is_state(name: str) -> bool:
    return not str(name).startswith("_") and "cache" not in str(name).lower()


def changed(before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def content(tensor: Tensor) -> object:
        return tensor.data.shape, tensor.data.tobytes()

    return {k: v for k, v in after.items() if k not in before or content(before[k]) != content(v)}


def as_state(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {STATE + name: array for name, array in arrays.items()}


def arguments_among(written: Mapping[str, Any]) -> tuple[str, ...]:
    """The arguments that hold these arrays, which are named by their place."""
    return tuple(dict.fromkeys(name.partition(".")[0] for name in written))
