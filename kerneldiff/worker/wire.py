"""Calls and outcomes as plain data: a JSON header, then the arrays' raw bytes."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import struct
import typing
from typing import Any

import numpy as np

from . import protocol

_RECORDS = {
    name: kind
    for name, kind in vars(protocol).items()
    if isinstance(kind, type) and dataclasses.is_dataclass(kind)
}
_HEADER_SIZE = struct.Struct("<Q")
_STATUSES = ("ok", "refused", "crashed", "timeout", "unavailable")
_BACKENDS = ("", "xla", "pallas-tpu", "pallas-gpu", "triton", "torch", "numpy", "native", "cuda")
_EXECUTIONS = ("hardware", "interpreter", "emulation")
_LONGEST_REPLY_HEADER = 8 << 20
_DEEPEST = 32
_SCALARS = frozenset([type(None), bool, int, float, str])
# NumPy's own parser of dtype names accepts far more, and fails in many ways.
_DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bhilqBHILQefdgFD"}


class WireError(ValueError):
    """The bytes are not a message."""


def encode(message: Any) -> bytes:
    buffers: list[memoryview] = []
    header = json.dumps(_flatten(message, buffers), separators=(",", ":")).encode()
    return b"".join([_HEADER_SIZE.pack(len(header)), header, *buffers])


def decode(data: bytes) -> Any:
    try:
        end = _HEADER_SIZE.size + _HEADER_SIZE.unpack_from(data)[0]
        return _Reader(memoryview(data)[end:]).read(json.loads(data[_HEADER_SIZE.size : end]))
    except (
        struct.error,
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        RecursionError,
    ) as error:
        raise WireError(f"malformed message: {error}") from error


def decode_reply(data: bytes) -> tuple[protocol.Outcome, bool]:
    """A worker's outcome, and whether the worker is spent. The release may have written this."""
    if int.from_bytes(data[: _HEADER_SIZE.size], "little") > _LONGEST_REPLY_HEADER:
        raise WireError("the reply's header is too long")
    reply = decode(data)
    if not _conforms(reply, tuple[protocol.Outcome, bool]):
        raise WireError("the reply is not an outcome")
    outcome, spent = reply
    if not (
        outcome.status in _STATUSES
        and outcome.gradient_status in _STATUSES
        and outcome.backend in _BACKENDS
        and outcome.execution in _EXECUTIONS
        and 0 <= outcome.matmul_bits <= 52
    ):
        raise WireError("the outcome holds an unknown word")
    return outcome, spent


def _conforms(value: Any, kind: Any) -> bool:
    if kind is Any:
        return _is_plain(value)
    if kind is protocol.Tensor:
        return (
            type(value) is kind
            and type(value.data) is np.ndarray
            and type(value.dtype) is str
            and value.dtype.isidentifier()
        )
    origin, parts = _parts(kind)
    if type(value) is not origin:
        return False
    if origin is tuple and parts == (int, ...):  # Thousands of line numbers.
        return {int}.issuperset(map(type, value))
    if origin is dict:
        return all(_conforms(k, str) and _conforms(v, parts[1]) for k, v in value.items())
    if origin is tuple:
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    if origin is str:  # JSON can spell a lone surrogate, which no output could then encode.
        return bool(value.isascii() or not any("\ud800" <= c <= "\udfff" for c in value))
    return all(_conforms(getattr(value, name), hint) for name, hint in _fields(kind).items())


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _conforms(value, dict[str, Any])
    if isinstance(value, (tuple, list)):
        return all(map(_is_plain, value))
    return any(_conforms(value, k) for k in (type(None), bool, int, float, str, protocol.Tensor))


@functools.cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(kind) or kind, typing.get_args(kind)


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time."""
    return dtype.name


def _holds_scalars(items: Any) -> bool:
    return _SCALARS.issuperset(map(type, items))


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}


def _flatten(value: Any, buffers: list[memoryview]) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (int, float, str)):
        return value
    if isinstance(value, np.ndarray):
        native = np.ascontiguousarray(value, value.dtype.newbyteorder("="))
        buffers.append(native.ravel().view(np.uint8).data)
        return ["array", _name_of(value.dtype), list(value.shape)]
    if isinstance(value, (tuple, list)):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return [kind, value if _holds_scalars(value) else [_flatten(v, buffers) for v in value]]
    if isinstance(value, dict):
        return ["dict", {str(key): _flatten(item, buffers) for key, item in value.items()}]
    if _RECORDS.get(type(value).__name__) is type(value):
        return [type(value).__name__, _flatten(vars(value), buffers)[1]]
    raise TypeError(f"a {type(value).__name__} is neither an array nor a plain value")


class _Reader:
    def __init__(self, buffer: memoryview) -> None:
        self._rest = buffer

    def read(self, node: Any, depth: int = 0) -> Any:
        if not isinstance(node, (list, dict)):
            return node
        if depth > _DEEPEST:
            raise ValueError("nested too deeply")
        kind, body = node[0], node[1]
        if kind == "array":
            return self._array(_DTYPES[body], node[2])
        if kind in ("tuple", "list"):
            items = body if _holds_scalars(body) else [self.read(item, depth + 1) for item in body]
            return tuple(items) if kind == "tuple" else list(items)
        fields = {key: self.read(item, depth + 1) for key, item in dict.items(body)}
        return fields if kind == "dict" else _RECORDS[kind](**fields)

    def _array(self, dtype: np.dtype[Any], shape: list[int]) -> protocol.Array:
        if not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError("not a shape")
        size = math.prod(shape) * dtype.itemsize
        data, self._rest = self._rest[:size], self._rest[size:]
        return np.frombuffer(data, dtype).reshape(shape).copy()
