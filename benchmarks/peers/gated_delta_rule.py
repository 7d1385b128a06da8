"""A user's own check of the installed ejkernel: the forward pass on two inputs, against float64."""

import importlib
import importlib.util

import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas

TOKENS, WIDTH, CHUNK = 128, 32, 64


def interpret_pallas():
    compiled = pallas.pallas_call
    pallas.pallas_call = lambda *args, **kwargs: compiled(*args, **kwargs | {"interpret": True})


def inputs(padded):
    random = np.random.default_rng(0)
    query, key, value = random.standard_normal((3, 1, TOKENS, 1, WIDTH), dtype=np.float32)
    if padded:
        for array in (query, key, value):
            array[:, 40:] = array[:, 40:41]
    beta, decay = random.standard_normal((2, 1, TOKENS, 1), dtype=np.float32)
    return query, key, value, 1 / (1 + np.exp(-beta)), -0.05 * np.abs(decay)


def recurrence(*arrays):
    query, key, value, beta, decay = (array[0, :, 0].astype(np.float64) for array in arrays)
    query, key = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6) for x in (query, key))
    state, outputs = np.zeros((WIDTH, WIDTH)), []
    for t in range(TOKENS):
        state *= np.exp(decay[t])
        state += np.outer(key[t], beta[t] * (value[t] - key[t] @ state))
        outputs.append(query[t] @ state / np.sqrt(WIDTH))
    return np.array(outputs)


interpret_pallas()
for backend in ("_xla", "_pallas.tpu"):
    name = f"ejkernel.kernels.{backend}.gated_delta_rule"
    if importlib.util.find_spec(name) is None:
        continue
    kernel = importlib.import_module(name).gated_delta_rule
    for padded in (False, True):
        arrays = inputs(padded)
        output, _ = kernel(*map(jnp.asarray, arrays), chunk_size=CHUNK)
        truth = recurrence(*arrays)
        error = np.linalg.norm(np.asarray(output)[0, :, 0] - truth) / np.linalg.norm(truth)
        print(f"{backend} padded={padded}: {error:.2g}")
