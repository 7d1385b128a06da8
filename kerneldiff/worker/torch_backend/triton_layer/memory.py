"""The memory that a kernel sees.

Each buffer has a made-up address range of its own, far from the others, so an access out of
bounds can neither harm this process nor depend on where the heap put things.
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
from .formats import FLOATS, from_bits, held_as, stored_as, to_bits

_RANGE_BITS = 40
_FIRST_RANGE = 1 << 16  # Above every real address.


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

    def address(self, tensor: Any, name: str) -> int:
        """Where a tensor, whose elements the kernel takes for this type, seems to begin."""
        widened = self._session.wide and name in FLOATS
        if widened and tensor.dtype != torch.float64:
            raise Unavailable("a kernel is given a tensor that was made outside the call")
        size = stored_as(name).itemsize if widened else tensor.element_size()
        storage = tensor.untyped_storage()
        if (buffer := self._by_storage.get(storage.data_ptr())) is None:
            number = _FIRST_RANGE + len(self._by_range)
            start = (2 * number + 1) << (_RANGE_BITS - 1)
            buffer = _Buffer(start, _bytes_at(storage.data_ptr(), storage.nbytes()), size * widened)
            self._by_storage[storage.data_ptr()] = self._by_range[number] = buffer
        return int(buffer.start + tensor.storage_offset() * size)

    def read(self, addresses: Array, name: str) -> Array:
        cells, index, inside = self._locate(addresses, name, "reads")
        if inside is None:
            return from_bits(cells[index], name) if cells.itemsize < 4 else cells[index]
        values = np.zeros(addresses.shape, held_as(name, self._session.wide))
        values[inside] = self.read(addresses[inside], name)
        return values

    def write(self, addresses: Array, values: Array, name: str) -> None:
        cells, index, inside = self._locate(addresses, name, "writes")
        if inside is not None:
            index, values = index[inside], values[inside]
        cells[index] = to_bits(values, name) if cells.itemsize < 4 else values

    def update(
        self, addresses: Array, name: str, change: Callable[..., Array], *operands: Array
    ) -> Array:
        """An atomic operation on a flat array of addresses. Returns the old values."""
        old = np.zeros(addresses.shape, held_as(name, self._session.wide))
        waiting = np.arange(addresses.size)
        while waiting.size:  # Lanes that share an address take turns.
            _, firsts = np.unique(addresses[waiting], return_index=True)
            lanes = waiting[firsts]
            old[lanes] = self.read(addresses[lanes], name)
            new = change(old[lanes], *(operand[lanes] for operand in operands))
            self.write(addresses[lanes], new, name)
            waiting = np.delete(waiting, firsts)
        return old

    def _locate(self, addresses: Array, name: str, verb: str) -> tuple[Array, Array, Array | None]:
        """The buffer, each lane's place in it and, unless all are, the lanes that are inside."""
        signed = addresses.view(np.int64)
        if not signed.size:
            return np.zeros(0, self._cell(name)), signed, None
        number = signed.item(0) >> _RANGE_BITS
        buffer = self._by_range.get(number) or self._unlisted(signed)
        size, cell = stored_as(name).itemsize, self._cell(name)
        if buffer.claimed_size != size * (self._session.wide and name in FLOATS):
            raise Unavailable("a kernel reinterprets the memory of floats")
        cells = buffer.bytes[: buffer.bytes.size // cell.itemsize * cell.itemsize].view(cell)
        index = (signed - buffer.start) >> (size.bit_length() - 1)
        if index.view(np.uint64).max() < cells.size:
            return cells, index, None
        if self._by_range.keys() & set(np.unique(signed >> _RANGE_BITS).tolist()) - {number}:
            raise Unavailable("a kernel reaches several buffers in one access")
        self._session.out_of_bounds.add(f"{self._kernel} {verb} out of bounds")
        return cells, index, index.view(np.uint64) < cells.size

    def _cell(self, name: str) -> np.dtype[Any]:
        return held_as(name, True) if self._session.wide and name in FLOATS else stored_as(name)

    def _unlisted(self, addresses: Array) -> _Buffer:
        """Addresses that a release took from `data_ptr()` and passed as integers."""
        start = int(addresses.min())
        if start >> _RANGE_BITS >= _FIRST_RANGE // 2 or start < 1 << 16:
            return _NOWHERE
        raise Unavailable("a kernel is given addresses as integers")


def _bytes_at(address: int, size: int) -> Array:
    if not size:
        return _NOWHERE.bytes
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)
