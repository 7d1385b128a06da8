"""Reductions and scans over whole blocks, in a tree's order, rather than lane by lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton.language as tl

from ...protocol import Array
from .blocks import Block, block, matched, unwrap
from .builder import Builder
from .errors import Diverged
from .formats import convert
from .rewriting import as_tensor
from .scheduling import parted

_STANDARD = {"_sum_combine": "add", "_elementwise_max": "fmax", "_elementwise_min": "fmin"}
_HALVES = ("fp16", "bf16")  # Their sums round at every step.


class Reductions:
    def __init__(self, semantic: Any) -> None:
        self._semantic = semantic
        self._builder: Builder = semantic.builder
        vars(self._builder).update(reduce=self._reduce, scan=self._scan)  # For replays to see.

    def reduce(
        self, input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **_: Any
    ) -> Any:
        results = self._semantic.builder.reduce(
            _several(input), unwrap(axis), combine_fn, bool(unwrap(keep_dims))
        )
        return results[0] if isinstance(input, Block) else results

    def associative_scan(
        self, input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **_: Any
    ) -> Any:
        step = -1 if unwrap(reverse) else 1
        results = self._semantic.builder.scan(_several(input), unwrap(axis), combine_fn, step)
        return results[0] if isinstance(input, Block) else results

    def _reduce(
        self, inputs: Sequence[Block], axis: int | None, function: Any, keep_dims: bool
    ) -> tuple[Block, ...]:
        session, first = self._builder.session, inputs[0]
        every = range(1, first.data.ndim)
        axes = tuple(every) if axis is None else (every[axis],)
        if (ufunc := _ufunc(function, first)) is not None:
            # NumPy's order of adding follows the layout, which must not depend on the batch.
            arrays = [ufunc.reduce(np.ascontiguousarray(first.data), axes, keepdims=keep_dims)]
        else:
            arrays = matched(*(tensor.data for tensor in inputs))
            shape = np.empty(arrays[0].shape, bool).any(axes, keepdims=keep_dims).shape
            arrays = [
                np.moveaxis(a, axes[0], 0) if axis is not None else a.reshape(len(a), -1).T
                for a in arrays
            ]
            while len(arrays[0]) > 1:  # Every block's size is a power of two.
                evens, odds = [a[0::2] for a in arrays], [a[1::2] for a in arrays]
                arrays = self._combine(function, inputs, evens, odds)
            arrays = [array.reshape(shape) for array in arrays]
        results = tuple(
            block(convert(array, tensor.kind, session.wide), tensor.dtype)
            for tensor, array in zip(inputs, arrays, strict=True)
        )
        for tensor, result in zip(inputs, results, strict=True) if session.watch else ():
            if tensor.padding is not None:
                result.padding = np.asarray(tensor.padding.all(axes, keepdims=keep_dims))
            sound = np.isfinite(tensor.data).all(axes, keepdims=keep_dims)
            self._builder.check("reduce", result, sound)
        return results

    def _scan(
        self, inputs: Sequence[Block], axis: int, function: Any, step: int
    ) -> tuple[Block, ...]:
        session, axis = self._builder.session, range(1, inputs[0].data.ndim)[axis]
        arrays = [a.swapaxes(0, axis)[::step].copy() for a in matched(*(t.data for t in inputs))]
        sound = np.logical_and.accumulate(np.isfinite(arrays[0])) if session.watch else None
        if _ufunc(function, inputs[0]) is np.add and not session.emulate:
            arrays = [np.cumsum(arrays[0], 0, dtype=arrays[0].dtype)]
        else:
            for shift in (1 << level for level in range((len(arrays[0]) - 1).bit_length())):
                before, after = [a[:-shift] for a in arrays], [a[shift:] for a in arrays]
                combined = self._combine(function, inputs, before, after)
                for array, values in zip(arrays, combined, strict=True):
                    array[shift:] = values
        results = tuple(
            block(array[::step].swapaxes(0, axis).copy(), tensor.dtype, tensor.padding)
            for tensor, array in zip(inputs, arrays, strict=True)
        )
        if sound is not None and len(inputs) == 1:
            self._builder.check("scan", results[0], sound[::step].swapaxes(0, axis))
        return results

    def _combine(
        self, function: Any, like: Sequence[Block], left: list[Array], right: list[Array]
    ) -> list[Array]:
        session = self._builder.session
        watch, session.watch = session.watch, False  # The whole result is judged instead.
        try:
            lanes = [array.flatten() for array in (*left, *right)]
            results = _apply(function, lanes, [tensor.dtype for tensor in like] * 2)
        finally:
            session.watch = watch
        return [result.reshape(left[0].shape) for result in results]


def _apply(function: Any, lanes: list[Array], dtypes: list[Any]) -> list[Array]:
    """The function takes scalars, so each lane is given to it as a program of its own."""
    try:
        results = _several(as_tensor(function(*map(block, lanes, dtypes))))
        return matched(lanes[0], *(result.data for result in results))[1:]
    except Diverged as error:
        parts = parted(np.arange(len(lanes[0])), error.ways)
    pieces = [_apply(function, [array[part] for array in lanes], dtypes) for part in parts]
    back = np.argsort(np.concatenate(parts))
    return [np.concatenate(column)[back] for column in zip(*pieces, strict=True)]


def _several(value: Any) -> list[Block]:
    return [value] if isinstance(value, Block) else list(value)


def _ufunc(function: Any, tensor: Block) -> Any:
    name = function.__name__
    if name in _STANDARD and getattr(tl.standard, name) is function and tensor.kind not in _HALVES:
        return getattr(np, _STANDARD[name])
    return None
