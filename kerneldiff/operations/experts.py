"""Routing tokens to experts, and the mixture of the experts' feed-forward layers."""

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.activation import gelu
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, log_softmax, sigmoid, silu, unless_contested

_CHOSEN = 2  # Experts for each token.


def _route(problem: Problem) -> dict[str, Traced]:
    logits, k = problem["logits"], problem.option("k", _CHOSEN)
    scoring = problem.option("scoring", "softmax", "sigmoid")
    scores = sigmoid(logits) if scoring == "sigmoid" else anp.exp(log_softmax(logits))
    merit = getval(scores) + (0 if problem.get("bias") is None else getval(problem["bias"]))
    order = np.argsort(-merit, axis=-1, kind="stable")
    # Scores that are rounded to the input's format may tie, or change places.
    ranked = np.take_along_axis(merit, order[..., : k + 1], axis=-1)
    doubt = problem.epsilon("logits") * (1 + np.ptp(getval(logits), axis=-1, keepdims=True))
    noise = doubt * np.abs(ranked[..., :-1]) + problem.format("logits").smallest_normal
    contested = (-np.diff(ranked, axis=-1) <= noise).any(axis=-1, keepdims=True)
    chosen = order[..., :k, None] == np.arange(logits.shape[-1])
    weights = anp.sum(scores[..., None, :] * chosen, axis=-1)
    if problem.option("renormalise", True, False):
        weights = weights / anp.sum(weights, axis=-1, keepdims=True)
    weights = weights * (problem.option("factor") or 1.0)
    if problem.choose("one weight for every expert", False, True):
        return {"weights": unless_contested(contested, anp.sum(weights[..., None] * chosen, -2))}
    return {
        "weights": unless_contested(contested, weights),
        "experts": np.where(contested, np.nan, order[..., :k]),
    }


def _hidden(problem: Problem, x: Traced, expert: int) -> Traced:
    width = problem["down"].shape[-1]
    first = anp.matmul(x, anp.reshape(problem["up"][expert], (-1, x.shape[-1])).T)
    second: Traced = 1.0
    if problem.get("second up") is not None:
        second = anp.matmul(x, problem["second up"][expert].T)
    elif first.shape[-1] == 2 * width:
        one, other = np.arange(width), np.arange(width, 2 * width)
        gate, up = problem.choose("the gate", (one, other), (other, one), (2 * one, 2 * one + 1))
        first, second = first[:, gate], first[:, up]
    by_gelu = "gelu" in str(problem.option("activation", "silu", "gelu")).lower()
    return (gelu(problem, first) if by_gelu else silu(first)) * second


def _mix(problem: Problem) -> dict[str, Traced]:
    x, output = problem["x"], 0.0
    for expert in range(len(problem["down"])):
        share = anp.sum(problem["weights"] * (problem["experts"] == expert), axis=-1, keepdims=True)
        output = output + share * anp.matmul(_hidden(problem, x, expert), problem["down"][expert].T)
    return {"output": output}


def _collapse(draft: Draft, _: float) -> None:
    for field in draft.of(Kind.EXPERTS):
        field.values[...] = field.values[:1]


_K_NAMES = r"(top_?)?k|num_experts_per_tok(en)?|num_selected(_experts)?"

ROUTING = Operation(
    name="expert routing",
    keywords=r"rout(e|ing)|gating|select_experts|moe_gate|top_?k_(softmax|sigmoid|gate)|fused_topk",
    inputs=(
        Input("logits", r"\w*logits|scores|gating_output|gates|x", Kind.LOGITS, "TE"),
        Input("bias", r"\w*bias", Kind.BIAS, "TE", "E", required=False, gradient=False),
    ),
    options={
        "k": _K_NAMES,
        "renormalise": r"(re)?normali[sz]e|norm_topk_prob",
        "scoring": r"scor(e|ing)_func(tion)?",
        "factor": r"(routed?_)?scal(ing_factor|e)",
    },
    usual={"k": _CHOSEN, "scoring": "softmax"},
    define=_route,
    sizes={"T": 64, "E": 8},
)
MIXTURE_OF_EXPERTS = Operation(
    name="mixture of experts",
    keywords=r"(^|_)mo_?e(_|$)|experts",
    inputs=(
        Input("x", base.INPUT_NAMES, Kind.ACTIVATION, "TD"),
        Input(
            "up", r"w13?|w_?i(n|_0)?|(w_)?gate(_up)?(_proj|_weights?)?", Kind.MATRIX, "EUFD", "EUD"
        ),
        Input(
            "second up", r"w3|wi_1|(w_)?up(_proj|_weights?)?", Kind.MATRIX, "EFD", required=False
        ),
        Input("down", r"w2|w_?o(ut)?|(w_)?down(_proj|_weights?)?", Kind.MATRIX, "EDF"),
        Input(
            "experts",
            r"(top_?k|experts?)_(ids|idx|index|indices)|selected_experts",
            Kind.EXPERTS,
            "TA",
        ),
        Input("weights", r"(top_?k|expert|rout\w+)_(weights|probs|scores)", Kind.FRACTION, "TA"),
    ),
    options={"activation": r"activation|hidden_act", "k": _K_NAMES},
    usual={"k": _CHOSEN},
    define=_mix,
    sizes={"T": 24, "D": 64, "F": 48},
    tied=lambda sizes, options: {"U": 2 * sizes["F"], "A": _CHOSEN},
    layouts=(
        Form("fused gate"),
        Form("separate gate", axes={"up": "EFD"}),
        Form("fused gate, inputs first", axes={"up": "EDU", "down": "EFD"}),
        Form("separate gate, inputs first", axes={"up": "EDF", "second up": "EDF", "down": "EFD"}),
    ),
    cases=(Case("every token to the same experts", _collapse, key=True),),
)
