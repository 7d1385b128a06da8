"""Gated linear attention:  S = gate * S + k v;  o = scale * q S."""

from kerneldiff.operations import base, recurrence
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced
from kerneldiff.operations.recurrence import gate_multiplier


def _define(problem: Problem) -> dict[str, Traced]:
    query, key, value = recurrence.query_key_value(problem)
    query = query * problem.option("scale", query.shape[-1] ** -0.5, 1.0)
    gate = gate_multiplier(problem, "gate", "key gate", "head gate")[..., None]
    gate = gate * gate_multiplier(problem, "value gate")[..., None, :]
    return recurrence.scan(problem, (query, key, value), gate, problem.get("state"))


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
