"""Short cuts for the commonest operators. Anything unusual goes to Triton's own rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.semantic import TritonSemantic

from .blocks import Tensor, block, spread
from .builder import COMPARISONS, Builder, divide_to_zero
from .formats import FLOATS, stored_as

_INTEGERS = frozenset({"int32", "int64"})
_REALS = frozenset({"fp32", "fp64"})
_NUMBERS = _INTEGERS | _REALS
_BITS = _INTEGERS | {"int1"}
_CASTS = _INTEGERS | FLOATS
_ARITHMETIC: dict[str, tuple[Callable[..., Any], frozenset[str]]] = {
    "add": (np.add, _NUMBERS),
    "sub": (np.subtract, _NUMBERS),
    "mul": (np.multiply, _NUMBERS),
    "truediv": (np.divide, _REALS),
    "floordiv": (divide_to_zero, _INTEGERS),
    "mod": (np.fmod, _INTEGERS),
    "and": (np.bitwise_and, _BITS),
    "or": (np.bitwise_or, _BITS),
}
_ALL = slice(None)

Method = Callable[..., Any]


class Semantic(TritonSemantic):  # type: ignore[misc]
    """Triton's rules for types, with NumPy's for shapes, which are the same and far quicker."""

    def broadcast_impl_value(self, lhs: Any, rhs: Any) -> tuple[Any, Any]:
        if not (lhs.rank or rhs.rank):
            return lhs, rhs
        try:
            shape = np.broadcast(lhs.handle.data, rhs.handle.data).shape
        except ValueError:
            super().broadcast_impl_value(lhs, rhs)  # Triton says which shapes do not fit.
            raise
        return _spread(lhs, shape), _spread(rhs, shape)

    def where(self, condition: Any, x: Any, y: Any) -> Any:
        condition = self.cast(condition, tl.int1)
        x, y = self.binary_op_type_checking_impl(x, y, True, True)
        chosen = self.builder.create_select(condition.handle, x.handle, y.handle)
        return block(chosen.data, x.dtype, condition.rank or x.rank, chosen.padding)


def _spread(tensor: Any, shape: tuple[int, ...]) -> Any:
    handle = tensor.handle
    if tensor.rank and handle.data.shape == shape:
        return tensor
    padding = None if handle.padding is None else spread(handle.padding, shape)
    return block(spread(handle.data, shape), tensor.dtype, True, padding)


def short_cuts(builder: Builder, general: dict[str, Method]) -> dict[str, Method]:
    """Methods of a tensor, each falling back on the one of its name in `general`."""
    methods = {}
    for name, (operation, kinds) in _ARITHMETIC.items():
        for method, swap in ((f"__{name}__", False), (f"__r{name}__", True)):
            methods[method] = _binary(builder, operation, kinds, swap, general[method])
    for name, operation in zip(("lt", "le", "gt", "ge", "eq", "ne"), COMPARISONS, strict=True):
        methods[f"__{name}__"] = _binary(
            builder, operation, _NUMBERS, False, general[f"__{name}__"]
        )
    methods["__add__"] = _offsetting(methods["__add__"])
    methods["__getitem__"] = _indexing(general["__getitem__"])
    methods["to"] = _casting(builder, general["to"])
    return methods


def _binary(
    builder: Builder, operation: Any, kinds: frozenset[str], swap: bool, general: Method
) -> Method:
    compares = operation in COMPARISONS

    def method(this: Any, other: Any, **_: Any) -> Any:
        kind, dtype, rank = this.kind, this.dtype, this.rank
        if kind not in kinds or builder.session.watch:
            return general(this, other)
        left, sort = this.handle.data, type(other)
        if sort is Tensor and other.kind == kind:
            right, rank = other.handle.data, rank or other.rank
        elif sort is Tensor and kind in _INTEGERS and other.kind in _INTEGERS:
            right, rank, dtype = other.handle.data, rank or other.rank, tl.int64
        elif (sort is int and kind != "int1" and abs(other) < 1 << 31) or (
            sort is float and kind in _REALS
        ):
            right = left.dtype.type(other)
        else:
            return general(this, other)
        try:
            data = operation(right, left) if swap else operation(left, right)
        except ValueError:
            return general(this, other)  # Triton says which shapes do not fit.
        return block(data, tl.int1 if compares else dtype, rank)

    return method


def _offsetting(add: Method) -> Method:
    def method(this: Any, other: Any, **_: Any) -> Any:
        if this.kind[0] == "p":
            size, sort = stored_as(this.dtype.element_ty.name).itemsize, type(other)
            if sort is int:
                step = np.uint64(other * size % (1 << 64))
                return block(this.handle.data + step, this.dtype, this.rank)
            if sort is Tensor and other.kind in _INTEGERS:
                steps = np.multiply(other.handle.data, size, dtype=np.int64).view(np.uint64)
                return block(this.handle.data + steps, this.dtype, this.rank or other.rank)
        return add(this, other)

    return method


def _indexing(general: Method) -> Method:
    def method(this: Any, index: Any, **_: Any) -> Any:
        handle = this.handle
        if this.rank and handle.padding is None and type(index) is tuple:
            parts = [part for part in index if part is not None]
            if len(parts) == this.rank and all(type(p) is slice and p == _ALL for p in parts):
                return block(handle.data[index], this.dtype)
        return general(this, index)

    return method


def _casting(builder: Builder, general: Method) -> Method:
    def method(this: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        plain = not args and (not kwargs or kwargs == {"fp_downcast_rounding": "rtne"})
        if plain and type(dtype) is tl.dtype:
            if dtype.name == this.kind:
                return this
            if this.kind in _CASTS and dtype.name in _CASTS:
                handle = builder.cast_impl(this.handle, dtype)
                return block(handle.data, dtype, this.rank, handle.padding)
        return general(this, dtype, *args, **kwargs)

    return method
