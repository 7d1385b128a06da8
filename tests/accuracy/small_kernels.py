"""Kernels with a site for each operator that applies to JAX. Tests edit and run this text."""

import jax
import jax.numpy as jnp


def cdiv(size: int, block: int):
    return -(-size // block)


def grow(x):
    return jnp.maximum(x, 0.5) * 3.0


def shrink(x):
    return jnp.tanh(x) / 2


def activate(x, y):
    gated = grow(x) * y - x * y
    return gated + jax.nn.log_sigmoid(y) / 3 + 0.5 * x + shrink(y) * 40


def normalise(x, y, eps=1e-5):
    wide = x.astype(jnp.float32)
    centred = wide - jnp.mean(wide, axis=-1, keepdims=True)
    inverse = 1 / jnp.sqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + eps)
    return y * wide * inverse


def attend(x, y, scale=0.3, causal=True):
    scores = jnp.dot(x, y.T) * scale
    position = jnp.arange(x.shape[0])
    mask = (position[:, None] >= position) & (position < 5)
    if causal:
        scores = jnp.where(mask, scores, -jnp.inf)
    top = jnp.max(scores, axis=-1, keepdims=True)
    weights = jnp.exp(scores - top)
    return weights / jnp.sum(weights, axis=-1, keepdims=True)


def total_backward(x, y, double=True, signed=True):
    total = jnp.zeros(())
    for i in range(cdiv(x.size, 11)):
        total += jnp.sum(y.ravel()[i * 11 : i * 11 + 11]) * x[0, 0] + y.ravel()[i]
    if double:
        total = total + total
    if signed:  # noqa: SIM108
        result = jnp.where(x > 0, total, -total)
    else:
        result = total * x
    return result


KERNELS = (activate, normalise, attend, total_backward)
