"""The memory that a kernel sees.

Each buffer has a made-up address range of its own, far from the others, so an access out of
bounds can neither harm this process nor depend on where the heap put things. A pointer counts
in its own elements, not in bytes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...failures import Unavailable
from ...protocol import Array
from ..session import Session
from .formats import FLOATS, convert, from_bits, held_as, size_of, stored_as, to_bits

_RANGE_BITS = 40
_FIRST_RANGE = 1 << 16  # Above every real address.
_UNSIGNED = np.dtype(np.uint64)


@dataclass(frozen=True)
class _Buffer:
    start: int
    bytes: Array
    claimed_size: int  # Of a float that is held in float64; else 0.


_NOWHERE = _Buffer(0, np.zeros(0, np.uint8), 0)


class Memory:
    """For one launch."""

    def __init__(self, session: Session, kernel: str) -> None:
        self._session, self._kernel = session, kernel
        self._by_storage: dict[int, _Buffer] = {}
        self._by_range: dict[int, _Buffer] = {}
        self._views: dict[tuple[int, str], tuple[Array, Array]] = {}
        self._overwritten: list[tuple[Array, Array, Array]] | None = None

    def address(self, tensor: Any, name: str) -> int:
        """Where a tensor, whose elements the kernel takes for this type, seems to begin."""
        widened = self._session.wide and name in FLOATS
        if widened and tensor.dtype != torch.float64:
            raise Unavailable("a kernel is given a tensor that was made outside the call")
        size = size_of(name) if widened else tensor.element_size()
        storage = tensor.untyped_storage()
        if (buffer := self._by_storage.get(storage.data_ptr())) is None:
            number = _FIRST_RANGE + len(self._by_range)
            start = (2 * number + 1) << (_RANGE_BITS - 1)
            buffer = _Buffer(start, _bytes_at(storage.data_ptr(), storage.nbytes()), size * widened)
            self._by_storage[storage.data_ptr()] = self._by_range[number] = buffer
        return int(buffer.start + tensor.storage_offset() * size) // size_of(name)

    def begin(self, may_undo: bool) -> None:
        self._overwritten = [] if may_undo else None

    def undo(self) -> None:
        """Every write since `begin`."""
        for cells, index, old in reversed(self._overwritten or ()):
            cells[index] = old

    def read(self, addresses: Array, name: str, live: Array | None = None) -> Array:
        """Lanes that are not `live` may hold anything."""
        cells, index = self._locate(addresses, name)
        if _all_within(index, cells):
            values = cells.take(index)
        elif live is None:
            inside = self._inside(addresses, name, "reads")
            values = np.zeros(addresses.shape, cells.dtype)
            values[inside] = cells.take(index[inside])
        elif _all_within(index := index * live, cells):
            values = cells.take(index)
        else:
            values = np.zeros(index.shape, held_as(name, self._session.wide))
            live = np.broadcast_to(live, index.shape)
            if live.any():
                values[live] = self.read(np.broadcast_to(addresses, live.shape)[live], name)
            return values
        return from_bits(values, name) if cells.itemsize < 4 else values

    def write(self, addresses: Array, values: Array, name: str) -> None:
        cells, index = self._locate(addresses, name)
        if not _all_within(index, cells):
            inside = self._inside(addresses, name, "writes")
            index, values = index[inside], values[inside]
        if self._overwritten is not None:
            self._overwritten.append((cells, index, cells.take(index)))
        cells[index] = to_bits(values, name) if cells.itemsize < 4 else values

    def update(
        self, addresses: Array, name: str, change: Callable[..., Array], *operands: Array
    ) -> Array:
        """An atomic operation on a flat array of addresses. Returns the old values."""
        old = np.zeros(addresses.shape, held_as(name, self._session.wide))
        order = np.argsort(addresses, kind="stable")
        starts = np.flatnonzero(np.diff(addresses[order], prepend=-1))
        ends = np.append(starts[1:], len(order))
        while starts.size:  # Lanes that share an address take turns.
            lanes = order[starts]
            old[lanes] = before = self.read(addresses[lanes], name)
            after = change(before, *(operand[lanes] for operand in operands))
            self.write(addresses[lanes], convert(after, name, self._session.wide), name)
            more = starts + 1 < ends
            starts, ends = starts[more] + 1, ends[more]
        return old

    def _locate(self, addresses: Array, name: str) -> tuple[Array, Array]:
        """The buffer that the first lane points to, and each lane's place in it."""
        key = addresses.item(0) * size_of(name) >> _RANGE_BITS, name
        cells, start = self._views.get(key) or self._view(*key)
        return cells, addresses - start

    def _view(self, number: int, name: str) -> tuple[Array, Array]:
        buffer, widened = self._by_range.get(number), self._session.wide and name in FLOATS
        if buffer and buffer.claimed_size != size_of(name) * widened:
            raise Unavailable("a kernel reinterprets the memory of floats")
        buffer, cell = buffer or _NOWHERE, held_as(name, True) if widened else stored_as(name)
        cells = buffer.bytes[: buffer.bytes.size // cell.itemsize * cell.itemsize].view(cell)
        view = self._views[number, name] = cells, np.array(buffer.start // size_of(name))
        return view

    def _inside(self, addresses: Array, name: str, verb: str) -> Array:
        """Of an access that leaves its buffer."""
        places = addresses * size_of(name)
        number = places.item(0) >> _RANGE_BITS
        if self._by_range.keys() & set(np.unique(places >> _RANGE_BITS).tolist()) - {number}:
            raise Unavailable("a kernel reaches several buffers in one access")
        if 1 << 16 <= places.min() < _FIRST_RANGE << (_RANGE_BITS - 1):
            raise Unavailable("a kernel is given addresses as integers")  # From `data_ptr()`.
        self._session.out_of_bounds.add(f"{self._kernel} {verb} out of bounds")
        cells, index = self._locate(addresses, name)
        return index.view(_UNSIGNED) < cells.size


def _all_within(index: Array, cells: Array) -> bool:
    unsigned = index.view(_UNSIGNED)
    return bool(unsigned.item(unsigned.argmax()) < cells.size)  # Several times quicker than `max`.


def _bytes_at(address: int, size: int) -> Array:
    if not size:
        return _NOWHERE.bytes
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)
