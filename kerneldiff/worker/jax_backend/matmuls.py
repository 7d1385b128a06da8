"""Makes a CPU multiply matrices as an accelerator does.

This happens when an operation is lowered, so it holds alike for the backward pass, for the inside
of a Pallas kernel and for code that runs eagerly.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import mlir

from .jaxprs import equations, is_float
from .triton_calls import is_triton_call

_FULL_BITS = 23
_MATMULS = (lax.dot_general_p, lax.conv_general_dilated_p)
_OTHER_MATMULS = ("dot", "mma", "matmul")  # In the names of primitives that choose for themselves.
_FORMATS = {"TF32": "tf32", "F16": "float16", "BF16": "bfloat16"}  # As presets spell them.


class Algorithm(NamedTuple):
    left: str = "float32"  # The format that an operand is rounded to.
    right: str = "float32"
    total: str = "float32"
    three_passes: bool = False  # What rounding took from each operand is multiplied too.

    @property
    def bits(self) -> int:
        """The mantissa bits that the operands keep."""
        kept = min(10 if name == "tf32" else jnp.finfo(name).nmant for name in self[:2])
        return min(2 * kept + 1 if self.three_passes else kept, _FULL_BITS)


_FULL = Algorithm()
_TF32, _BFLOAT16 = Algorithm("tf32", "tf32"), Algorithm("bfloat16", "bfloat16")
# From the documentation of `lax.Precision`.
_PRECISIONS = {
    ("gpu", "DEFAULT"): _TF32,
    ("gpu", "HIGH"): _TF32,
    ("tpu", "DEFAULT"): _BFLOAT16,
    ("tpu", "HIGH"): _BFLOAT16._replace(three_passes=True),
}


def install(numerics: str) -> None:
    for primitive in _MATMULS:
        entry = mlir._platform_specific_lowerings["cpu"].get(primitive)
        entry = entry or mlir._lowerings[primitive]
        rule = functools.partial(_lower, primitive, getattr(entry, "rule", entry), numerics)
        mlir.register_lowering(primitive, rule, platform="cpu")


def bits_asked_for(jaxpr: Any, chip: str) -> int:
    """Of the program's coarsest matmul; the chip's default where it shows none."""
    precisions = set()
    for equation in equations(jaxpr) if jaxpr is not None else ():
        name = equation.primitive.name
        if equation.primitive in _MATMULS:
            precisions.add(equation.params["precision"])
        elif is_triton_call(equation) or any(word in name for word in _OTHER_MATMULS):
            precisions.add(None)
    return min(_algorithm(precision, chip).bits for precision in precisions or {None})


def _algorithm(precision: Any, chip: str) -> Algorithm:
    if type(precision) is tuple:  # One for each operand.
        precision = max(precision, key=lambda each: getattr(each, "value", 0))
    if hasattr(precision, "num_primitive_operations"):
        types = precision.lhs_precision_type, precision.rhs_precision_type
        left, right, total = (jnp.dtype(t).name for t in (*types, precision.accumulation_type))
        passes = precision.num_primitive_operations
    else:
        name = getattr(precision, "name", "DEFAULT")
        if "_" not in name:
            return _PRECISIONS.get((chip, name), _FULL)
        # A preset, such as BF16_BF16_F32_X3. Those for float8 take operands that are rounded.
        left, right, total = (_FORMATS.get(word, "float32") for word in name.split("_")[:3])
        passes = int(name.partition("_X")[2] or 1)
    return Algorithm(left, right, total, passes == 3) if passes <= 3 else _FULL


def _lower(
    primitive: Any, usual: Any, numerics: str, context: Any, *operands: Any, **params: Any
) -> Any:
    dtypes = [aval.dtype for aval in context.avals_in]
    result = context.avals_out[0].dtype
    precision = params["precision"]
    algorithm = _algorithm(precision, numerics)
    plain = precision is None or type(precision) is tuple
    if not all(is_float(d) and d.itemsize <= 4 for d in [*dtypes, result]) or (
        plain and algorithm == _FULL and all(d == jnp.float32 for d in [*dtypes, result])
    ):
        return usual(context, *operands, **params)
    if "F8" in getattr(precision, "name", "") and any(d.itemsize > 1 for d in dtypes):
        raise ValueError(f"the dot algorithm {precision.name} takes only float8 operands")

    # Narrow operands accumulate in float32, which a CPU does not always offer.
    exact = {
        "precision": (lax.Precision.HIGHEST,) * 2,
        "preferred_element_type": jnp.dtype("float32"),
    }
    product = functools.partial(primitive.bind, **{**params, **exact})

    def multiply(left: Any, right: Any) -> Any:
        # A precision, unlike an algorithm, bears on float32 operands only.
        left_format, right_format = (
            "float32" if plain and x.dtype != jnp.float32 else format
            for x, format in ((left, algorithm.left), (right, algorithm.right))
        )
        total = product(_rounded(left, left_format), _rounded(right, right_format))
        if algorithm.three_passes:
            left_high, left_low = _split(left, left_format)
            right_high, right_low = _split(right, right_format)
            total += product(left_high, right_low) + product(left_low, right_high)
        return _rounded(total, algorithm.total).astype(result)

    return mlir.lower_fun(multiply, multiple_results=False)(context, *operands)


def _rounded(x: Any, format: str) -> Any:
    """Held in float32. It overflows where the format does."""
    x = x.astype(jnp.float32)
    if format in ("tf32", "bfloat16"):
        return lax.reduce_precision(x, 8, 10 if format == "tf32" else 7)
    return x.astype(format).astype(jnp.float32)


def _split(x: Any, format: str) -> tuple[Any, Any]:
    """An infinity is left to the first pass, since here it would meet zeros."""
    high = _rounded(x, format)
    low = _rounded(x.astype(jnp.float32) - high, format)
    return jnp.where(jnp.isfinite(high), high, 0), jnp.where(jnp.isfinite(high), low, 0)
