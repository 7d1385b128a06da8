"""The interpreter's arithmetic, on the values of `blocks`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder

from ...hazard_sites import mask_bound
from ...protocol import Array
from ..session import Session
from . import libdevice
from .accessing import Accessing
from .blocks import Block, aligned, block, matched, raised, spread, unwrap
from .formats import (
    convert,
    convert_towards_zero,
    from_bits,
    held_as,
    size_of,
    stored_as,
    to_bits,
    truncate,
    unscaled,
)

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_LARGE_DOT = 32
_NAMES = {"multiply": "mul", "divide": "div", "subtract": "sub"}


def divide_to_zero(left: Array, right: Array) -> Array:
    return np.asarray((left - np.fmod(left, right)) // right)


class Builder(Accessing, InterpreterBuilder):  # type: ignore[misc]
    session: Session
    dot_shapes: set[tuple[int, ...]]  # Of this launch. The compiler rejects small ones.
    careful = False  # Every operation must come through here, and none take a short cut.

    def __init__(self) -> None:
        super().__init__()
        precisions = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
        self.options: Any = replace(
            self.options,
            sanitize_overflow=False,
            allowed_dot_input_precisions=precisions,
            arch="sm80",
        )

    def create_get_program_id(self, axis: int) -> Block:
        size = self.grid_dim[axis]
        inner = functools.reduce(operator.mul, self.grid_dim[:axis], 1)
        ids = (self.batch // inner % size).astype(np.int32)
        return block(ids if np.count_nonzero(ids != ids[0]) else ids[:1], tl.int32)

    def compute(self, name: str, function: Callable[..., Any], dtype: Any, *inputs: Block) -> Block:
        """Every elementwise operation comes through here."""
        arrays = [tensor.data for tensor in inputs]
        if len(arrays) > 1:
            arrays = aligned(*arrays)
        result = block(convert(function(*arrays), dtype.name, self.session.wide), dtype)
        if self.session.watch:
            paddings = [tensor.padding for tensor in inputs if tensor.padding is not None]
            if paddings:
                padding = functools.reduce(operator.or_, aligned(*paddings))
                result.padding = spread(padding, result.data.shape)
            self.check(name, result, *(_is_sound(array, name) for array in arrays))
        return result

    def check(self, name: str, result: Block, *sound: Any) -> None:
        """Report non-finite lanes that are live and whose inputs were all finite."""
        broken = functools.reduce(operator.and_, sound, ~np.isfinite(result.data))
        if (broken if result.padding is None else broken & ~result.padding).any():
            self.session.overflowed(_NAMES.get(name, name))

    def constant(self, value: Any, dtype: Any) -> Block:
        return block(convert(np.array([value]), dtype.name, self.session.wide), dtype)

    def as_type(self, value: Any, dtype: Any) -> Block:
        if not isinstance(value, Block):
            return self.constant(unwrap(value), dtype)
        return value if value.kind == dtype.name else self.cast_impl(value, dtype)

    def get_fp16(self, value: float) -> Block:
        return self.constant(value, tl.float16)

    def get_bf16(self, value: float) -> Block:
        return self.constant(value, tl.bfloat16)

    def get_fp32(self, value: float) -> Block:
        return self.constant(value, tl.float32)

    def get_null_value(self, type: Any) -> Block:
        return self.constant(0, type.scalar)

    def get_all_ones_value(self, type: Any) -> Block:
        return self.constant(-1, type.scalar)

    def unary_op(self, arg: Block, op: Any) -> Block:
        return self.compute(op.__name__, op, arg.dtype, arg)

    def binary_op(self, lhs: Block, rhs: Block, op: Any) -> Block:
        if op in COMPARISONS:
            return self.compute(op.__name__, op, tl.int1, lhs, rhs)
        if lhs.kind == "int1" and op in (np.add, np.subtract):
            op = np.bitwise_xor  # One-bit integers wrap around.
        return self.compute(op.__name__, op, lhs.dtype, lhs, rhs)

    def ternary_op(self, first: Block, second: Block, third: Block, op: Any) -> Block:
        return self.compute(op.__name__, op, third.dtype, first, second, third)

    def create_maxnumf(self, lhs: Block, rhs: Block) -> Block:
        return self.binary_op(lhs, rhs, np.fmax)

    def create_minnumf(self, lhs: Block, rhs: Block) -> Block:
        return self.binary_op(lhs, rhs, np.fmin)

    def create_clampf(self, arg: Block, low: Block, high: Block, nans: Any) -> Block:
        if nans == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(arg, low), high)
        return self.ternary_op(arg, low, high, np.clip)

    def create_idiv(self, lhs: Block, rhs: Block) -> Block:
        return self.binary_op(lhs, rhs, divide_to_zero)

    def create_ashr(self, lhs: Block, rhs: Block) -> Block:
        return self.binary_op(lhs, rhs, np.right_shift)

    def create_umulhi(self, lhs: Block, rhs: Block) -> Block:
        left, right = matched(lhs.data, rhs.data)
        return super().create_umulhi(block(left, lhs.dtype), block(right, rhs.dtype))  # type: ignore[no-any-return]

    def create_addptr(self, pointer: Block, offset: Block) -> Block:
        addresses, steps = aligned(pointer.data, offset.data)
        return block(addresses + steps.astype(np.int64), pointer.dtype)

    def create_fabs(self, arg: Block) -> Block:
        return self.unary_op(arg, np.abs)

    def create_fma(self, x: Block, y: Block, z: Block) -> Block:
        return self.compute("fma", libdevice.function("fma"), z.dtype, x, y, z)

    def create_erf(self, arg: Block) -> Block:
        return self.compute("erf", libdevice.function("erf"), arg.dtype, arg)

    def create_rsqrt(self, arg: Block) -> Block:
        return self.compute("rsqrt", libdevice.function("rsqrt"), arg.dtype, arg)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, args: list[Block], type: Any, pure: bool
    ) -> Block:
        name = libdevice.plain_name(symbol)
        return self.compute(name, libdevice.function(name), type.scalar, *args)

    def cast_impl(self, src: Block, dst_type: Any) -> Block:
        return self.compute("cast", np.asarray, dst_type.scalar, src)

    def create_fp_to_fp(self, src: Block, dst_type: Any, rounding: Any) -> Block:
        if rounding == ir.ROUNDING_MODE.RTZ and not self.session.wide:
            dtype = dst_type.scalar
            return block(convert_towards_zero(src.data, dtype.name), dtype, src.padding)
        return self.cast_impl(src, dst_type)

    def create_bitcast(self, src: Block, dst_type: Any) -> Block:
        dtype = dst_type.scalar
        if src.dtype.is_ptr() or dtype.is_ptr():
            data = src.data.astype(np.int64) * _stride(src.dtype) // _stride(dtype)
        else:
            rounded = convert(src.data, src.kind, False)
            data = from_bits(to_bits(rounded, src.kind).view(stored_as(dtype.name)), dtype.name)
        return block(data.astype(held_as(dtype.name, self.session.wide)), dtype, src.padding)

    create_int_to_ptr = create_ptr_to_int = create_bitcast

    def create_dot(self, a: Block, b: Block, sum: Block, precision: Any, _: int) -> Block:
        left, right = a.data, b.data
        sizes = (*left.shape[-2:], right.shape[-1])
        self.dot_shapes.add(tuple([min(size, _LARGE_DOT) for size in sizes]))
        if a.kind == "fp32" and self.session.emulate and precision == ir.INPUT_PRECISION.TF32:
            self.session.used_tf32 = True
            left, right = truncate(left, 10), truncate(right, 10)
        held = np.promote_types(sum.data.dtype, np.float32 if left.dtype.kind == "f" else np.int32)
        # A matrix library's order of adding follows the layout, which must not depend on the batch.
        data = np.ascontiguousarray(left, held) @ np.ascontiguousarray(right, held) + sum.data
        result = block(convert(data, sum.kind, self.session.wide), sum.dtype)
        if self.session.watch:
            rows, columns = _whole(a.padding, -1), _whole(b.padding, -2)
            result.padding = np.broadcast_to(rows | columns, data.shape)
            sound = _whole(np.isfinite(left), -1), _whole(np.isfinite(right), -2)
            self.check("dot", result, *sound, np.isfinite(sum.data))
        return result

    def create_dot_scaled(self, a: Block, a_scale: Any, a_format: Any, *rest: Any) -> Block:
        b, b_scale, b_format, _, a_packs_k, b_packs_k, sum = rest
        left = unscaled(a.data, a_scale and a_scale.data, a_format.name, a_packs_k)
        right = unscaled(
            b.data.swapaxes(-1, -2), b_scale and b_scale.data, b_format.name, b_packs_k
        )
        a, b = block(left, tl.float32), block(right.swapaxes(-1, -2), tl.float32)
        return self.create_dot(a, b, sum, ir.INPUT_PRECISION.IEEE, 0)

    def create_make_range(self, type: Any, start: int, stop: int) -> Block:
        return block(np.arange(start, stop, dtype=np.int32)[None], tl.int32)

    def create_splat(self, type: Any, arg: Block) -> Block:
        return self.create_broadcast(arg, type.shape)

    def create_unsplat(self, arg: Block) -> Block:
        return self.create_reshape(arg, (), False)

    def create_broadcast(self, arg: Block, shape: Any) -> Block:
        return _moved(arg, lambda data: spread(data, (len(data), *map(int, shape))))

    def create_expand_dims(self, arg: Block, axis: int) -> Block:
        return _moved(arg, lambda data: data[(slice(None),) * (axis + 1) + (None,)])

    def create_reshape(self, arg: Block, shape: Any, can_reorder: bool) -> Block:
        return _moved(arg, lambda data: data.reshape(len(data), *map(int, shape)))

    def create_trans(self, arg: Block, order: Any) -> Block:
        return _moved(arg, lambda data: data.transpose(0, *[int(axis) + 1 for axis in order]))

    def create_cat(self, lhs: Block, rhs: Block) -> Block:
        count = max(len(lhs.data), len(rhs.data))
        parts = [spread(part.data, (count, *part.data.shape[1:])) for part in (lhs, rhs)]
        return block(np.concatenate(parts, 1), lhs.dtype)

    def create_join(self, lhs: Block, rhs: Block) -> Block:
        return block(np.stack(matched(lhs.data, rhs.data), -1), lhs.dtype)

    def create_gather(self, src: Block, indices: Block, axis: int) -> Block:
        return block(np.take_along_axis(src.data, indices.data, axis + 1), src.dtype)

    def create_histogram(self, values: Block, bins: int, mask: Block | None) -> Block:
        hits = values.data[..., None] == np.arange(bins)
        counted = hits if mask is None else hits & raised(mask.data, 2)[..., None]
        return block(counted.sum(1, dtype=np.int32), tl.int32)


def _stride(dtype: Any) -> int:
    return size_of(dtype.element_ty.name) if dtype.is_ptr() else 1


def _is_sound(data: Array, operation: str) -> Any:
    """The lanes that are neither broken already, nor a mask, nor a pole."""
    if data.dtype.kind != "f":
        return True
    sound = np.isfinite(data) & (data > mask_bound(float(np.finfo(data.dtype).max)))
    return sound & (data != 0) if operation in ("divide", "pow") else sound


def _moved(tensor: Block, move: Callable[[Array], Array]) -> Block:
    padding = None if tensor.padding is None else move(tensor.padding)
    return block(move(tensor.data), tensor.dtype, padding)


def _whole(lanes: Array | None, axis: int) -> Any:
    return np.False_ if lanes is None else lanes.all(axis, keepdims=True)
