"""Gated linear attention:  S = gate * S + k v;  o = scale * q S."""

from kerneldiff.operations import base, recurrence
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced
from kerneldiff.operations.recurrence import at, gate_multiplier, read


def _define(problem: Problem) -> dict[str, Traced]:
    query, key, value = recurrence.query_key_value(problem)
    query = query * problem.option("scale", query.shape[-1] ** -0.5, 1.0)
    key_gates = [gate_multiplier(problem, role) for role in ("gate", "key gate", "head gate")]
    value_gate = gate_multiplier(problem, "value gate")

    def step(state: Traced, token: int) -> tuple[Traced, Traced]:
        for gate in key_gates:
            if gate is not None:
                state = state * at(gate, token)[..., None]
        if value_gate is not None:
            state = state * at(value_gate, token)[..., None, :]
        state = state + key[:, token][..., None] * value[:, token][..., None, :]
        return state, read(query[:, token], state)

    return recurrence.scan(problem, step, key.shape[1], recurrence.blank_state(key, value))


LINEAR_ATTENTION = Operation(
    name="gated linear attention",
    keywords=r"(^|_)gla(_|$)|linear_att|recurrent|lightning|retention",
    inputs=(
        *recurrence.QUERY_KEY_VALUE,
        Input("gate", recurrence.GATE_NAMES, Kind.LOG_DECAY, "BTHK", required=False, usual=True),
        Input("key gate", "gk", Kind.LOG_DECAY, "BTHK", required=False),
        Input("value gate", "gv", Kind.LOG_DECAY, "BTHV", required=False),
        Input("head gate", "g_gamma", Kind.LOG_DECAY, "BTHK", "H", required=False),
        recurrence.STATE,
        *recurrence.BOUNDARIES,
    ),
    options={"scale": base.SCALE_NAMES, "reverse": "reverse"},
    define=_define,
    layouts=(
        *base.SEQUENCES,
        Form("gate for each head", axes={"gate": "BTH"}),
        Form("heads first, gate for each head", order="BHTKV", axes={"gate": "BHT"}),
    ),
    encodings=recurrence.GATE_ENCODINGS,
)
