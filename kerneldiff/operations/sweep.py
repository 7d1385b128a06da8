"""The loop over tokens behind every linear recurrence, with its gradient written out.

    S = gate * S;  u = beta * (v - k S), or without `delta` beta * v;  S = S + k u;  o = q S

Differentiating the loop automatically takes twenty times as long.
"""

from collections.abc import Callable, Iterator
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import isbox

from kerneldiff.operations.maths import Traced
from kerneldiff.worker.protocol import Array

Step = tuple[Array, Array]  # What a token writes before `beta` scales it, and the state after it.


def sweep(
    query: Traced,
    key: Traced,
    value: Traced,
    beta: Traced,
    gate: Traced,
    state: Traced,
    delta: bool,
) -> tuple[Traced, Traced]:
    """The outputs and the final state. All but `state` have the tokens as their first axis."""
    inputs = query, key, value, beta, gate, state
    kept: list[Step] | None = [] if any(map(isbox, inputs)) else None
    outputs, final = anp.split(_packed(*inputs, delta=delta, kept=kept), [value.size])
    return anp.reshape(outputs, value.shape), anp.reshape(final, state.shape)


def _read(vector: Array, state: Array) -> Array:
    return (vector[..., None, :] @ state)[..., 0, :]


def _outer(left: Array, right: Array) -> Array:
    return np.asarray(left[..., None] * right[..., None, :])


def _steps(
    key: Array, value: Array, beta: Array, gate: Array, state: Array, delta: bool
) -> Iterator[Step]:
    for k, v, b, g in zip(key, value, beta, gate, strict=True):
        state = g * state
        news = v - _read(k, state) if delta else v
        state += _outer(k, b * news)
        yield news, state


def _forward(*inputs: Array, delta: bool, kept: list[Step] | None) -> Array:
    """The steps are `kept` for a backward pass."""
    query, key, value, beta, gate, final = inputs
    outputs, steps = [], _steps(key, value, beta, gate, final, delta)
    for q, (news, final) in zip(query, steps, strict=True):
        outputs.append(_read(q, final).ravel())
        if kept is not None:
            kept.append((news, final))
    return np.concatenate([*outputs, final.ravel()])


def _backward(
    inputs: tuple[Array, ...], delta: bool, steps: list[Step], cotangent: Array
) -> list[Array]:
    query, key, value, beta, gate, first = inputs
    d_output = cotangent[: value.size].reshape(value.shape)
    d_state = cotangent[value.size :].reshape(first.shape).copy()
    d_query, d_key, d_value, d_beta, d_gate = (np.empty_like(x) for x in inputs[:5])
    shared = tuple(axis for axis, length in enumerate(gate.shape[1:]) if length == 1)
    for t in reversed(range(len(steps))):
        (news, after), before = steps[t], steps[t - 1][1] if t else first
        d_state += _outer(query[t], d_output[t])
        d_query[t] = _read(d_output[t], after.swapaxes(-1, -2))
        d_key[t] = _read(beta[t] * news, d_state.swapaxes(-1, -2))
        d_written = _read(key[t], d_state)
        d_value[t], d_beta[t] = beta[t] * d_written, news * d_written
        if delta:
            d_key[t] -= _read(d_value[t], (gate[t] * before).swapaxes(-1, -2))
            d_state -= _outer(key[t], d_value[t])
        d_gate[t] = np.sum(d_state * before, axis=shared, keepdims=True)
        d_state *= gate[t]
    return [d_query, d_key, d_value, d_beta, d_gate, d_state]


def _pull_back(
    wanted: list[int], _: Array, inputs: tuple[Array, ...], settings: dict[str, Any]
) -> Callable[[Array], list[Array]]:
    def gradients(cotangent: Array) -> list[Array]:
        every = _backward(inputs, settings["delta"], settings["kept"], cotangent)
        return [every[index] for index in wanted]

    return gradients


_packed = primitive(_forward)
defvjp_argnums(_packed, _pull_back)
