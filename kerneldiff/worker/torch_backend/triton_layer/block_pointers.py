"""Block pointers, which newer versions of Triton have dropped, and descriptors' windows."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np
import triton.language as tl

from ...protocol import Array
from .blocks import Block, unwrap

Sizes = tuple[Any, ...]  # Each is an int, or an array with an item for each program.


class Window(NamedTuple):
    base: Block
    shape: Sizes
    strides: Sizes
    block_shape: tuple[int, ...]

    def lanes(self, offsets: Sizes, checked: Any) -> tuple[Array, Array | None]:
        """The addresses and, unless all are, the lanes that are within bounds."""
        places = [
            _column(start) + np.arange(count)[None]
            for start, count in zip(offsets, self.block_shape, strict=True)
        ]
        return self.at(places, checked)

    def at(self, places: list[Array], checked: Any) -> tuple[Array, Array | None]:
        rank = len(places)
        addresses, live = self.base.data.reshape(-1, *[1] * rank), None
        for axis, along in enumerate(places):
            form = (-1, *[along.shape[1] if n == axis else 1 for n in range(rank)])
            addresses = addresses + (along * _column(self.strides[axis])).reshape(form)
            if axis in checked:
                inside = (along >= 0) & (along < _column(self.shape[axis]))
                if np.count_nonzero(inside) != inside.size:
                    live = inside.reshape(form) if live is None else live & inside.reshape(form)
        return addresses, live


class BlockPointer:
    def __init__(self, window: Window, offsets: Sizes) -> None:
        self.window, self.offsets = window, offsets
        self.dtype = self.type = window.base.dtype

    def advance(self, offsets: Any, **_: Any) -> BlockPointer:
        moved = zip(self.offsets, sizes(offsets), strict=True)
        return BlockPointer(self.window, tuple(start + step for start, step in moved))

    def store(self, *args: Any, **kwargs: Any) -> None:
        tl.store(self, *args, **kwargs)

    def lanes(self, boundary_check: Any) -> tuple[Array, Array | None]:
        return self.window.lanes(self.offsets, sizes(boundary_check or ()))


def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any, **_: Any
) -> BlockPointer:
    return BlockPointer(Window(base, *map(sizes, (shape, strides, block_shape))), sizes(offsets))


def advance(base: BlockPointer, offsets: Any, **_: Any) -> BlockPointer:
    return base.advance(offsets)


def sizes(values: Any) -> Sizes:
    values = unwrap(values)
    return tuple(map(_size, [values] if isinstance(values, (int, Block)) else values))


def _size(value: Any) -> Any:
    if isinstance(value, Block) and value.data.size > 1:
        return value.data.astype(np.int64)
    return operator.index(value)


def _column(size: Any) -> Any:
    return size if type(size) is int else size[:, None]
