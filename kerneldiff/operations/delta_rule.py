"""The delta rule, plain or gated for each head or channel.

S = gate * S;  S = S + k (beta * (v - k S));  o = scale * q S
"""

from functools import partial

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations import base, recurrence
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Draft
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced


def _unit_length(problem: Problem, x: Traced) -> Traced:
    epsilon = problem.choose("L2 epsilon", 1e-6, 1e-5, 1e-12, 1e-24)
    return x / anp.sqrt(anp.sum(x * x, axis=-1, keepdims=True) + epsilon)


def _define(problem: Problem, delta: bool = True) -> dict[str, Traced]:
    query, key, value = recurrence.query_key_value(problem)
    if problem.option("l2norm", False, True):
        query, key = _unit_length(problem, query), _unit_length(problem, key)
    query = query * problem.option("scale", query.shape[-1] ** -0.5, 1.0)
    gate, state = recurrence.gate_multiplier(problem, "gate")[..., None], problem.get("state")
    return recurrence.scan(problem, (query, key, value), gate, state, problem["beta"], delta)


def _confine(draft: Draft) -> None:
    """Keys longer than 1 make the recurrence itself diverge."""
    if not draft.options.get("l2norm"):
        for key in draft.of(Kind.KEY):
            key.values /= np.maximum(np.linalg.norm(key.values, axis=-1, keepdims=True), 1)


DELTA_RULE = Operation(
    name="delta rule",
    keywords=r"delta|(^|_)(gdn|gdr|kda)(_|$)",
    inputs=(
        *recurrence.QUERY_KEY_VALUE,
        Input("beta", r"betas?|b", Kind.FRACTION, "BTHV", "BTH"),
        Input(
            "gate", recurrence.GATE_NAMES, Kind.LOG_DECAY, "BTHK", "BTH", required=False, usual=True
        ),
        recurrence.STATE,
        *recurrence.BOUNDARIES,
    ),
    options={"scale": base.SCALE_NAMES, "l2norm": r"\w*(l2_?norm|normali[sz]e_qk|qk_norm)\w*"},
    define=_define,
    layouts=(*base.SEQUENCES, Form("gate for each channel", axes={"gate": "BTHK"})),
    encodings=recurrence.GATE_ENCODINGS,
    confine=_confine,
    mistaken_for={"gated linear attention: it has no delta term": partial(_define, delta=False)},
)
