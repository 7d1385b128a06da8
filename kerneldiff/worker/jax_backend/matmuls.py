"""Makes a CPU multiply matrices as an accelerator does.

This happens when an operation is lowered, so it holds alike for the backward pass, for the inside
of a Pallas kernel and for code that runs eagerly.
"""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import mlir

from .jaxprs import is_float

FULL_BITS = 23
MATMUL_BITS = {"gpu": 10, "tpu": 7}
_OPERAND_BITS = {"TF32": 10, "F16": 10, "BF16": 7}


def install(numerics: str) -> None:
    for primitive in (lax.dot_general_p, lax.conv_general_dilated_p):
        entry = mlir._platform_specific_lowerings["cpu"].get(primitive)
        entry = entry or mlir._lowerings[primitive]
        rule = functools.partial(_lower, primitive, getattr(entry, "rule", entry), numerics)
        mlir.register_lowering(primitive, rule, platform="cpu")


def _lower(
    primitive: Any, usual: Any, numerics: str, context: Any, *operands: Any, **params: Any
) -> Any:
    dtypes = [aval.dtype for aval in context.avals_in]
    result = context.avals_out[0].dtype
    precision = params["precision"]
    bits = _bits(precision, numerics)
    plain = precision is None or isinstance(precision, tuple)
    if not all(is_float(d) and d.itemsize <= 4 for d in [*dtypes, result]) or (
        plain and bits == FULL_BITS and all(d == jnp.float32 for d in [*dtypes, result])
    ):
        return usual(context, *operands, **params)

    def multiply(*factors: Any) -> Any:
        # Half-precision operands accumulate in float32, which a CPU does not always offer.
        wide = [
            lax.reduce_precision(x, 8, bits) if x.dtype == jnp.float32 else x.astype(jnp.float32)
            for x in factors
        ]
        exact = {
            "precision": (lax.Precision.HIGHEST,) * 2,
            "preferred_element_type": jnp.dtype("float32"),
        }
        return primitive.bind(*wide, **{**params, **exact}).astype(result)

    return mlir.lower_fun(multiply, multiple_results=False)(context, *operands)


def _bits(precision: Any, numerics: str) -> int:
    """The mantissa bits that a float32 operand keeps."""
    first = precision[0] if type(precision) is tuple else precision
    name = "DEFAULT" if first is None else getattr(first, "name", "")
    if name == "DEFAULT" or (name == "HIGH" and numerics == "gpu"):
        return MATMUL_BITS.get(numerics, FULL_BITS)
    # A named algorithm, such as BF16_BF16_F32. Those of several passes (_X3) recover the rest.
    return FULL_BITS if "_X" in name else _OPERAND_BITS.get(name.partition("_")[0], FULL_BITS)
