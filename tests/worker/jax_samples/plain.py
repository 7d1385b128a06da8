"""XLA code for the worker's tests."""

import dataclasses
import errno
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def scale_and_sum(x):
    return {"scaled": 2 * x, "rest": (None, x.sum())}


def scale_and_sum_respelled(x):
    twice = 2 * x
    return {"scaled": twice, "rest": (None, jnp.sum(x))}


def factor():
    return 3


@jax.jit
def triple(x):
    return x * factor()


def triple_or_not(x, use):
    return triple(x) if use else x


def is_wanted():
    return True


def triple_if_wanted(x):
    return triple(x) if is_wanted() else x


@functools.partial(jax.jit, static_argnums=1)
def scaled(x, by_factor):
    return x * (factor() if by_factor else 2)


def scaled_either_way(x, by_factor, label):
    return scaled(x, by_factor)


def refuses(x):
    raise ValueError("x is too short")


def asserts(x):
    assert x.dtype in [
        jnp.float16,
    ]


def fills_the_disk(x):
    raise OSError(errno.ENOSPC, "No space left on device")


def crashes(x):
    return x @ jnp.ones(7)


def needs_a_gpu(x):
    raise RuntimeError("this kernel requires a GPU")


def needs_a_package(x):
    import absent_package

    return absent_package.run(x)


def reads_values(x, lengths):
    return x[: int(lengths[0])].astype(jnp.bfloat16) * 3


def loops_with_a_value(x, factors):
    factor = float(factors[0])
    return lax.scan(lambda total, one: (total * factor + one, None), 0.0, x)[0]


def calls_numpy(x):
    return jax.pure_callback(np.sin, x, x)


@jax.custom_vjp
def forward_only(x):
    return x + 1


def _no_backward(_, cotangent):
    raise NotImplementedError("inference only")


forward_only.defvjp(lambda x: (x + 1, None), _no_backward)


@jax.custom_vjp
def square(x):
    return x * x


square.defvjp(
    lambda x: (x * x, x), lambda x, g: ((2 * x * g).astype(jnp.bfloat16).astype(x.dtype),)
)


def _rounded(x):
    return x.astype(jnp.bfloat16).astype(x.dtype)


def _overflow(x):
    return jnp.where(x < 1, jnp.exp(x * 100), 0)


def _inside(place, function, x):
    if place == "scan":
        return lax.scan(lambda carry, _: (function(carry), None), x, None, length=1)[0]
    if place == "while":
        return lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, function(s[1])), (0, x))[1]
    if place == "cond":
        return lax.cond(x[0] > 0, function, lambda x: x, x)
    if place == "custom_vjp":
        wrapped = jax.custom_vjp(function)
        wrapped.defvjp(lambda x: (function(x), None), lambda _, g: (g,))
        return wrapped(x)
    return {"jit": jax.jit, "checkpoint": jax.checkpoint, "vmap": jax.vmap}[place](function)(x)


def narrows(x, place):
    return _inside(place, _rounded, x)


def hides_an_overflow(x, place):
    return _inside(place, _overflow, x)


def quantises(x):
    return x.astype(jnp.float8_e4m3fn).astype(x.dtype)


def exp(x):
    return jnp.exp(x)


def overflows_in_a_wrapper(x):
    return jnp.nan_to_num(exp(x * 200))


def saturates(x):
    growth = exp(x * 300)
    return x / (1 + growth) + jax.nn.gelu(x * 1e20)


def masked_softmax(x, fill):
    logits = jnp.where(jnp.arange(2) == 0, x, fill) * 2 + jnp.where(x > 1, fill, 0)
    weights = jnp.exp(logits - logits.max())
    return weights / weights.sum(), jnp.where(weights > 0, 1 / weights + jnp.log(weights), 0)


def gram(x, precision=None):
    return jnp.dot(x, x.T, precision=precision)


def sum_of_squares(x, axis_name):
    return lax.psum(_rounded(x * x).sum(), axis_name)


def sharded_overflow(x, axis_name):
    return lax.psum(_overflow(x).sum(), axis_name)


def gathers(x, axis_name):
    return lax.all_gather(x, axis_name, tiled=True)


@dataclasses.dataclass
class Config:
    gain: float
    dtype: object


def make_scaler(config):
    return functools.partial(lambda gain, x: (gain * x).astype(config.dtype), config.gain)


class Layer:
    def __init__(self, width, key, extra):
        if extra:  # Moves the stream, as a new weight in a new release would.
            key, other = jax.random.split(key)
            self.bias = jax.random.normal(other, (width,))
        self.weight = jax.random.normal(key, (width, width))

    def __call__(self, x):
        return x @ self.weight


class Total:
    def __init__(self, start):
        self.total = jnp.full(2, start)

    def add(self, x):
        self.total += x
        return jnp.stack([x, 2 * x])


def overflows_going_back(x):
    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (jnp.minimum(jnp.exp(abs(g) * 1000), 1),))
    inverse = 1e-10 / jnp.where(x > 100, x, 1e-25)
    return same(x) + inverse + jnp.sqrt(jnp.where(x > 100, x, 0))


def product(x, y, algorithm):
    if algorithm.startswith("float8"):
        algorithm = lax.DotAlgorithm(jnp.dtype(algorithm), jnp.dtype(algorithm), jnp.float32)
    return jnp.dot(x, y, precision=algorithm)
