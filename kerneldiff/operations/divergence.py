"""Kullback-Leibler, Jensen-Shannon and total variation, between a student and a teacher."""

import math
from dataclasses import replace
from functools import partial

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.cross_entropy import IGNORED_LABELS, reduce_rows
from kerneldiff.operations.kinds import DISTRIBUTIONS, Kind
from kerneldiff.operations.maths import Traced, log_softmax, select
from kerneldiff.operations.softmax import MASKED_LOGITS

_IMPOSSIBLE = -1e30  # Stands for log 0, so that 0 log 0 is 0 in gradients too.


def _log_probabilities(problem: Problem, role: str, temperature: float) -> Traced:
    x = problem[role]
    match problem.kinds.get(role, Kind.LOGITS):
        case Kind.LOGITS:
            x = log_softmax(select(getval(x) != -np.inf, x, _IMPOSSIBLE) / temperature)
        case Kind.PROBABILITIES:
            x = select(getval(x) != 0, anp.log(select(getval(x) != 0, x, 1)), -np.inf)
    return select(getval(x) != -np.inf, x, _IMPOSSIBLE)


def _kl(log_p: Traced, log_q: Traced) -> Traced:
    return anp.exp(log_p) * (log_p - log_q)


def _define(problem: Problem, directions: tuple[str, ...]) -> dict[str, Traced]:
    temperature = problem.option("temperature") or 1.0
    student = _log_probabilities(problem, "student", temperature)
    teacher = _log_probabilities(problem, "teacher", temperature)
    direction = str(problem.option("direction", *directions)).lower()
    if direction.startswith("j"):
        beta = problem.option("beta", 0.5)
        beta = problem.choose("beta weighs the teacher", beta, 1 - beta)
        direction = {0: "forward", 1: "reverse"}.get(beta, direction)
    if direction.startswith("j"):
        middle = anp.logaddexp(teacher + math.log(beta), student + math.log(1 - beta))
        terms = beta * _kl(teacher, middle) + (1 - beta) * _kl(student, middle)
    else:
        terms = _kl(student, teacher) if direction.startswith("r") else _kl(teacher, student)
    if temperature != 1:
        terms = terms * problem.choose("times T squared", temperature**2, 1.0)
    rows = math.prod(terms.shape[:-1])
    counts: tuple[float, ...] = (rows, terms.size)
    if (weights := problem.get("weights")) is not None:
        terms, counts = terms * weights[..., None], (np.sum(getval(weights)), *counts)
    losses = anp.sum(terms, axis=-1)
    if problem.option("reduction") == "none" and problem.choose("for each class", False, True):
        losses = terms
    return {"loss": reduce_rows(problem, losses, *counts)}


def _total_variation(problem: Problem) -> dict[str, Traced]:
    student, teacher = (
        problem[role]
        if problem.kinds.get(role) is Kind.PROBABILITIES
        else anp.exp(_log_probabilities(problem, role, 1.0))
        for role in ("student", "teacher")
    )
    terms = anp.abs(student - teacher) / 2
    counted = np.ones(terms.shape[:-1], bool)
    if problem.get("labels") is not None:
        counted = problem["labels"] >= 0
    terms, rows = select(counted[..., None], terms), max(counted.sum(), 1)
    by_class = problem.choose("for each class", True, False)
    losses = terms if by_class else anp.sum(terms, axis=-1)
    return {"loss": reduce_rows(problem, losses, rows, rows * terms.shape[-1])}


def _close(draft: Draft, scale: float) -> None:
    student, teacher = draft.of(*DISTRIBUTIONS)[:2]
    student.values *= scale
    teacher.values = student.values + 0.5 * teacher.values


def _converged(draft: Draft, _: float) -> None:
    """The loss is at its least, so of all subgradients only 0 leaves the student where it is."""
    if len(both := draft.of(Kind.PROBABILITIES)) == 2:
        both[0].values = both[1].values.copy()


def _encoding(student: Kind, teacher: Kind) -> Form:
    return Form(f"{student} and {teacher}", kinds={"student": student, "teacher": teacher})


KL_DIVERGENCE = Operation(
    name="KL divergence",
    keywords=r"(^|_)kld?(_?div|_|$)|kullback",
    inputs=(
        Input(
            "student",
            rf"student\w*|\w*pred\w*|logits|(log_?)?q(_logits)?|{base.INPUT_NAMES}",
            Kind.LOGITS,
            "BTC",
        ),
        Input(
            "teacher",
            r"teacher\w*|\w*target\w*|y(_true)?|(log_?)?p(_logits)?|labels|ref_\w+",
            Kind.LOGITS,
            "BTC",
            gradient=False,
        ),
        Input("weights", r"weights?", Kind.POSITIVE, "BT", required=False, gradient=False),
    ),
    options={
        "temperature": r"temperature|temp|tau",
        "direction": "direction",
        "beta": r"(jsd_)?beta",
        "reduction": "reduction",
    },
    define=partial(_define, directions=("forward", "reverse")),
    sizes={"T": 8, "C": 1024},
    layouts=base.ROWS,
    encodings=(
        _encoding(Kind.LOGITS, Kind.LOGITS),
        _encoding(Kind.LOG_PROBABILITIES, Kind.LOG_PROBABILITIES),
        _encoding(Kind.LOG_PROBABILITIES, Kind.PROBABILITIES),
        _encoding(Kind.PROBABILITIES, Kind.PROBABILITIES),
    ),
    cases=(Case("peaked, close logits", _close, 5, "scale", (1, 50), key=True), *MASKED_LOGITS),
    sharded_axis="C",
)
JENSEN_SHANNON = replace(
    KL_DIVERGENCE,
    name="Jensen-Shannon divergence",
    keywords=r"(^|_)jsd?(_|$)|jensen",
    define=partial(_define, directions=("jsd",)),
)
TOTAL_VARIATION = Operation(
    name="total variation distance",
    keywords=r"(^|_)tvd(_|$)|tv_dist|total_variation",
    inputs=(
        Input("student", rf"p|student\w*|\w*pred\w*|{base.INPUT_NAMES}", Kind.LOGITS, "BTC"),
        Input("teacher", r"q|y|teacher\w*|target\w*", Kind.LOGITS, "BTC", gradient=False),
        Input("labels", r"(shift_)?labels", Kind.LABELS, "BT", required=False),
    ),
    options={"reduction": "reduction", "ignore index": base.IGNORE_NAMES},
    define=_total_variation,
    sizes={"T": 8, "C": 256},
    layouts=base.ROWS,
    encodings=(KL_DIVERGENCE.encodings[-1], KL_DIVERGENCE.encodings[0]),
    cases=(
        Case("student equal to teacher", _converged, key=True, harsh=True, exact=True),
        IGNORED_LABELS,
        *MASKED_LOGITS,
    ),
)
