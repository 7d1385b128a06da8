"""Cross entropy with integer, soft or binary labels, or fused with the linear layer before it."""

from dataclasses import replace
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Case, Domain, Draft
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import (
    Traced,
    log_softmax,
    logsumexp,
    select,
    soft_cap,
    softplus,
    unless_contested,
)
from kerneldiff.operations.softmax import MASKED_LOGITS


def reduce_rows(problem: Problem, losses: Traced, *counts: Any) -> Traced:
    """Apply the reduction. `counts` are the things that a mean may divide by."""
    reduction = problem.option("reduction", "none", "mean", "sum")
    if reduction == "none":
        return losses
    total = anp.sum(losses)
    return total if reduction == "sum" else total / float(problem.choose("mean over", *counts))


def _loss(problem: Problem, logits: Traced) -> dict[str, Traced]:
    logits = logits * (problem.option("logit scale") or 1.0)
    logits = soft_cap(logits, problem.option("soft cap"))
    labels, log_probabilities = problem["labels"], log_softmax(logits)
    chosen = labels[..., None] == np.arange(logits.shape[-1])
    counted = labels >= 0
    counts = [max(counted.sum(), 1), labels.size]
    if (weights := problem.get("class weights")) is not None:
        log_probabilities = log_probabilities * weights
        counts.insert(0, np.sum(chosen * getval(weights)) or 1)
    losses = -anp.sum(select(chosen, log_probabilities), axis=-1)
    if smoothing := problem.option("smoothing"):
        losses = (1 - smoothing) * losses - smoothing * anp.mean(log_probabilities, axis=-1)
    total = logsumexp(logits)[..., 0]
    if z_loss := problem.option("z loss"):
        losses = losses + z_loss * total**2
    losses = reduce_rows(problem, select(counted, losses), *counts)
    return {"loss": losses, "log-sum-exp": total}


def _linear(problem: Problem) -> dict[str, Traced]:
    logits = anp.matmul(problem["x"], problem["weight"])
    return _loss(problem, logits if problem.get("bias") is None else logits + problem["bias"])


def _soft(problem: Problem) -> dict[str, Traced]:
    losses = -anp.sum(problem["targets"] * log_softmax(problem["logits"]), axis=-1)
    return {"loss": reduce_rows(problem, losses, losses.size)}


def _binary(problem: Problem) -> dict[str, Traced]:
    x, targets = problem["logits"], problem["targets"]
    if problem.kinds.get("logits") is Kind.FRACTION:
        # Every package clips a probability near 0 and 1, each in its own way.
        edge = np.minimum(getval(x), 1 - getval(x)) < max(problem.epsilon("logits"), 1e-4)
        x = unless_contested(edge, anp.log(x) - anp.log1p(-x))
    positive = (
        targets
        if problem.get("positive weights") is None
        else targets * problem["positive weights"]
    )
    losses = positive * softplus(-x) + (1 - targets) * softplus(x)
    if problem.get("weights") is not None:
        losses = losses * problem["weights"]
    return {"loss": reduce_rows(problem, losses, losses.size, losses.size // losses.shape[-1])}


def _ignore(draft: Draft, every: float) -> None:
    index = draft.options.get("ignore index")
    if isinstance(index, int):
        for labels in draft.of(Kind.LABELS):
            labels.values.flat[:: int(every)] = index


_LABELS = Input("labels", r"(shift_)?labels?|targets?|y|target_ids", Kind.LABELS, "BT", usual=True)
_CLASS_WEIGHTS = Input(
    "class weights", r"(ce_|class_)?weight", Kind.POSITIVE, "C", required=False, gradient=False
)
IGNORED_LABELS = Case("ignored labels", _ignore, 3, key=True)
_IGNORED = (
    IGNORED_LABELS,
    Case("every label ignored", _ignore, 1, domain=Domain.UNDEFINED),
)

CROSS_ENTROPY = Operation(
    name="cross entropy",
    keywords=r"cross_?entropy|(^|_)(ce|xent)(_|$)",
    inputs=(
        Input("logits", rf"logits?|{base.INPUT_NAMES}", Kind.LOGITS, "BTC"),
        _LABELS,
        _CLASS_WEIGHTS,
    ),
    options={
        "reduction": "reduction",
        "smoothing": r"(label_)?smoothing",
        "ignore index": base.IGNORE_NAMES,
        "z loss": r"z_loss(_\w+)?|lse_square_scale",
        "soft cap": base.SOFT_CAP_NAMES,
        "logit scale": r"logits?_scale",
    },
    define=lambda problem: _loss(problem, problem["logits"]),
    sizes={"T": 8, "C": 256},
    layouts=base.ROWS,
    cases=(*_IGNORED, *MASKED_LOGITS),
    sharded_axis="C",
)
LINEAR_CROSS_ENTROPY = replace(
    CROSS_ENTROPY,
    name="linear cross entropy",
    inputs=(
        Input("x", rf"{base.INPUT_NAMES}|hidden|e", Kind.ACTIVATION, "BTD"),
        Input("weight", r"w|(lin_|lm_head_)?weights?|c|kernel", Kind.MATRIX, "DC"),
        _LABELS,
        Input("bias", r"b|bias", Kind.BIAS, "C", required=False),
        _CLASS_WEIGHTS,
    ),
    define=_linear,
    sizes={"T": 16, "D": 32, "C": 256},
    layouts=(
        *base.ROWS,
        Form("rows, classes first", without="B", axes={"weight": "CD"}),
        Form("batched rows, classes first", axes={"weight": "CD"}),
    ),
    cases=_IGNORED,
)
_TARGETS = Input(
    "targets", r"(soft_)?(labels?|targets?)|y(_true)?", Kind.PROBABILITIES, "BTC", gradient=False
)
SOFT_CROSS_ENTROPY = replace(
    CROSS_ENTROPY,
    name="cross entropy with soft labels",
    inputs=(CROSS_ENTROPY.inputs[0], _TARGETS),
    options={"reduction": "reduction"},
    define=_soft,
    cases=(),
)
BINARY_CROSS_ENTROPY = replace(
    SOFT_CROSS_ENTROPY,
    name="binary cross entropy",
    keywords=r"(binary|sigmoid)_cross_?entropy|(^|_)bce(_|$)",
    inputs=(
        Input("logits", rf"logits?|\w*pred\w*|probs|{base.INPUT_NAMES}", Kind.LOGITS, "BTC"),
        replace(_TARGETS, kind=Kind.BINARY),
        replace(_CLASS_WEIGHTS, role="positive weights", names="pos_weight"),
        replace(_CLASS_WEIGHTS, role="weights", names="weights?"),
    ),
    define=_binary,
    encodings=(Form("logits"), Form("probabilities", kinds={"logits": Kind.FRACTION})),
    sharded_axis=None,
)
