"""Causal depthwise convolution over tokens."""

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations import base, recurrence
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, select, silu


def _define(problem: Problem) -> dict[str, Traced]:
    x, weight = problem["x"], problem["weight"]
    token = np.arange(x.shape[1])
    sequence = problem.get("segments")
    if problem.get("offsets") is not None:
        sequence = np.searchsorted(problem["offsets"], token, "right")[None]
    if sequence is None:
        sequence = np.zeros((1, len(token)))
    output = 0 if problem.get("bias") is None else problem["bias"]
    for lag in range(weight.shape[1]):
        source = np.maximum(token - lag, 0)
        seen = (token >= lag) & (sequence[:, source] == sequence)
        output = output + select(seen[..., None], x[:, source]) * weight[:, -1 - lag]
    if problem.option("activation", None, "silu") in ("silu", "swish", True):
        output = silu(output)
    residual = problem.get("residual")
    return {"output": output if residual is None else anp.add(output, residual)}


CAUSAL_CONVOLUTION = Operation(
    name="causal convolution",
    keywords=r"conv",
    inputs=(
        Input("x", base.INPUT_NAMES, Kind.ACTIVATION, "BTD"),
        Input("weight", r"w|(conv_)?weights?|kernel|filters?", Kind.MATRIX, "DW", usual=True),
        Input("bias", r"b|(conv_)?bias", Kind.BIAS, "D", required=False),
        Input("residual", r"residual", Kind.ACTIVATION, "BTD", required=False),
        *recurrence.BOUNDARIES,
    ),
    options={"activation": r"activation|silu(_activation)?"},
    define=_define,
    sizes={"D": 32},
    layouts=(
        Form("channels last"),
        Form("channels first", order="BDTW"),
        Form("taps first", axes={"weight": "WD"}),
    ),
)
