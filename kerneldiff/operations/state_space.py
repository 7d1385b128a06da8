"""The Mamba scans, whole or one step:  h = exp(dt A) h + dt x B;  y = (h C + D x) silu(z)."""

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations import base, recurrence
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, silu, softplus


def _define(problem: Problem) -> dict[str, Traced]:
    x, dt, rate = problem["x"], problem["dt"], problem["A"]
    if problem.get("dt bias") is not None:
        dt = dt + problem["dt bias"]
    if problem.option("softplus", False, True):
        dt = softplus(dt)
    if isinstance(limit := problem.option("dt limit"), tuple):
        dt = anp.clip(dt, *limit)
    write, read = (problem.share_heads(problem[role], x.shape[2]) for role in "BC")
    # It is linear attention with C as the query and B as the key, and the state transposed.
    gate, state = anp.swapaxes(anp.exp(dt[..., None] * rate), -1, -2), problem.get("state")
    state = None if state is None else anp.swapaxes(state, -1, -2)
    results = recurrence.scan(problem, (read, write, dt * x), gate, state)
    results["final state"] = anp.swapaxes(results["final state"], -1, -2)
    if problem.get("D") is not None:
        results["output"] = results["output"] + problem["D"] * x
    if problem.get("z") is not None:
        results["output"] = results["output"] * silu(problem["z"])
    return results


def _confine(draft: Draft) -> None:
    """A negative step would grow the state."""
    if not draft.options.get("softplus") and (bias := draft.role("dt bias")):
        bias.values = np.abs(bias.values)


def _negative_steps(draft: Draft, centre: float) -> None:
    if draft.options.get("softplus"):
        for field in draft.of(Kind.STEP):
            field.values += centre


STATE_SPACE = Operation(
    name="state-space scan",
    keywords=r"mamba|selective|state_space|(^|_)(ssd|ssm)\d?(_|$)|chunk_scan",
    inputs=(
        Input("x", base.INPUT_NAMES, Kind.VALUE, "BTHK"),
        Input("dt", r"dt|delta", Kind.STEP, "BTHK", "BTH"),
        Input("A", r"a", Kind.RATE, "HKN", "H"),
        Input("B", r"b", Kind.KEY, "BTGN"),
        Input("C", r"c", Kind.QUERY, "BTGN"),
        Input("D", r"d", Kind.GAIN, "HK", "H", required=False),
        Input("z", r"z|gate", Kind.ACTIVATION, "BTHK", required=False),
        Input("dt bias", r"(dt|delta)_bias", Kind.BIAS, "HK", "H", required=False),
        Input("state", base.STATE_NAMES, Kind.STATE, "BHKN", required=False),
        recurrence.BOUNDARIES[0],
    ),
    options={"softplus": r"\w*softplus", "dt limit": r"(dt|time_step)_limit"},
    define=_define,
    sizes={"K": 16, "G": 1},
    layouts=(
        Form("heads"),
        Form("channels first", order="BHGNT", without="KG", axes={"A": "HN"}),
        Form("channels last", without="KG", axes={"A": "HN"}),
        Form("one step", without="TKG", axes={"A": "HN"}),
        Form(
            "one step, heads",
            without="T",
            axes={"A": "HKN", "dt": "BHK", "D": "HK", "dt bias": "HK"},
        ),
    ),
    cases=(Case("very negative steps", _negative_steps, -12, "step", (-1, -50), tails=True),),
    confine=_confine,
)
