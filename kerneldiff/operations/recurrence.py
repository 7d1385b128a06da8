"""What the linear recurrences share: their inputs, and the sequences that they run over."""

from itertools import pairwise

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced
from kerneldiff.operations.sweep import sweep

QUERY_KEY_VALUE = (
    Input("query", base.QUERY_NAMES, Kind.QUERY, "BTHK"),
    Input("key", base.KEY_NAMES, Kind.KEY, "BTHK"),
    Input("value", base.VALUE_NAMES, Kind.VALUE, "BTHV"),
)
BOUNDARIES = (
    Input("segments", base.SEGMENT_NAMES, Kind.SEGMENTS, "BT", required=False),
    Input("offsets", base.OFFSET_NAMES, Kind.OFFSETS, "Q", required=False),
)
STATE = Input("state", base.STATE_NAMES, Kind.STATE, "BHKV", required=False)
GATE_NAMES = r"g|gk|gates?|(log_)?decay|log_(gate|alpha|a)|alpha"
GATE_ENCODINGS = (Form("log gate"), Form("plain gate", kinds={"gate": Kind.DECAY}))


def gate_multiplier(problem: Problem, *roles: str) -> Traced:
    """The product of those of these gates that are given."""
    product = np.ones((1, 1, 1, 1), getval(problem["value"]).dtype)
    for role in (role for role in roles if problem.get(role) is not None):
        gate = problem[role]
        product = product * (gate if problem.kinds.get(role) is Kind.DECAY else anp.exp(gate))
    return product


def query_key_value(problem: Problem) -> tuple[Traced, Traced, Traced]:
    roles = ("query", "key", "value")
    heads = max(problem[role].shape[2] for role in roles)
    query, key, value = (problem.share_heads(problem[role], heads) for role in roles)
    return query, key, value


def scan(
    problem: Problem,
    vectors: tuple[Traced, Traced, Traced],
    gate: Traced,
    state: Traced,
    beta: Traced = 1.0,
    delta: bool = False,
) -> dict[str, Traced]:
    """`sweep` over query, key and value, starting afresh at each packed sequence or segment."""
    query, key, value = vectors
    batch, tokens, heads, width = key.shape
    kept = np.ones((batch, tokens, heads, 1, 1), getval(key).dtype)
    if (segments := problem.get("segments")) is not None:
        kept[:, 1:] *= (segments[:, 1:] == segments[:, :-1])[..., None, None, None]
    beta = beta * np.ones(value.shape, kept.dtype)
    by_token = [anp.swapaxes(x, 0, 1) for x in (query, key, value, beta, gate * kept)]
    reverse, offsets = problem.option("reverse"), problem.get("offsets")
    outputs, finals = [], []
    for index, (start, end) in enumerate(pairwise([0, tokens] if offsets is None else offsets)):
        first = np.zeros((batch, heads, width, value.shape[-1]), kept.dtype)
        if state is not None:
            first = first + (state if offsets is None else state[index % len(state)])
        # The gradient of a slice is slow to take, even where it is the whole.
        parts = by_token if offsets is None else [x[start:end] for x in by_token]
        q, k, v, b, g = (x[::-1] if reverse else x for x in parts)
        output, final = sweep(q, k, v, b, g, first, delta)
        outputs.append(output[::-1] if reverse else output)
        finals.append(final)
    output = anp.swapaxes(anp.concatenate(outputs, axis=0), 0, 1)
    return {"output": output, "final state": anp.concatenate(finals, axis=0)}
