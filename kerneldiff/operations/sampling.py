"""Top-k and top-p filters on logits or probabilities."""

import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, log_softmax, select, unless_contested
from kerneldiff.operations.softmax import MASKED_LOGITS
from kerneldiff.worker.protocol import Array


def _kept(problem: Problem, logits: Array, slack: float, ties_stay: bool) -> Array:
    """`slack` is added to p."""
    k, p = problem.option("k"), problem.option("p")
    by_count, by_mass = k is not None and k > 0, p is not None and 0 < p < 1
    if not (by_count or by_mass):
        raise ValueError("without a filter, any function that returns its input would match")
    ranked, least = -np.sort(-logits, axis=-1), problem.option("least kept") or 1
    rank = np.arange(logits.shape[-1])
    kept = np.broadcast_to(rank < (k if by_count else np.inf), ranked.shape)
    if by_mass:
        renormalised = by_count and problem.choose("p is a share of the top k", True, False)
        if renormalised and ties_stay:
            kept = ranked >= _last(ranked, kept)
        mass = np.exp(log_softmax(np.where(kept, ranked, -np.inf) if renormalised else ranked))
        crossing = problem.choose("the token that crosses p stays", True, False)
        kept = kept & (np.cumsum(mass, axis=-1) - mass * crossing < p + slack)
    threshold = _last(ranked, kept | (rank < least))
    reached = logits >= threshold
    too_many = reached.sum(-1, keepdims=True) > (kept | (rank < least)).sum(-1, keepdims=True)
    return np.asarray(reached if ties_stay else np.where(too_many, logits > threshold, reached))


def _last(ranked: Array, kept: Array) -> Array:
    return np.take_along_axis(ranked, kept.sum(axis=-1, keepdims=True) - 1, axis=-1)


def _define(problem: Problem) -> dict[str, Traced]:
    x = problem["x"]
    as_probabilities = problem.kinds.get("x") is Kind.PROBABILITIES
    logits = np.log(getval(x)) if as_probabilities else getval(x)
    # Kernels may break a tie either way, and their sums may round to either side of p.
    slack = max(2 * problem.epsilon("x"), 1e-5)
    kept = _kept(problem, logits, slack, ties_stay=True)
    contested = kept != _kept(problem, logits, -slack, ties_stay=False)
    if not as_probabilities:
        fill = problem.option("fill")
        filtered = select(kept, x, -np.inf if fill is None else fill)
        return {"output": unless_contested(contested, filtered)}
    filtered = select(kept, x)
    if problem.choose("it sums to one again", True, False):
        filtered = filtered / filtered.sum(axis=-1, keepdims=True)
        contested = contested.any(axis=-1, keepdims=True)
    return {"output": unless_contested(contested, filtered)}


TOP_K_TOP_P = Operation(
    name="top-k and top-p",
    keywords=r"top_?[kp]|nucleus",
    inputs=(
        Input(
            "x", rf"\w*(logits|scores|probs)|{base.INPUT_NAMES}", Kind.LOGITS, "BTC", gradient=False
        ),
    ),
    options={
        "k": r"(top_?)?k",
        "p": r"(top_?)?p",
        "fill": r"(filter|mask|fill|replace)_val(ue)?",
        "least kept": r"min_(tokens_to_)?keep",
    },
    usual={"k": 20, "p": 0.8},
    define=_define,
    sizes={"T": 8, "C": 256},
    layouts=base.ROWS,
    encodings=(Form("logits"), Form("probabilities", kinds={"x": Kind.PROBABILITIES})),
    cases=MASKED_LOGITS[:1],
)
