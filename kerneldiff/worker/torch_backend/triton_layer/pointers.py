"""Loads and stores, with block pointers, which newer versions of Triton have dropped."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import triton.language as tl

from ...protocol import Array
from .blocks import Tensor, block, unwrap
from .builder import Builder
from .formats import stored_as


@dataclass(frozen=True)
class BlockPointer:
    base: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offsets: tuple[int, ...]
    block_shape: tuple[int, ...]

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    type = dtype

    def advance(self, offsets: Any, **_: Any) -> BlockPointer:
        moved = zip(self.offsets, _integers(offsets), strict=True)
        return replace(self, offsets=tuple(start + step for start, step in moved))

    def store(self, *args: Any, **kwargs: Any) -> None:
        tl.store(self, *args, **kwargs)

    def lanes(self, boundary_check: Any) -> tuple[Array, Array | None]:
        """The addresses and, unless all are, the lanes that are within bounds."""
        checked = _integers(boundary_check or ())
        size = stored_as(self.dtype.element_ty.name).itemsize
        addresses, live = self.base.handle.data.view(np.int64), None
        for axis, (start, count) in enumerate(zip(self.offsets, self.block_shape, strict=True)):
            places = np.arange(start, start + count)
            places = places.reshape(-1, *[1] * (len(self.offsets) - axis - 1))
            addresses = addresses + places * (self.strides[axis] * size)
            if axis in checked and not 0 <= start <= self.shape[axis] - count:
                inside = (places >= 0) & (places < self.shape[axis])
                live = inside if live is None else live & inside
        return addresses.view(np.uint64), live


def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any, **_: Any
) -> BlockPointer:
    return BlockPointer(base, *map(_integers, (shape, strides, offsets, block_shape)))


def advance(base: BlockPointer, offsets: Any, **_: Any) -> BlockPointer:
    return base.advance(offsets)


class Access:
    """Hints about caches and ordering are taken and ignored."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def load(
        self,
        pointer: Any,
        mask: Any = None,
        other: Any = None,
        boundary_check: Any = (),
        padding_option: Any = "",
        *_: Any,
        **__: Any,
    ) -> Any:
        dtype = pointer.dtype.element_ty
        if isinstance(pointer, BlockPointer):
            (addresses, live), is_block = pointer.lanes(boundary_check), True
            filler = np.nan if unwrap(padding_option) == "nan" else None
        else:
            addresses, live, is_block = pointer.handle.data, self._live(mask), pointer.rank
            filler = None if unwrap(other) is None else self._as(other, dtype).data
        handle = self._builder.load(addresses, dtype, live, filler)
        return block(handle.data, dtype, is_block or handle.data.size > 1, handle.padding)

    def store(
        self,
        pointer: Any,
        value: Any,
        mask: Any = None,
        boundary_check: Any = (),
        *_: Any,
        **__: Any,
    ) -> None:
        dtype = pointer.dtype.element_ty
        if isinstance(pointer, BlockPointer):
            addresses, live = pointer.lanes(boundary_check)
        else:
            addresses, live = pointer.handle.data, self._live(mask)
        self._builder.store(addresses, self._as(value, dtype).data, dtype, live)

    def atomic_max(self, pointer: Any, val: Any, mask: Any = None, *_: Any, **__: Any) -> Any:
        return self._atomic(np.fmax, pointer, val, mask)

    def atomic_min(self, pointer: Any, val: Any, mask: Any = None, *_: Any, **__: Any) -> Any:
        return self._atomic(np.fmin, pointer, val, mask)

    def _atomic(self, change: Any, pointer: Any, value: Any, mask: Any) -> Any:
        """Triton would go through the bits of floats, which a float64 run does not have."""
        live, dtype = self._live(True if mask is None else mask), pointer.dtype.element_ty
        assert live is not None
        old = self._builder.atomic(change, pointer.handle, live, self._as(value, dtype))
        return block(old.data, dtype, pointer.rank)

    def _live(self, mask: Any) -> Array | None:
        return None if unwrap(mask) is None else self._as(mask, tl.int1).data

    def _as(self, value: Any, dtype: Any) -> Any:
        if type(value) is not Tensor:
            value = unwrap(value)
            if isinstance(value, (int, float)):
                return self._builder.constant(value, dtype)
        if value.kind == dtype.name:
            return value.handle
        return self._builder.cast_impl(value.handle, dtype)


def _integers(values: Any) -> tuple[int, ...]:
    values = unwrap(values)
    if isinstance(values, (int, Tensor)):
        values = [values]
    return tuple([operator.index(value) for value in values])
