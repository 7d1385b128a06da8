"""The part of the builder that touches memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...protocol import Array
from ..session import Session
from .block_pointers import Window, sizes
from .blocks import Block, aligned, block, matched, raised, spread
from .errors import TooManyPrograms
from .memory import Memory

_MOST_LANES = 1 << 16  # Larger arrays gain nothing, and fall out of the processor's cache.
_ATOMICS: dict[str, Callable[..., Array]] = {
    "ADD": np.add,
    "FADD": np.add,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "MAX": np.maximum,
    "UMAX": np.maximum,
    "MIN": np.minimum,
    "UMIN": np.minimum,
    "XCHG": lambda old, new: new,
}

Descriptor = tuple[Window, float]  # With its padding.


class Accessing:
    session: Session
    memory: Memory
    batch: Array  # The programs that are running, by their places in the grid.
    as_type: Callable[[Any, Any], Block]

    def begin(self, batch: Array) -> None:
        self.batch = batch
        self.memory.begin(may_undo=len(batch) > 1)

    def load(self, addresses: Array, dtype: Any, live: Array | None, other: Any) -> Block:
        if addresses.size > 2 * _MOST_LANES and len(addresses) > 1:
            raise TooManyPrograms(max(1, _MOST_LANES // addresses[0].size))
        if live is None:
            return block(self.memory.read(addresses, dtype.name), dtype)
        if live.shape != addresses.shape:
            addresses, live = aligned(addresses, live)
        if np.count_nonzero(live) == live.size:
            data = self.memory.read(addresses, dtype.name)
            if live.shape != data.shape:
                data = spread(data, np.broadcast(data, live[:1]).shape)
            return block(data, dtype)
        data = self.memory.read(addresses, dtype.name, live)
        filler = raised(self.as_type(0 if other is None else other, dtype).data, data.ndim)
        return block(np.where(live, data, filler), dtype, ~live if self.session.watch else None)

    def store(self, addresses: Array, value: Block, live: Array | None) -> None:
        data = value.data
        if live is not None and np.count_nonzero(live) != live.size:
            addresses, data, live = matched(addresses, data, live)
            addresses, data = addresses[live], data[live]
        elif data.shape != addresses.shape:
            addresses, data = matched(addresses, data)
        if addresses.size:
            self.memory.write(addresses, data, value.kind)

    def atomic(self, change: Any, addresses: Array, live: Array | None, *operands: Block) -> Block:
        every = np.ones(len(self.batch), bool)  # Programs that agree on everything still each act.
        given = [addresses, every if live is None else live, *(one.data for one in operands)]
        _, addresses, live, *values = matched(every, *given)
        old, like = np.zeros(live.shape, values[0].dtype), operands[0]
        old[live] = self.memory.update(
            addresses[live], like.kind, change, *(v[live] for v in values)
        )
        return block(old, like.dtype)

    def create_atomic_rmw(self, op: Any, ptr: Block, value: Block, mask: Block, *_: Any) -> Block:
        return self.atomic(_ATOMICS[op.name], ptr.data, mask.data, value)

    def create_atomic_cas(self, ptr: Block, expected: Block, value: Block, *_: Any) -> Block:
        def swap(old: Array, wanted: Array, new: Array) -> Array:
            return np.where(old == wanted, new, old)

        if len(self.batch) > 1:
            raise TooManyPrograms(1)  # It is a lock, which one program holds at a time.
        return self.atomic(swap, ptr.data, None, expected, value)

    def create_make_tensor_descriptor(
        self, base: Block, shape: Any, strides: Any, block_shape: Any, _: bool, padding: Any = None
    ) -> Descriptor:
        window = Window(base, *map(sizes, (shape, strides, block_shape)))
        return window, np.nan if "NAN" in str(padding) else 0

    def create_descriptor_load(self, descriptor: Descriptor, offsets: Any, *_: Any) -> Block:
        window, padding = descriptor
        addresses, live = window.lanes(sizes(offsets), range(len(offsets)))
        return self.load(addresses, window.base.dtype.element_ty, live, padding)

    def create_descriptor_store(self, descriptor: Descriptor, value: Block, offsets: Any) -> None:
        addresses, live = descriptor[0].lanes(sizes(offsets), range(len(offsets)))
        self.store(addresses, value, live)

    def create_descriptor_reduce(
        self, kind: Any, descriptor: Descriptor, value: Block, offsets: Any
    ) -> None:
        addresses, live = descriptor[0].lanes(sizes(offsets), range(len(offsets)))
        self.atomic(_ATOMICS[kind.name], addresses, live, value)

    def create_descriptor_gather(
        self, descriptor: Descriptor, rows: Block, column: Block, _: Any
    ) -> Block:
        window, padding = descriptor
        addresses, live = _rows(window, rows, column)
        return self.load(addresses, window.base.dtype.element_ty, live, padding)

    def create_descriptor_scatter(
        self, descriptor: Descriptor, value: Block, rows: Block, column: Block
    ) -> None:
        addresses, live = _rows(descriptor[0], rows, column)
        self.store(addresses, value, live)


def _rows(window: Window, rows: Block, column: Block) -> tuple[Array, Array | None]:
    columns = column.data[:, None] + np.arange(window.block_shape[1])
    return window.at([rows.data.astype(np.int64), columns], (0, 1))
