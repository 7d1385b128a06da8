"""Activations, alone and as the gate of a product."""

import math
from collections.abc import Callable
from functools import partial

import autograd.numpy as anp
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, normal_cdf, select, sigmoid, silu, softplus

Activation = Callable[[Problem, Traced], Traced]


def gelu(problem: Problem, x: Traced) -> Traced:
    match problem.choose("GELU", "exact", "tanh", "sigmoid"):
        case "exact":
            return x * normal_cdf(x)
        case "tanh":
            return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x * sigmoid(1.702 * x)


def _elu(problem: Problem, x: Traced) -> Traced:
    positive = getval(x) > 0
    return select(positive, x) + problem.option("alpha", 1.0) * anp.expm1(select(~positive, x))


def _plain(function: Callable[[Traced], Traced]) -> Activation:
    return lambda problem, x: function(x)


def _alone(problem: Problem, function: Activation) -> dict[str, Traced]:
    return {"output": function(problem, problem["x"])}


def _gated(problem: Problem, function: Activation) -> dict[str, Traced]:
    first, second = problem["x"], problem.get("other")
    if second is None:
        half = first.shape[-1] // 2
        first, second = first[..., :half], first[..., half : 2 * half]
    if problem.choose("the second is the gate", False, True):
        first, second = second, first
    if isinstance(limit := problem.option("limit"), int | float) and limit > 0:
        first, second = anp.clip(first, -math.inf, limit), anp.clip(second, -limit, limit)
    return {"output": function(problem, first) * second}


_X = Input("x", rf"{base.INPUT_NAMES}|gate|logits|g|x1|y", Kind.ACTIVATION, "BTD")
_OTHER = Input("other", r"b|y|up|x2?|linear|value", Kind.ACTIVATION, "BTD", required=False)
_operation = partial(Operation, sizes=base.ROW_SIZES, layouts=base.ROWS, options={"alpha": "alpha"})
_LIMITED = {"alpha": "alpha", "limit": r"((swi_?glu|glu|act(ivation)?|clamp|clip)_)?limit"}

ACTIVATIONS = (
    *(
        _operation(
            name, keywords, (_X, _OTHER), partial(_gated, function=function), options=_LIMITED
        )
        for name, keywords, function in (
            ("SwiGLU", r"swi_?glu|si_?lu_(and_)?mul", _plain(silu)),
            ("GeGLU", r"ge_?glu|gelu_(\w+_)?mul", gelu),
            ("GLU", r"(^|_)glu(_|$)", _plain(sigmoid)),
        )
    ),
    *(
        _operation(name, keywords, (_X,), partial(_alone, function=function))
        for name, keywords, function in (
            ("GELU", r"gelu", gelu),
            ("SiLU", r"si_?lu|swish", _plain(silu)),
            ("log-sigmoid", r"log_?sigmoid", _plain(lambda x: -softplus(-x))),
            ("sigmoid", r"sigmoid|expit", _plain(sigmoid)),
            ("softplus", r"softplus", _plain(softplus)),
            ("Mish", r"mish", _plain(lambda x: x * anp.tanh(softplus(x)))),
            ("ELU", r"(^|_)elu(_|$)", _elu),
        )
    ),
)
