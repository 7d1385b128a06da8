"""One step of Adam or Lion, and Muon's Newton-Schulz orthogonalisation."""

from dataclasses import replace
from functools import partial

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, unless_contested

_POLYNOMIALS = ((3.4445, -4.7750, 2.0315), (1.5, -0.5, 0.0), (2.0, -1.5, 0.5))
_LEAST_SINGULAR_VALUE = 0.05  # Of the largest.


def _betas(problem: Problem, second: float) -> tuple[float, float]:
    if isinstance(both := problem.option("betas"), tuple | list):
        return both[0], both[1]
    return problem.option("beta 1", 0.9), problem.option("beta 2", second)


def _adam(problem: Problem) -> dict[str, Traced]:
    parameter, gradient = problem["parameter"], problem["gradient"]
    rate, decay = problem.option("rate", 1e-3), problem.option("decay") or 0.0
    if decay and problem.choose("decay joins the gradient", False, True):
        gradient, decay = gradient + decay * parameter, 0.0
    beta1, beta2 = _betas(problem, 0.999)
    first = beta1 * problem["first"] + (1 - beta1) * gradient
    second = beta2 * problem["second"] + (1 - beta2) * gradient**2
    step = problem.option("step", np.inf)  # Without a count there is no bias correction.
    step += problem.choose("steps count from", 0, 1, np.inf)
    epsilon, correction = problem.option("epsilon", 1e-8), 1 - beta2**step
    match problem.choose("epsilon goes", "last", "before the correction", "under the root"):
        case "last":
            size = anp.sqrt(second / correction) + epsilon
        case "before the correction":
            size = (anp.sqrt(second) + epsilon) / correction**0.5
        case _:
            size = anp.sqrt(second / correction + epsilon)
    moved = _moved(problem, first / (1 - beta1**step) / size, rate, decay)
    return {"parameter": moved, "first moment": first, "second moment": second}


def _lion(problem: Problem) -> dict[str, Traced]:
    (beta1, beta2), momentum, gradient = (
        _betas(problem, 0.99),
        problem["first"],
        problem["gradient"],
    )
    blend = getval(beta1 * momentum + (1 - beta1) * gradient)
    terms = np.abs(getval(momentum)) + np.abs(getval(gradient))
    close = np.abs(blend) <= 2 * problem.epsilon("gradient") * terms
    rate, decay = problem.option("rate", 1e-4), problem.option("decay") or 0.0
    return {
        "parameter": unless_contested(close, _moved(problem, np.sign(blend), rate, decay)),
        "first moment": beta2 * momentum + (1 - beta2) * gradient,
    }


def _moved(problem: Problem, direction: Traced, rate: float, decay: float) -> Traced:
    kept = 1 - rate * decay
    if decay and problem.choose("decay follows the step", False, True):
        return (problem["parameter"] - rate * direction) * kept
    return problem["parameter"] * kept - rate * direction


def _scale_gradients(draft: Draft, size: float) -> None:
    """With the moments that such gradients leave."""
    for role, power in (("gradient", 1), ("first", 1), ("second", 2)):
        if field := draft.role(role):
            field.values *= size**power


def _scale_roles(draft: Draft, size: float, roles: tuple[str, ...]) -> None:
    for field in filter(None, map(draft.role, roles)):
        field.values *= size


def _newton_schulz(problem: Problem) -> dict[str, Traced]:
    x = problem["x"]
    a, b, c = problem.option("coefficients", *_POLYNOMIALS)
    size = anp.sqrt(anp.sum(x * x, axis=(1, 2), keepdims=True))
    epsilon = problem.option("epsilon", 1e-7, 1e-8, 1e-6, 0.0)
    as_floor = problem.choose("epsilon is a least value", False, True)
    x = x / (anp.maximum(size, epsilon) if as_floor else size + epsilon)
    tall = x.shape[1] > x.shape[2]
    x = anp.swapaxes(x, 1, 2) if tall else x
    for _ in range(problem.option("steps", 5)):
        gram = anp.matmul(x, anp.swapaxes(x, 1, 2))
        x = a * x + anp.matmul(b * gram + c * anp.matmul(gram, gram), x)
    return {"output": anp.swapaxes(x, 1, 2) if tall else x}


def _fill_rank(draft: Draft) -> None:
    """The iteration makes a missing direction out of rounding errors, in any sound kernel."""
    field = draft.role("x")
    if field and field.values.ndim > 1 and np.isfinite(field.values).all():
        left, values, right = np.linalg.svd(field.values, full_matrices=False)
        least = _LEAST_SINGULAR_VALUE * values[..., :1]
        if (values < least).any():
            field.values = left * np.maximum(values, least)[..., None, :] @ right


_array = partial(Input, axes="TD", gradient=False)
_case = partial(Case, key=True, dtypes=("float32", "bfloat16"))
_PARAMETER = _array("parameter", r"p|w|x|param(eter)?s?|weights?|theta|p_f32", Kind.BIAS)
_GRADIENT = _array("gradient", r"g|dw|grad(ient)?s?", Kind.ACTIVATION)
_FIRST = _array("first", r"m1?|mu|exp_avg|momentum(_buffer)?|first_moment|state1", Kind.BIAS)
_SECOND = _array("second", r"v|m2|nu|exp_avg_sq|second_moment|variance|state2", Kind.POSITIVE)

ADAM = Operation(
    name="Adam step",
    keywords=r"adam",
    inputs=(_PARAMETER, _GRADIENT, _FIRST, _SECOND),
    options={
        "rate": r"lr|learning_rate|step_size",
        "beta 1": r"b(eta)?_?1",
        "beta 2": r"b(eta)?_?2",
        "betas": "betas",
        "epsilon": base.EPSILON_NAMES,
        "decay": r"wd|weight_decay",
        "step": r"t|step|count|step_count",
    },
    usual={
        "rate": 0.01,
        "beta 1": 0.9,
        "beta 2": 0.99,
        "betas": (0.9, 0.99),
        "epsilon": 1e-8,
        "decay": 0.1,
        "step": 3,
    },
    define=_adam,
    sizes=base.ROW_SIZES,
    layouts=(Form("matrix"), Form("vector", without="T")),
    cases=(
        _case("small gradients", _scale_gradients, 1e-5, "scale", (0.1, 1e-10), reach=1e-8),
        _case("empty moments", partial(_scale_roles, roles=("first", "second")), 0.0, typical=True),
        # Beside a usual weight, rounding hides all but gross errors in the step.
        _case(
            "weights near zero",
            partial(_scale_roles, roles=("parameter",)),
            1e-4,
            tails=True,
            typical=True,
        ),
    ),
    updates="parameter",
)
LION = replace(
    ADAM, name="Lion step", keywords=r"lion", inputs=(_PARAMETER, _GRADIENT, _FIRST), define=_lion
)
NEWTON_SCHULZ = Operation(
    name="Newton-Schulz iteration",
    keywords=r"newton_?schul|zeropower|orthogonali[sz]e",
    inputs=(
        Input("x", rf"{base.INPUT_NAMES}|g|m|grad|matrix", Kind.ACTIVATION, "BTD", gradient=False),
    ),
    options={
        "steps": r"(ns_|num_|n_)?(steps|iters|iterations)",
        "coefficients": r"(ns_)?coeff?(icient)?s",
        "epsilon": base.EPSILON_NAMES,
    },
    usual={"steps": 5, "coefficients": _POLYNOMIALS[0], "epsilon": 1e-7},
    define=_newton_schulz,
    sizes={"T": 32, "D": 64},
    layouts=base.ROWS,
    confine=_fill_rank,
)
