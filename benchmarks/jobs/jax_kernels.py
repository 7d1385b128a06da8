"""The package whose calls are recorded."""

import jax
import jax.numpy as jnp


def rms_norm(x, weight):
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6) * weight


def swiglu(gate, up):
    return jax.nn.silu(gate) * up
