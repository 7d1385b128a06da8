"""The interpreter's arithmetic, where Triton's own is wrong or lacks a mode that we need."""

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
from .blocks import Handle, spread
from .formats import convert, from_bits, held_as, stored_as, to_bits, truncate
from .memory import Memory

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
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
_NAMES = {"multiply": "mul", "divide": "div", "subtract": "sub"}


def divide_to_zero(left: Array, right: Array) -> Array:
    return np.asarray((left - np.fmod(left, right)) // right)


class Builder(InterpreterBuilder):  # type: ignore[misc]
    session: Session
    memory: Memory

    def __init__(self) -> None:
        super().__init__()
        precisions = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
        self.options: Any = replace(
            self.options,
            sanitize_overflow=False,
            allowed_dot_input_precisions=precisions,
            arch="sm80",
        )

    def compute(
        self, name: str, function: Callable[..., Any], dtype: Any, *inputs: Handle
    ) -> Handle:
        """Every elementwise operation comes through here."""
        data = function(*[handle.data for handle in inputs])
        result = Handle(convert(data, dtype.name, self.session.wide), dtype)
        if self.session.watch:
            paddings = [handle.padding for handle in inputs if handle.padding is not None]
            if paddings:
                result.padding = np.broadcast_to(
                    functools.reduce(operator.or_, paddings), data.shape
                )
            self.check(name, result, *(_is_sound(handle, name) for handle in inputs))
        return result

    def check(self, name: str, result: Handle, *sound: Any) -> None:
        """Report non-finite lanes that are live and whose inputs were all finite."""
        broken = functools.reduce(operator.and_, sound, ~np.isfinite(result.data))
        if (broken if result.padding is None else broken & ~result.padding).any():
            self.session.overflowed(_NAMES.get(name, name))

    def constant(self, value: Any, dtype: Any) -> Handle:
        return Handle(convert(np.array([value]), dtype.name, self.session.wide), dtype)

    def get_fp16(self, value: float) -> Handle:
        return self.constant(value, tl.float16)

    def get_bf16(self, value: float) -> Handle:
        return self.constant(value, tl.bfloat16)

    def get_fp32(self, value: float) -> Handle:
        return self.constant(value, tl.float32)

    def get_null_value(self, type: Any) -> Handle:
        return self.constant(0, type.scalar)

    def get_all_ones_value(self, type: Any) -> Handle:
        return self.constant(-1, type.scalar)

    def unary_op(self, arg: Handle, op: Any) -> Handle:
        return self.compute(op.__name__, op, arg.dtype, arg)

    def binary_op(self, lhs: Handle, rhs: Handle, op: Any) -> Handle:
        if op in COMPARISONS:
            return self.compute(op.__name__, op, tl.int1, lhs, rhs)
        if lhs.data.dtype == bool and op in (np.add, np.subtract):
            op = np.bitwise_xor  # One-bit integers wrap around.
        return self.compute(op.__name__, op, lhs.dtype, lhs, rhs)

    def ternary_op(self, first: Handle, second: Handle, third: Handle, op: Any) -> Handle:
        return self.compute(op.__name__, op, third.dtype, first, second, third)

    def create_maxnumf(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, np.fmax)

    def create_minnumf(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, np.fmin)

    def create_clampf(self, arg: Handle, low: Handle, high: Handle, nans: Any) -> Handle:
        if nans == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(arg, low), high)
        return self.ternary_op(arg, low, high, np.clip)

    def create_idiv(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, divide_to_zero)

    def create_ashr(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, np.right_shift)

    def create_fabs(self, arg: Handle) -> Handle:
        return self.unary_op(arg, np.abs)

    def create_fma(self, x: Handle, y: Handle, z: Handle) -> Handle:
        return self.compute("fma", libdevice.function("fma"), z.dtype, x, y, z)

    def create_erf(self, arg: Handle) -> Handle:
        return self.compute("erf", libdevice.function("erf"), arg.dtype, arg)

    def create_rsqrt(self, arg: Handle) -> Handle:
        return self.compute("rsqrt", libdevice.function("rsqrt"), arg.dtype, arg)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, args: list[Handle], type: Any, pure: bool
    ) -> Handle:
        name = libdevice.plain_name(symbol)
        return self.compute(name, libdevice.function(name), type.scalar, *args)

    def cast_impl(self, src: Handle, dst_type: Any) -> Handle:
        return self.compute("cast", np.asarray, dst_type.scalar, src)

    def create_fp_to_fp(self, src: Handle, dst_type: Any, rounding: Any) -> Handle:
        if rounding == ir.ROUNDING_MODE.RTZ and not self.session.wide:
            src = Handle(truncate(src.data, dst_type.scalar.fp_mantissa_width), src.dtype)
        return self.cast_impl(src, dst_type)

    def create_bitcast(self, src: Handle, dst_type: Any) -> Handle:
        name = dst_type.scalar.name
        data = from_bits(to_bits(src.data, src.dtype.name).view(stored_as(name)), name)
        return Handle(data.astype(held_as(name, self.session.wide)), dst_type.scalar, src.padding)

    create_int_to_ptr = create_ptr_to_int = create_bitcast

    def create_dot(self, a: Handle, b: Handle, sum: Handle, precision: Any, _: int) -> Handle:
        left, right = a.data, b.data
        if a.dtype.is_fp32() and precision == ir.INPUT_PRECISION.TF32 and self.session.emulate:
            self.session.used_tf32 = True
            left, right = truncate(left, 10), truncate(right, 10)
        held = np.promote_types(sum.data.dtype, np.float32 if a.dtype.is_floating() else np.int32)
        data = left.astype(held, copy=False) @ right.astype(held, copy=False) + sum.data
        result = Handle(convert(data, sum.dtype.name, self.session.wide), sum.dtype)
        if self.session.watch:
            rows, columns = _whole(a.padding, -1), _whole(b.padding, -2)
            result.padding = np.broadcast_to(rows | columns, data.shape)
            sound = _whole(np.isfinite(left), -1), _whole(np.isfinite(right), -2)
            self.check("dot", result, *sound, np.isfinite(sum.data))
        return result

    def create_splat(self, type: Any, arg: Handle) -> Handle:
        shape = [int(size) for size in type.shape]
        return _moved(arg, lambda data: np.full(shape, data))

    def create_broadcast(self, arg: Handle, shape: Any) -> Handle:
        return _moved(arg, lambda data: np.broadcast_to(data, [int(size) for size in shape]))

    def create_expand_dims(self, arg: Handle, axis: int) -> Handle:
        return _moved(arg, lambda data: data[(slice(None),) * axis + (None,)])

    def create_reshape(self, arg: Handle, shape: Any, can_reorder: bool) -> Handle:
        return _moved(arg, lambda data: data.reshape([int(size) for size in shape]))

    def create_trans(self, arg: Handle, order: Any) -> Handle:
        return _moved(arg, lambda data: data.transpose([int(axis) for axis in order]))

    def create_masked_load(
        self, pointers: Handle, mask: Any, other: Any, *_: Any, **__: Any
    ) -> Handle:
        live = mask.data if isinstance(mask, Handle) else mask
        return self.load(pointers.data, pointers.get_element_ty(), live, other and other.data)

    def create_masked_store(self, pointers: Handle, value: Handle, mask: Any, *_: Any) -> None:
        live = mask.data if isinstance(mask, Handle) else mask
        self.store(pointers.data, value.data, pointers.get_element_ty(), live)

    def load(self, addresses: Array, dtype: Any, live: Array | None, other: Any) -> Handle:
        if live is not None and live.shape != addresses.shape:
            shape = np.broadcast(addresses, live).shape
            addresses, live = spread(addresses, shape), spread(live, shape)
        if live is None or np.count_nonzero(live) == live.size:
            return Handle(self.memory.read(addresses, dtype.name), dtype)
        data = np.zeros(addresses.shape, held_as(dtype.name, self.session.wide))
        if other is not None:
            data[...] = other
        data[live] = self.memory.read(addresses[live], dtype.name)
        return Handle(data, dtype, ~live if self.session.watch else None)

    def store(self, addresses: Array, data: Array, dtype: Any, live: Array | None) -> None:
        data = spread(data, addresses.shape)
        if live is not None and np.count_nonzero(live) != live.size:
            live = spread(live, addresses.shape)
            addresses, data = addresses[live], data[live]
        self.memory.write(addresses, data, dtype.name)

    def atomic(self, change: Any, pointers: Handle, live: Array, *operands: Handle) -> Handle:
        dtype = pointers.get_element_ty()
        live = np.broadcast_to(live, pointers.data.shape)
        values = [np.broadcast_to(handle.data, live.shape)[live] for handle in operands]
        old = np.zeros(live.shape, held_as(dtype.name, self.session.wide))
        old[live] = self.memory.update(pointers.data[live], dtype.name, change, *values)
        return Handle(old, dtype)

    def create_atomic_rmw(
        self, op: Any, ptr: Handle, value: Handle, mask: Handle, *_: Any
    ) -> Handle:
        return self.atomic(_ATOMICS[op.name], ptr, mask.data, value)

    def create_atomic_cas(self, ptr: Handle, expected: Handle, value: Handle, *_: Any) -> Handle:
        def swap(old: Array, wanted: Array, new: Array) -> Array:
            return np.where(old == wanted, new, old)

        return self.atomic(swap, ptr, np.array(True), expected, value)


def _is_sound(handle: Handle, operation: str) -> Any:
    """The lanes that are neither broken already, nor a mask, nor a pole."""
    data = handle.data
    if data.dtype.kind != "f":
        return True
    sound = np.isfinite(data) & (data > mask_bound(float(np.finfo(data.dtype).max)))
    return sound & (data != 0) if operation in ("divide", "pow") else sound


def _moved(handle: Handle, move: Callable[[Array], Array]) -> Handle:
    padding = None if handle.padding is None else move(handle.padding)
    return Handle(move(handle.data), handle.dtype, padding)


def _whole(lanes: Array | None, axis: int) -> Any:
    return np.False_ if lanes is None else lanes.all(axis, keepdims=True)
