"""Reductions and scans over whole blocks, in a tree's order, rather than lane by lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton.language as tl

from ...protocol import Array
from .blocks import Handle, Tensor, block, unwrap
from .builder import Builder
from .formats import convert
from .rewriting import BranchOnBlock, as_tensor

_STANDARD = {"_sum_combine": "add", "_elementwise_max": "fmax", "_elementwise_min": "fmin"}
_HALVES = ("fp16", "bf16")  # Their sums round at every step.


class Reductions:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def reduce(
        self, input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **_: Any
    ) -> Any:
        inputs, axis, keep_dims = _several(input), unwrap(axis), bool(unwrap(keep_dims))
        shape = inputs[0].handle.data.shape
        axes = range(len(shape)) if axis is None else [range(len(shape))[axis]]
        kept = [
            1 if n in axes else size for n, size in enumerate(shape) if keep_dims or n not in axes
        ]
        ufunc = _ufunc(combine_fn, inputs[0])
        if ufunc is not None:
            arrays = [ufunc.reduce(inputs[0].handle.data, axis)]
        else:
            arrays = [_axis_first(tensor.handle.data, axis) for tensor in inputs]
            while len(arrays[0]) > 1:  # Every block's size is a power of two.
                evens, odds = [a[0::2] for a in arrays], [a[1::2] for a in arrays]
                arrays = self._combine(combine_fn, inputs, evens, odds)
        results = []
        for tensor, array in zip(inputs, arrays, strict=True):
            data = convert(array.reshape(kept or 1), tensor.kind, self._builder.session.wide)
            results.append(block(data, tensor.dtype, bool(kept)))
            if self._builder.session.watch:
                self._check_reduction(tensor.handle, results[-1].handle, axis)
        return results[0] if type(input) is Tensor else tuple(results)

    def associative_scan(
        self, input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **_: Any
    ) -> Any:
        inputs, axis, step = _several(input), unwrap(axis), -1 if unwrap(reverse) else 1
        session = self._builder.session
        arrays = [_axis_first(tensor.handle.data, axis)[::step].copy() for tensor in inputs]
        sound = np.logical_and.accumulate(np.isfinite(arrays[0])) if session.watch else None
        if _ufunc(combine_fn, inputs[0]) is np.add and not session.emulate:
            arrays = [np.cumsum(arrays[0], 0, dtype=arrays[0].dtype)]
        else:
            for shift in (1 << level for level in range((len(arrays[0]) - 1).bit_length())):
                before, after = [a[:-shift] for a in arrays], [a[shift:] for a in arrays]
                combined = self._combine(combine_fn, inputs, before, after, pad=shift)
                for array, values in zip(arrays, combined, strict=True):
                    array[shift:] = values
        results = [
            block(np.moveaxis(array[::step], 0, axis), tensor.dtype, True, tensor.handle.padding)
            for tensor, array in zip(inputs, arrays, strict=True)
        ]
        if sound is not None and len(inputs) == 1:
            self._builder.check("scan", results[0].handle, np.moveaxis(sound[::step], 0, axis))
        return results[0] if type(input) is Tensor else tuple(results)

    def _check_reduction(self, source: Handle, result: Handle, axis: int | None) -> None:
        shape = result.data.shape
        if source.padding is not None:
            result.padding = np.reshape(source.padding.all(axis), shape)
        self._builder.check("reduce", result, np.isfinite(source.data).all(axis).reshape(shape))

    def _combine(
        self,
        function: Any,
        like: Sequence[Any],
        left: list[Array],
        right: list[Array],
        pad: int = 0,
    ) -> list[Array]:
        """`pad` rows are added for the while, to keep a size that Triton accepts."""
        count = len(left[0])
        arrays = [np.concatenate([a, a[:pad]]) for a in (*left, *right)]
        dtypes = [tensor.dtype for tensor in like] * 2
        session = self._builder.session
        watch, session.watch = session.watch, False  # The whole result is judged instead.
        try:
            results = _apply(function, arrays, dtypes, is_block=True)
        except BranchOnBlock:
            lanes = zip(*(array.reshape(-1, 1) for array in arrays), strict=True)
            each = [_apply(function, lane, dtypes, is_block=False) for lane in lanes]
            results = [np.reshape(column, arrays[0].shape) for column in zip(*each, strict=True)]
        finally:
            session.watch = watch
        return [result[:count] for result in results]


def _apply(
    function: Any, arrays: Sequence[Array], dtypes: list[Any], is_block: bool
) -> list[Array]:
    operands = [block(data, dtype, is_block) for data, dtype in zip(arrays, dtypes, strict=True)]
    results = _several(as_tensor(function(*operands)))
    return [np.broadcast_to(result.handle.data, arrays[0].shape) for result in results]


def _several(value: Any) -> list[Any]:
    return [value] if type(value) is Tensor else list(value)


def _axis_first(data: Array, axis: int | None) -> Array:
    return data.reshape(-1) if axis is None else np.moveaxis(data, axis, 0)


def _ufunc(function: Any, tensor: Any) -> Any:
    name = function.__name__
    if name in _STANDARD and getattr(tl.standard, name) is function and tensor.kind not in _HALVES:
        return getattr(np, _STANDARD[name])
    return None
