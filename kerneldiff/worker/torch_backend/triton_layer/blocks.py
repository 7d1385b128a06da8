"""Triton's values, made cheaply: building their type objects costs more than the arithmetic."""

from __future__ import annotations

from typing import Any

import numpy as np
import triton.language as tl

from ...protocol import Array

Tensor = tl.tensor
unwrap = tl.core._unwrap_if_constexpr

_init_tensor = Tensor.__init__
_init_block_type = tl.block_type.__init__
_forms: dict[tuple[str, tuple[int, ...]], dict[str, Any]] = {}
_block_types: dict[tuple[str, tuple[int, ...]], dict[str, Any]] = {}


class Handle:
    """The interpreter's `TensorHandle`. A scalar's data has the shape (1,)."""

    __slots__ = ("data", "dtype", "padding")

    def __init__(self, data: Array, dtype: Any, padding: Array | None = None) -> None:
        self.data = data
        self.dtype = dtype
        self.padding = padding  # While watching for overflows: the lanes that a mask turned off.

    def get_element_ty(self) -> Any:
        return self.dtype.element_ty if self.dtype.is_ptr() else self.dtype


def block(data: Array, dtype: Any, is_block: bool = True, padding: Array | None = None) -> Any:
    shape = data.shape if is_block else ()
    tensor = object.__new__(Tensor)
    tensor.__dict__.update(_forms.get((dtype.name, shape)) or _form(dtype, shape))
    tensor.handle = Handle(data, dtype, padding)
    return tensor


def spread(data: Array, shape: tuple[int, ...]) -> Array:
    """For arrays this small, a copy is quicker than `np.broadcast_to`."""
    if data.shape == shape:
        return data
    whole = np.empty(shape, data.dtype)
    whole[...] = data
    return whole


def init_tensor(tensor: Any, handle: Any, type: Any) -> None:
    shape = handle.data.shape if type.is_block() else ()
    tensor.__dict__.update(_forms.get((type.scalar.name, shape)) or _form(type.scalar, shape))
    tensor.handle = handle


def init_block_type(block_type: Any, element_ty: Any, shape: Any) -> None:
    key = (element_ty.name, tuple([getattr(size, "value", size) for size in shape]))
    if not all(type(size) is int for size in key[1]):
        _init_block_type(block_type, element_ty, shape)  # Triton says what is wrong.
    elif key in _block_types:
        block_type.__dict__.update(_block_types[key])
    else:
        _init_block_type(block_type, element_ty, shape)
        _block_types[key] = dict(vars(block_type))


def _form(dtype: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    model = object.__new__(Tensor)
    _init_tensor(model, None, tl.block_type(dtype, list(shape)) if shape else dtype)
    form = _forms[dtype.name, shape] = {**vars(model), "kind": dtype.name, "rank": len(shape)}
    return form
