"""Pallas kernels for the worker's tests. None asks to be interpreted."""

import functools

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import triton as plgpu

FORMULAS = {
    "double": lambda x: 2 * x,
    "narrow": lambda x: x.astype(jnp.bfloat16).astype(x.dtype),
    "overflow": lambda x: jnp.where(x < 1, jnp.exp(x * 100), 0),
    "gram": lambda x: jnp.dot(x, x.T),
}


def _map_kernel(x_ref, out_ref, *, formula):
    out_ref[...] = FORMULAS[formula](x_ref[...])


def _copying_kernel(x_ref, out_ref, scratch, semaphore, *, formula):
    copy = pltpu.make_async_copy(x_ref, scratch, semaphore)
    copy.start()
    copy.wait()
    out_ref[...] = FORMULAS[formula](scratch[...])


def _mesh_kernel(x_ref, out_ref, scratch, *, formula):
    pltpu.sync_copy(x_ref, scratch)
    scratch[...] = FORMULAS[formula](scratch[...])
    pltpu.sync_copy(scratch, out_ref)


def launch(x, style, formula):
    if style == "tpu over a mesh":
        return pl.kernel(
            functools.partial(_mesh_kernel, formula=formula),
            jax.ShapeDtypeStruct(x.shape, x.dtype),
            mesh=pltpu.create_tensorcore_mesh("core", num_cores=1),
            scratch_types=[pltpu.VMEM(x.shape, x.dtype)],
        )(x)
    if style == "tpu with a copy":
        return pl.pallas_call(
            functools.partial(_copying_kernel, formula=formula),
            out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
            in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
            scratch_shapes=[pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA],
        )(x)
    rows = pl.BlockSpec((1, x.shape[1]), lambda row: (row, 0))
    return pl.pallas_call(
        functools.partial(_map_kernel, formula=formula),
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(len(x),),
        in_specs=[rows],
        out_specs=rows,
        compiler_params=plgpu.CompilerParams() if style == "gpu" else pltpu.CompilerParams(),
    )(x)


def double(x, style):
    twice = jax.custom_vjp(lambda x: launch(x, style, "double"))
    twice.defvjp(lambda x: (twice(x), None), lambda _, g: (twice(g),), optimize_remat=True)
    return jax.checkpoint(twice)(x)


def flatten(x):
    def kernel(x_ref, out_ref, semaphore):
        pltpu.prng_seed(0)  # Only the TPU interpreter has this, so the other cannot step in.
        copy = pltpu.make_async_copy(x_ref.reshape(1, x.size), out_ref, semaphore)
        copy.start()
        copy.wait()

    shape = jax.ShapeDtypeStruct((1, x.size), x.dtype)
    return pl.pallas_call(kernel, out_shape=shape, scratch_shapes=[pltpu.SemaphoreType.DMA])(x)


def waiting(x, semaphore):
    def kernel(x_ref, out_ref, copied, signalled):
        pltpu.prng_seed(0)
        if semaphore == "of a copy":
            pltpu.make_async_copy(x_ref, out_ref, copied).wait()
        else:
            pl.semaphore_wait(signalled)

    scratch = [pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR]
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(kernel, out_shape=shape, scratch_shapes=scratch)(x)


def half_written(x):
    def kernel(x_ref, out_ref):
        out_ref[0] = x_ref[0]

    return pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype))(x)


def asks_about_its_chip(x):
    assert jax.devices()[0].platform == "tpu" and pltpu.get_tpu_info().generation >= 5
    return launch(x, "tpu", "double") * pltpu.create_tensorcore_mesh("core").shape["core"]
