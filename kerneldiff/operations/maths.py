"""Stable building blocks for definitions. They keep their input's dtype and differentiate."""

import math
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval

Traced = Any  # An array, or autograd's box around one.


def logsumexp(x: Traced) -> Traced:
    """Over the last axis, which is kept."""
    peak = np.max(getval(x), axis=-1, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    return peak + anp.log(anp.sum(anp.exp(x - peak), axis=-1, keepdims=True))


def log_softmax(x: Traced) -> Traced:
    shifted = x - np.max(getval(x), axis=-1, keepdims=True)
    return shifted - logsumexp(shifted)


def softplus(x: Traced) -> Traced:
    return anp.logaddexp(x, np.zeros_like(getval(x)))


def sigmoid(x: Traced) -> Traced:
    return anp.exp(-softplus(-x))


def silu(x: Traced) -> Traced:
    return x * sigmoid(x)


def select(keep: Any, x: Traced, fill: float = 0.0) -> Traced:
    """`where`, broadcast first: autograd's own cannot sum a gradient back."""
    zeros = np.zeros(np.broadcast_shapes(np.shape(keep), anp.shape(x)), getval(x).dtype)
    return anp.where(keep, x + zeros, zeros + fill)


def unless_contested(contested: Any, x: Traced) -> Traced:
    """NaN, which is never judged, where a tie or a rounding error may rightly decide otherwise."""
    return x * np.where(contested, np.nan, 1).astype(getval(x).dtype)


def soft_cap(x: Traced, cap: float | None) -> Traced:
    return cap * anp.tanh(x / cap) if cap else x


def _normal_cdf(x: Traced) -> Traced:
    return (0.5 * np.vectorize(math.erfc)(-x / math.sqrt(2))).astype(x.dtype)


normal_cdf = primitive(_normal_cdf)
defvjp(normal_cdf, lambda _, x: lambda g: g * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))
