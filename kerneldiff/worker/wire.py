"""Calls and outcomes as plain data: a JSON header, then the arrays' raw bytes."""

from __future__ import annotations

import dataclasses
import json
import math
import struct
from typing import Any

import numpy as np

from . import protocol

_RECORDS = {
    name: kind
    for name, kind in vars(protocol).items()
    if isinstance(kind, type) and dataclasses.is_dataclass(kind)
}
_HEADER_SIZE = struct.Struct("<Q")


class WireError(ValueError):
    """The bytes are not a message."""


def encode(message: Any) -> bytes:
    buffers: list[bytes] = []
    header = json.dumps(_flatten(message, buffers), separators=(",", ":")).encode()
    return b"".join([_HEADER_SIZE.pack(len(header)), header, *buffers])


def decode(data: bytes) -> Any:
    try:
        end = _HEADER_SIZE.size + _HEADER_SIZE.unpack_from(data)[0]
        return _Reader(memoryview(data)[end:]).read(json.loads(data[_HEADER_SIZE.size : end]))
    except (struct.error, ValueError, TypeError, LookupError, RecursionError) as error:
        raise WireError(f"malformed message: {error}") from error


def _flatten(value: Any, buffers: list[bytes]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, np.ndarray):
        buffers.append(value.tobytes())
        return ["array", value.dtype.name, list(value.shape)]
    if isinstance(value, (tuple, list)):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return [kind, [_flatten(item, buffers) for item in value]]
    if isinstance(value, dict):
        return ["dict", {str(key): _flatten(item, buffers) for key, item in value.items()}]
    if _RECORDS.get(type(value).__name__) is type(value):
        return [type(value).__name__, _flatten(vars(value), buffers)[1]]
    raise TypeError(f"a {type(value).__name__} is neither an array nor a plain value")


class _Reader:
    def __init__(self, buffer: memoryview) -> None:
        self._rest = buffer

    def read(self, node: Any) -> Any:
        if not isinstance(node, (list, dict)):
            return node
        kind, body = node[0], node[1]
        if kind == "array":
            return self._array(np.dtype(str(body)), node[2])
        if kind in ("tuple", "list"):
            items = [self.read(item) for item in body]
            return tuple(items) if kind == "tuple" else items
        fields = {key: self.read(item) for key, item in dict(body).items()}
        return fields if kind == "dict" else _RECORDS[kind](**fields)

    def _array(self, dtype: np.dtype[Any], shape: list[int]) -> protocol.Array:
        if dtype.kind not in "biufc" or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError("not a numeric array")
        size = math.prod(shape) * dtype.itemsize
        data, self._rest = self._rest[:size], self._rest[size:]
        return np.frombuffer(data, dtype).reshape(shape).copy()
