"""Short cuts for the commonest operators. Anything unusual goes to Triton's own rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.semantic import TritonSemantic

from .blocks import Block, aligned, block, class_of, new, raised
from .builder import COMPARISONS, Builder, divide_to_zero
from .formats import FLOATS, convert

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
# Pairs of types for which NumPy's promotion is Triton's.
_PROMOTED = {
    frozenset({"int32", "int64"}): tl.int64,
    frozenset({"fp32", "fp16"}): tl.float32,
    frozenset({"fp32", "bf16"}): tl.float32,
}
_ALL = slice(None)

Method = Callable[..., Any]


class Semantic(TritonSemantic):  # type: ignore[misc]
    """Triton's rules for types. Operands keep their shapes, since NumPy broadcasts them alike."""

    def broadcast_impl_value(self, lhs: Any, rhs: Any) -> tuple[Any, Any]:
        try:
            np.broadcast(*aligned(lhs.data, rhs.data))
        except ValueError:
            super().broadcast_impl_value(lhs, rhs)  # Triton says which shapes do not fit.
            raise
        return lhs, rhs

    def broadcast(self, input: Any, other: Any, **_: Any) -> tuple[Any, Any]:
        return super().broadcast_impl_value(input, other)  # type: ignore[no-any-return]

    def join(self, a: Any, b: Any) -> Any:
        return super().join(*self.broadcast(a, b))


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
    methods["__getitem__"] = _indexing(builder, general["__getitem__"])
    methods["to"] = _casting(builder, general["to"])
    return methods


def _result_class(
    operation: Any, kinds: frozenset[str], this: type[Block], other: type
) -> type[Block] | None:
    """None unless NumPy's own operation gives the right answer."""
    kind = other.kind if issubclass(other, Block) else ""
    if this.dtype.is_ptr():
        return this if operation is np.add and (other is int or kind in _INTEGERS) else None
    takes_number = (other is int and this.kind != "int1") or (
        other is float and this.kind in _REALS
    )
    same = kind == this.kind or takes_number
    dtype = this.dtype if same else _PROMOTED.get(frozenset({kind, this.kind}))
    if dtype is None or dtype.name not in kinds:
        return None
    return class_of(tl.int1 if operation in COMPARISONS else dtype)


def _binary(
    builder: Builder, operation: Any, kinds: frozenset[str], swap: bool, general: Method
) -> Method:
    results: dict[tuple[type, type], type[Block] | None] = {}

    def method(this: Any, other: Any, _semantic: Any = None) -> Any:
        sort = type(other)
        try:
            kind = results[type(this), sort]
        except KeyError:
            kind = results[type(this), sort] = _result_class(operation, kinds, type(this), sort)
        if kind is None or builder.careful:
            return general(this, other)
        left, right = this.data, other
        if sort is int:
            if not -(1 << 31) <= other < 1 << 31:
                return general(this, other)
        elif sort is not float:
            right = other.data
            if left.ndim > right.ndim:
                right = raised(right, left.ndim)
            elif left.ndim < right.ndim:
                left = raised(left, right.ndim)
        result = new(kind)
        try:
            result.data = operation(right, left) if swap else operation(left, right)
        except ValueError:
            return general(this, other)  # Triton says which shapes do not fit.
        return result

    return method


def _indexing(builder: Builder, general: Method) -> Method:
    def method(this: Any, index: Any, _semantic: Any = None) -> Any:
        if type(index) is tuple and not builder.careful:
            kept = len(index) - index.count(None)
            if kept == this.data.ndim - 1 == index.count(_ALL):
                result = new(type(this))
                result.data = this.data[(_ALL, *index)]
                return result
        return general(this, index)

    return method


def _casting(builder: Builder, general: Method) -> Method:
    def method(this: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        plain = not args and (not kwargs or kwargs == {"fp_downcast_rounding": "rtne"})
        if plain and type(dtype) is tl.dtype:
            if dtype.name == this.kind:
                return this
            if this.kind in _CASTS and dtype.name in _CASTS and not builder.careful:
                return block(convert(this.data, dtype.name, builder.session.wide), dtype)
        return general(this, dtype, *args, **kwargs)

    return method
