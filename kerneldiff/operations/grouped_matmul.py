"""Grouped matmul: consecutive runs of rows, each times its own matrix."""

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced


def _define(problem: Problem) -> dict[str, Traced]:
    ends = np.cumsum(problem["sizes"])
    rows = [
        anp.matmul(problem["rows"][end - size : end], problem["matrices"][group])
        for group, (size, end) in enumerate(zip(problem["sizes"], ends, strict=True))
    ]
    return {"output": anp.concatenate(rows, axis=0)}


GROUPED_MATMUL = Operation(
    name="grouped matmul",
    keywords=r"group\w*_(matmul|gemm|mm|dot)|(^|_)gmm|ragged_dot",
    inputs=(
        Input("rows", r"lhs|x|a|inputs?", Kind.ACTIVATION, "TD"),
        Input("matrices", r"rhs|w|b|weights?", Kind.MATRIX, "EDC"),
        Input("sizes", r"(group|batch|m)_sizes|tokens_per_expert", Kind.GROUP_SIZES, "E"),
    ),
    define=_define,
    sizes={"D": 128, "C": 256},
    layouts=(Form("usual"), Form("transposed", axes={"matrices": "ECD"})),
)
