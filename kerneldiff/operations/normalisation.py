"""Layer, RMS, L2 and group norm, with a gate and a linear layer where they are fused."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import autograd.numpy as anp

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, sigmoid, silu


def _normalise(problem: Problem, x: Traced, centre: bool, average: bool = True) -> Traced:
    if centre:
        x = x - anp.mean(x, axis=-1, keepdims=True)
    power = (anp.mean if average else anp.sum)(x * x, axis=-1, keepdims=True)
    epsilon = problem.option("epsilon", 1e-5, 1e-6, 1e-8, 1e-12)
    match problem.choose("epsilon goes", "under the root", "beside the root", "as a least value"):
        case "under the root":
            return x / anp.sqrt(power + epsilon)
        case "beside the root":
            return x / (anp.sqrt(power) + epsilon)
    return x / anp.sqrt(anp.maximum(power, epsilon**2))


def _affine(problem: Problem, y: Traced) -> Traced:
    if problem.get("gain") is not None:
        y = y * (problem["gain"] + problem.option("gain offset", 0.0, 1.0))
    return y if problem.get("bias") is None else y + problem["bias"]


def _row_norm(problem: Problem, centre: bool) -> dict[str, Traced]:
    x, residual = problem["x"], problem.get("residual")
    total = x if residual is None else x + residual
    early = late = 1.0
    if (gate := problem.get("gate")) is not None:
        opened = sigmoid if problem.option("activation", "silu", "sigmoid") == "sigmoid" else silu
        norm_first = problem.option("norm first", True, False)
        early, late = (1.0, opened(gate)) if norm_first else (opened(gate), 1.0)
    normalised = _normalise(problem, total * early, centre and not problem.option("rms"))
    output = _affine(problem, normalised) * late
    if problem.get("projection") is not None:
        output = anp.matmul(output, problem["projection"])
    if problem.get("projection bias") is not None:
        output = output + problem["projection bias"]
    return {"output": output} if residual is None else {"output": output, "residual": total}


def _whole_groups(sizes: Mapping[str, int], options: Mapping[str, Any]) -> dict[str, int]:
    groups = options.get("groups")
    return {"D": sizes["D"] + -sizes["D"] % groups} if isinstance(groups, int) and groups else {}


def _group_norm(problem: Problem) -> dict[str, Traced]:
    x = problem["x"]
    batch, tokens, _ = x.shape
    groups = problem.option("groups") or 1
    if problem.choose("a group spans the positions", True, False):
        grouped = anp.reshape(anp.swapaxes(x, 1, 2), (batch, groups, -1))
        y = anp.swapaxes(anp.reshape(_normalise(problem, grouped, True), (batch, -1, tokens)), 1, 2)
    else:
        grouped = anp.reshape(x, (batch, tokens, groups, -1))
        y = anp.reshape(_normalise(problem, grouped, True), x.shape)
    return {"output": _affine(problem, y)}


_X = Input("x", base.INPUT_NAMES, Kind.ACTIVATION, "BTD")
_AFFINE = (
    Input("gain", r"w|(\w+_)?weight|gamma|scale|g", Kind.GAIN, "D", required=False, usual=True),
    Input("bias", r"b|(\w+_)?bias|beta|offset", Kind.BIAS, "D", required=False, usual=True),
    Input("residual", r"r|res|residual", Kind.ACTIVATION, "BTD", required=False),
)
_GATE = Input("gate", r"z|gate", Kind.ACTIVATION, "BTD", required=False)
_LINEAR = (
    Input("projection", "linear_weight", Kind.MATRIX, "DC", "CD", required=False),
    Input("projection bias", "linear_bias", Kind.BIAS, "C", required=False),
)

LAYER_NORM = Operation(
    name="layer norm",
    keywords=r"layer_?norm|standardi[sz]e",
    inputs=(_X, _GATE, *_LINEAR, *_AFFINE),
    options={
        "epsilon": base.EPSILON_NAMES,
        "gain offset": r"(scale_)?offset",
        "rms": r"is_rms(_norm)?",
        "activation": "activation",
        "norm first": "norm_before_gate",
    },
    define=partial(_row_norm, centre=True),
    sizes=base.ROW_SIZES,
    layouts=base.ROWS,
)
RMS_NORM = replace(
    LAYER_NORM, name="RMS norm", keywords=r"rms", define=partial(_row_norm, centre=False)
)
GATED_LAYER_NORM = replace(
    LAYER_NORM,
    name="gated layer norm",
    keywords=r"norm\w*gate|gated?_\w*norm",
    inputs=(_X, replace(_GATE, names=r"g|z|gate|o", required=True), *_LINEAR, *_AFFINE),
)
GATED_RMS_NORM = replace(
    GATED_LAYER_NORM,
    name="gated RMS norm",
    keywords=r"rms\w*gate|gated?_\w*rms",
    define=RMS_NORM.define,
)
L2_NORM = replace(
    LAYER_NORM,
    name="L2 norm",
    keywords=r"l2_?norm",
    inputs=(_X,),
    define=lambda problem: {"output": _normalise(problem, problem["x"], False, average=False)},
)
GROUP_NORM = replace(
    LAYER_NORM,
    name="group norm",
    keywords=r"group_?norm",
    inputs=(_X, *_AFFINE),
    options={"epsilon": base.EPSILON_NAMES, "groups": r"(num_|n_?)?groups"},
    define=_group_norm,
    sizes={"T": 16, "D": 8},
    tied=_whole_groups,
    layouts=(Form("channels first", order="BDT"), Form("channels last")),
)
