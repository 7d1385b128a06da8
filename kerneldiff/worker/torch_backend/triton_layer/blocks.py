"""Triton's values, for many programs at once.

A value's array has one more axis than its block, in front: one item for each program, or a
single item where all programs agree. Each element type has a class, so a value is cheap to make.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import triton.language as tl

from ...protocol import Array
from .errors import Diverged

unwrap = tl.core._unwrap_if_constexpr
new = object.__new__

_init_tensor = tl.tensor.__init__
_classes: dict[str, type[Block]] = {}
_NEW_AXES = [(slice(None), *[None] * count) for count in range(32)]


@functools.cache
def _form(kind: type[Block], shape: tuple[int, ...]) -> Any:
    model = new(tl.tensor)
    _init_tensor(model, None, tl.block_type(kind.dtype, list(shape)) if shape else kind.dtype)
    return model


class Block(tl.tensor):  # type: ignore[misc]
    """Also serves as its own handle."""

    data: Array
    dtype: Any
    kind: str  # The name of `dtype`.
    padding: Array | None = None  # While watching for overflows: the lanes that a mask turned off.

    handle = property(lambda self: self)
    type = property(lambda self: _form(self.__class__, self.data.shape[1:]).type)
    shape = property(lambda self: _form(self.__class__, self.data.shape[1:]).shape)
    numel = property(lambda self: _form(self.__class__, self.data.shape[1:]).numel)
    T = property(lambda self: tl.trans(self))

    def __index__(self) -> int:
        return int(agreed(self.data))


def class_of(dtype: Any) -> type[Block]:
    if dtype.name not in _classes:
        _classes[dtype.name] = type(dtype.name, (Block,), {"dtype": dtype, "kind": dtype.name})
    return _classes[dtype.name]


def block(data: Array, dtype: Any, padding: Array | None = None) -> Block:
    result = new(_classes.get(dtype.name) or class_of(dtype))
    result.data = data
    if padding is not None:
        result.padding = spread(padding, data.shape)
    return result


def init_tensor(tensor: Any, handle: Any, type: Any) -> None:
    """For Triton's own code, which wraps each handle that it gets from the builder."""
    if isinstance(handle, Block):
        tensor.__class__, tensor.data, tensor.padding = (
            handle.__class__,
            handle.data,
            handle.padding,
        )
    else:
        _init_tensor(tensor, handle, type)


def agreed(values: Array) -> Any:
    """The one value that all programs have."""
    if values.size != len(values):
        raise ValueError("a block is used where only a scalar will do")
    first = values.item(0)
    if len(values) > 1 and np.count_nonzero(values != first):
        raise Diverged(values.ravel())
    return first


def raised(data: Array, ndim: int) -> Array:
    """With as many axes as this, so that NumPy broadcasts it as Triton does."""
    return data if data.ndim == ndim else data[_NEW_AXES[ndim - data.ndim]]


def aligned(*arrays: Array) -> list[Array]:
    ndim = max([array.ndim for array in arrays])
    return [array if array.ndim == ndim else raised(array, ndim) for array in arrays]


def spread(data: Array, shape: tuple[int, ...]) -> Array:
    """For arrays this small, a copy is quicker than `np.broadcast_to`."""
    if data.shape == shape:
        return data
    whole = np.empty(shape, data.dtype)
    whole[...] = raised(data, len(shape))
    return whole


def matched(*arrays: Array) -> list[Array]:
    """All in one shape."""
    shape = np.broadcast(*aligned(*arrays)).shape
    return [spread(array, shape) for array in arrays]
