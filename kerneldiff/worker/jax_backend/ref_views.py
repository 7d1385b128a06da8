"""Teaches the TPU interpreter reshaped and bitcast references, which paged attention relies on.

The interpreter can only index a buffer. For any other view we work out which of the buffer's
bytes it covers, and read or write the buffer as a whole.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..protocol import Array

_ADDRESS = ("token", "device_id", "local_core_id", "memory_space", "buffer_id")


def install(module: ModuleType) -> None:
    members = vars(module)
    if not {"get", "store", "swap"} <= members.keys():
        return
    get, store = (inspect.unwrap(members[name]) for name in ("get", "store"))
    for name in ("get", "store", "swap"):
        usual = members[name]
        members[name] = _with_views(name, usual, get, store)
        if hasattr(usual, "__wrapped__"):  # A DMA calls this one.
            members[name].__wrapped__ = _with_views(name, usual.__wrapped__, get, store)


def _with_views(name: str, usual: Any, get: Any, store: Any) -> Callable[..., Any]:
    parameters = list(inspect.signature(usual).parameters)

    @functools.wraps(usual)
    def access(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(parameters, args, strict=False), **kwargs)
        if all(hasattr(transform, "indices") for transform in given["transforms"]):
            return usual(*args, **kwargs)
        address = {key: given[key] for key in _ADDRESS if key in given}
        whole = get(**address, transforms=())
        buffer = np.array(whole[1] if "token" in given else whole, order="C")
        memory = buffer.reshape(-1).view(np.uint8)
        places, dtype = _locate(buffer, given["transforms"])
        before = np.ascontiguousarray(memory[places]).view(dtype)[..., 0]
        if name != "get":
            mask = given.get("mask")
            after = np.asarray(
                given["val"] if mask is None else np.where(mask, given["val"], before)
            )
            memory[places] = np.ascontiguousarray(after[..., None]).view(np.uint8)
            stored = store(**address, transforms=(), val=buffer)
            if name == "store":
                return stored
        return (given["token"], before) if "token" in given else before

    return access


def _locate(buffer: Array, transforms: Any) -> tuple[Array, Any]:
    """The offset of every byte of the view, along an added last axis, and the view's dtype."""
    dtype = buffer.dtype
    places = np.arange(buffer.nbytes, dtype=np.int32).reshape(*buffer.shape, dtype.itemsize)
    for transform in transforms:
        if hasattr(transform, "indices"):
            places = places[tuple(map(_index, transform.indices))]
        elif "Reshape" in type(transform).__name__:
            places = places.reshape(*transform.shape, dtype.itemsize)
        elif "Bitcast" in type(transform).__name__ and dtype != np.float64:
            # A TPU packs neighbouring rows into one word.
            dtype = np.dtype(transform.dtype)
            columns = places.swapaxes(-2, -3)
            places = columns.reshape(*columns.shape[:-2], -1, dtype.itemsize).swapaxes(-2, -3)
        else:
            raise NotImplementedError(f"{type(transform).__name__} of a {dtype} reference")
    return places, dtype


def _index(index: Any) -> int | slice:
    if not hasattr(index, "stride"):
        return int(index)
    start, size, stride = int(index.start), int(index.size), int(index.stride)
    return slice(start, start + size * stride, stride)
