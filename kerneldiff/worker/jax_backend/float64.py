"""A release's own program in float64, with its narrowing casts lifted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import core

from ..failures import Unavailable
from .jaxprs import bind, is_float, is_jaxpr, opened
from .programs import Program, Recent
from .reinterpret import Reinterpreter, Values

_FLOAT64 = np.dtype("float64")
# These are about a type's bits, so they run in that type.
_BITWISE = frozenset({"bitcast_convert_type", "bitcast", "nextafter"})
_FOREIGN = ("callback", "ffi_call", "triton", "custom_call")


def in_float64(closed: Any, inputs: Sequence[Any], executables: Recent[Any]) -> Program:
    lifter = _Lifter()
    constants = [_widened(constant) for constant in opened(closed)[1]]
    with _x64():
        return _WideProgram(
            lambda c, x: lifter.run(closed, x, c), constants, [*map(_widened, inputs)], executables
        )


class _WideProgram(Program):
    def run(self, inputs: Sequence[Any]) -> list[Any]:
        with _x64():
            return super().run([_widened(array) for array in inputs])


@contextmanager
def _x64() -> Iterator[None]:
    """For all threads, because an interpreted kernel's callbacks run on others."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", before)


class _Lifter(Reinterpreter):
    def constant(self, value: Any, aval: Any) -> Any:
        if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended):
            return value
        return _widened(np.asarray(value).astype(aval.dtype))  # Rounded as the program has it.

    def operation(self, equation: Any, operands: Values) -> Values:
        name = equation.primitive.name
        if name == "reduce_precision" and equation.params["mantissa_bits"] >= 7:
            return operands
        if name == "convert_element_type" and _is_quantised(equation.params["new_dtype"]):
            narrow = lax.convert_element_type(operands[0], equation.params["new_dtype"])
            return [lax.convert_element_type(narrow, _FLOAT64)]
        if name in _BITWISE:
            narrow = [
                _cast(x, v.aval.dtype) for x, v in zip(operands, equation.invars, strict=True)
            ]
            results = bind(equation.primitive, narrow, equation.params)
        elif any(word in name for word in _FOREIGN) and not self._is_harmless(equation):
            raise Unavailable(f"it calls code that JAX cannot see into ({name})")
        else:
            params = {key: self._param(key, value) for key, value in equation.params.items()}
            results = bind(equation.primitive, operands, params)
        return [
            _cast(result, _wide(var.aval.dtype)) if hasattr(var.aval, "dtype") else result
            for result, var in zip(results, equation.outvars, strict=True)
        ]

    def _is_harmless(self, equation: Any) -> bool:
        """It computes no floats, or is the Pallas interpreter moving them about."""
        return not any(is_float(var.aval.dtype) for var in equation.outvars) or any(
            "interpret" in outer.params for outer in self.enclosing
        )

    def _param(self, key: str, value: Any) -> Any:
        if key == "precision":
            return None
        if isinstance(value, np.dtype):
            return _wide(value)
        if isinstance(value, core.ShapedArray):
            return value.update(dtype=_wide(value.dtype))
        if type(value) is tuple:
            return tuple(self._param(key, item) for item in value)
        if is_jaxpr(value):  # Such as the combiner of a scatter or a reduction.
            avals = [var.aval for var in opened(value)[0].invars]
            shapes = [jax.ShapeDtypeStruct(aval.shape, _wide(aval.dtype)) for aval in avals]
            closed = jax.make_jaxpr(lambda *arguments: self.run(value, arguments))(*shapes)
            return closed if type(closed) is type(value) else closed.jaxpr
        return value


def _is_quantised(dtype: Any) -> bool:
    """A cast to eight bits or fewer is the point of a program, and no loss of precision."""
    return is_float(dtype) and dtype.itemsize < 2


def _wide(dtype: Any) -> Any:
    if jax.dtypes.issubdtype(dtype, jnp.complexfloating):
        return np.dtype("complex128")
    return _FLOAT64 if is_float(dtype) else dtype


def _widened(array: Any) -> Any:
    if not hasattr(array, "dtype") or _wide(array.dtype) == array.dtype:
        return array
    return np.asarray(array).astype(_wide(array.dtype))


def _cast(value: Any, dtype: Any) -> Any:
    return value if value.dtype == dtype else lax.convert_element_type(value, dtype)
