"""JAX code whose lines run or not. Each line that a test asks about ends in its name."""

import functools

import jax
from jax import lax
from jax.experimental import pallas as pl


@functools.cache
def gain():
    return 2  # cached


@jax.jit
def scaled(x):
    factor = gain()  # jitted
    return x * factor


@jax.custom_vjp
def copied(x):
    return x * 1


def _backward(_, gradient):
    return (gradient * 1,)  # backward


copied.defvjp(lambda x: (copied(x), None), _backward)


def offset():
    return 7  # helper


def rare(x):
    return x + offset()  # rare


def common(x):
    return x - 1  # common


def _kernel(x_ref, out_ref):
    out_ref[...] = x_ref[...]  # kernel

    @pl.when(x_ref[0] > 100)
    def _():
        out_ref[...] = x_ref[...] * 0  # when


def halve(x):
    return x / 2  # turn


def never(x, _):
    return x * 9, None  # no turns


def everything(x, label=0):
    x = pl.pallas_call(_kernel, out_shape=x)(lax.stop_gradient(x)) + copied(scaled(x))
    x = lax.scan(never, x, length=0)[0]
    halved = lax.while_loop(lambda x: x[0] > 100, halve, lax.stop_gradient(x))
    return lax.cond(x[0] > 100, rare, common, x) + halved


def eagerly(x):
    if float(x[0]) > 100:
        return scaled(x)  # large
    return x  # small
