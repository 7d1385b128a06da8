"""What the linear recurrences share: their inputs, and one loop over tokens."""

from collections.abc import Callable

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, share_heads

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

Step = Callable[[Traced, int], tuple[Traced, Traced]]


def gate_multiplier(problem: Problem, role: str) -> Traced:
    gate = problem.get(role)
    if gate is None:
        return None
    return gate if problem.kinds.get(role) is Kind.DECAY else anp.exp(gate)


def query_key_value(problem: Problem) -> tuple[Traced, Traced, Traced]:
    roles = ("query", "key", "value")
    heads = max(problem[role].shape[2] for role in roles)
    query, key, value = (share_heads(problem[role], heads) for role in roles)
    return query, key, value


def at(array: Traced, token: int) -> Traced:
    """One token's slice of an array that may be the same for all tokens."""
    return array[:, token if array.shape[1] > 1 else 0]


def scan(problem: Problem, step: Step, tokens: int, blank: Traced) -> dict[str, Traced]:
    """Run `step` over the tokens, starting afresh at each packed sequence or segment."""
    initial, segments = problem.get("state"), problem.get("segments")
    offsets = problem.get("offsets")
    bounds = [0, tokens] if offsets is None else [int(offset) for offset in offsets]
    outputs, finals = {}, []
    for index in range(len(bounds) - 1):
        state = blank
        if initial is not None:
            state = blank + (initial if offsets is None else initial[index % len(initial)])
        order = range(bounds[index], bounds[index + 1])
        for token in reversed(order) if problem.option("reverse") else order:
            if segments is not None and token:
                same = segments[:, token] == segments[:, token - 1]
                state = state * same.astype(blank.dtype)[:, None, None, None]
            state, outputs[token] = step(state, token)
        finals.append(state)
    stacked = anp.concatenate([outputs[token][None] for token in range(tokens)], axis=0)
    return {"output": anp.swapaxes(stacked, 0, 1), "final state": anp.concatenate(finals, axis=0)}


def blank_state(key: Traced, value: Traced) -> Traced:
    batch, _, heads, width = key.shape
    return np.zeros((batch, heads, width, value.shape[-1]), key.dtype)


def read(vector: Traced, state: Traced) -> Traced:
    return anp.sum(vector[..., None] * state, axis=-2)
