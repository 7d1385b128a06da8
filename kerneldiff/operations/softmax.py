"""Softmax, log-softmax and log-sum-exp, over the last axis."""

from dataclasses import replace

import autograd.numpy as anp
import numpy as np

from kerneldiff.operations import base
from kerneldiff.operations.base import Input, Operation, Problem
from kerneldiff.operations.cases import Case, Domain, Draft
from kerneldiff.operations.kinds import DISTRIBUTIONS, Kind
from kerneldiff.operations.maths import Traced, log_softmax, logsumexp, select


def _logits(problem: Problem) -> Traced:
    x = problem["x"] * (problem.option("scale") or 1.0) / (problem.option("temperature") or 1.0)
    return x if problem.get("mask") is None else select(problem["mask"] != 0, x, -np.inf)


def mask_logits(draft: Draft, fill: float) -> None:
    """Rule out a leading block of classes and some others, in every distribution alike."""
    for field in draft.of(*DISTRIBUTIONS):
        classes = field.values.shape[-1]
        field.values[..., 1 : classes // 2] = fill
        field.values[..., 1:-1:7] = fill
    for labels in draft.of(Kind.LABELS):
        labels.values[...] = 0


def _mask_row(draft: Draft, fill: float) -> None:
    for field in draft.of(Kind.LOGITS):
        field.values[..., -1, :] = fill


MASKED_LOGITS = (
    Case("logits masked with -inf", mask_logits, -np.inf, key=True),
    Case("logits masked with -1e4", mask_logits, -1e4),
)
_MASKED_ROW = Case("a row of -inf", _mask_row, -np.inf, key=True)

SOFTMAX = Operation(
    name="softmax",
    keywords=r"(?<!log_)softmax",
    inputs=(
        Input("x", rf"{base.INPUT_NAMES}|logits|scores", Kind.LOGITS, "BTD"),
        Input("mask", r"where|mask", Kind.MASK, "BTD", required=False),
    ),
    options={"scale": base.SCALE_NAMES, "temperature": "temperature"},
    define=lambda problem: {"output": anp.exp(log_softmax(_logits(problem)))},
    sizes=base.ROW_SIZES,
    layouts=base.ROWS,
    cases=(*MASKED_LOGITS, replace(_MASKED_ROW, domain=Domain.UNDEFINED)),
    sharded_axis="D",
)
LOG_SOFTMAX = replace(
    SOFTMAX,
    name="log-softmax",
    keywords=r"log_?softmax",
    define=lambda problem: {"output": log_softmax(_logits(problem))},
    cases=MASKED_LOGITS,
)
LOGSUMEXP = replace(
    SOFTMAX,
    name="log-sum-exp",
    keywords=r"log_?sum_?exp|(^|_)lse(_|$)",
    define=lambda problem: {"output": logsumexp(_logits(problem))},
    cases=(*MASKED_LOGITS, _MASKED_ROW),
)
