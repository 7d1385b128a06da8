"""DPO and GRPO losses: from log-probabilities, from logits, or fused with the last layer."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.cross_entropy import IGNORED_LABELS, reduce_rows
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced, log_softmax, select, softplus


def _of_labels(logits: Traced, labels: Traced) -> Traced:
    """Each label's log-probability, and 0 for one that is ignored."""
    chosen = labels[..., None] == np.arange(logits.shape[-1])
    return anp.sum(select(chosen, log_softmax(logits)), axis=-1)


def _linear(x: Traced, weight: Traced, bias: Traced) -> Traced:
    logits = anp.matmul(x, anp.transpose(weight))
    return logits if bias is None else logits + bias


def _preference_losses(problem: Problem, margin: Traced) -> Traced:
    margin, smoothing = problem.option("beta", 0.1) * margin, problem.option("smoothing") or 0.0
    return (1 - smoothing) * softplus(-margin) + smoothing * softplus(margin)


def _dpo(problem: Problem) -> dict[str, Traced]:
    margin = problem["chosen"] - problem["rejected"]
    for role, sign in (("reference chosen", -1), ("reference rejected", 1)):
        if problem.get(role) is not None and not problem.option("reference free"):
            margin = margin + sign * problem[role]
    return {"loss": reduce_rows(problem, _preference_losses(problem, margin), margin.size)}


def _linear_dpo(problem: Problem) -> dict[str, Traced]:
    """The first half of the batch is chosen, and the second rejected."""
    x, labels = problem["x"], problem["labels"]
    pairs, counts = len(labels) // 2, np.sum(labels >= 0, axis=-1)
    policy = _of_labels(_linear(x, problem["weight"], problem.get("bias")), labels)
    ratios = anp.sum(policy, axis=-1)
    if problem.get("reference weight") is not None and problem.option("use reference", True):
        own = getval(x) if problem.get("reference x") is None else problem["reference x"]
        logits = _linear(own, problem["reference weight"], problem.get("reference bias"))
        ratios = ratios - anp.sum(_of_labels(logits, labels), axis=-1)
    if problem.option("average", False, True):
        ratios = ratios / counts
    loss = anp.mean(_preference_losses(problem, ratios[:pairs] - ratios[pairs:]))
    if problem.option("likelihood", False, True):
        likelihood = anp.sum(policy[:pairs]) / float(counts[:pairs].sum())
        loss = loss - problem.option("likelihood weight", 1.0) * likelihood
    return {"loss": loss}


def _policy(arrays: Mapping[str, Traced], temperature: float | None) -> Traced:
    """The log-probability of each token that was sampled."""
    if "policy" in arrays:
        return arrays["policy"]
    labels = arrays["labels"]
    if "logits" in arrays:  # The last position, if it is there, predicts nothing.
        logits = arrays["logits"]
        logits = anp.reshape(logits, (len(logits), -1, logits.shape[-1]))[:, : labels.shape[1]]
    else:
        logits = _linear(arrays["x"], arrays["weight"], arrays.get("bias"))
    return _of_labels(logits / (temperature or 1.0), labels)


def _grpo(problem: Problem) -> dict[str, Traced]:
    policy = _policy(problem.arrays, problem.option("temperature"))
    ratio = anp.exp(policy - (getval(policy) if problem.get("old") is None else problem["old"]))
    low = problem.option("clip below", 0.2)
    clipped = anp.clip(ratio, 1 - low, 1 + problem.option("clip above", low))
    advantages = problem["advantages"]
    held = getval(clipped) * getval(advantages) < getval(ratio) * getval(advantages)
    losses = -anp.where(held, clipped, ratio) * advantages
    if problem.get("reference") is not None:
        gap = problem["reference"] - policy
        losses = losses + problem.option("beta", 0.04, 0.1) * (anp.expm1(gap) - gap)
    counted = np.ones(policy.shape, bool) if problem.get("mask") is None else problem["mask"] != 0
    losses = select(counted, losses)
    match problem.choose("the loss is", "by token", "mean of rows", "token mean", "padded mean"):
        case "by token":
            return {"loss": losses}
        case "mean of rows":
            return {"loss": anp.mean(anp.sum(losses, -1) / np.maximum(counted.sum(-1), 1))}
        case "token mean":
            return {"loss": anp.sum(losses) / float(max(counted.sum(), 1))}
    return {"loss": anp.mean(losses)}


def _follow_policy(draft: Draft) -> None:
    """The older policies stay near the one in training, and clear of the usual clips' kinks."""
    arrays = {field.role: field.values for field in draft.fields}
    try:
        policy = _policy(arrays, draft.options.get("temperature"))
    except (KeyError, ValueError, IndexError):  # Another layout, which no definition will match.
        return
    for field in filter(None, map(draft.role, ("old", "reference"))):
        if field.values.shape == policy.shape:
            gaps = draft.rng.choice([-0.6, -0.02, 0.02, 0.6], policy.shape)
            field.values = policy + gaps * draft.rng.uniform(0.8, 1.2, policy.shape)


def _scale_likelihoods(draft: Draft, factor: float) -> None:
    for field in draft.of(Kind.LOG_LIKELIHOOD):
        field.values *= factor


def _equal_rewards(draft: Draft, _: float) -> None:
    if field := draft.role("advantages"):
        field.values[::2] = 0


_LOGPS = r"(per_token_)?log_?(ps?|probs?)"
_fixed = partial(Input, required=False, usual=True, gradient=False)
_LABELS = Input(
    "labels", r"labels?|targets?|(completion|input|selected_token)_ids", Kind.LABELS, "BT"
)
_LAYER = (
    Input("x", base.INPUT_NAMES, Kind.ACTIVATION, "BTD"),
    Input("weight", r"w|(lin_|lm_head_)?weight", Kind.MATRIX, "CD"),
    _LABELS,
    Input("bias", "bias", Kind.BIAS, "C", required=False),
)
_LAYER_SIZES = {"B": 4, "T": 8, "D": 32, "C": 256}
_LONG_ANSWERS = Case(
    "long answers", _scale_likelihoods, 300, "scale", (2, 3e3), key=True, reach=1e3
)

DPO = Operation(
    name="DPO loss",
    keywords=r"(^|_)dpo(_|$)",
    inputs=(
        *(
            Input(side, rf"((policy|pi)_)?{side}_{_LOGPS}", Kind.LOG_LIKELIHOOD, "T")
            for side in ("chosen", "rejected")
        ),
        *(
            _fixed(f"reference {side}", rf"ref\w*_{side}_{_LOGPS}", Kind.LOG_LIKELIHOOD, "T")
            for side in ("chosen", "rejected")
        ),
    ),
    options={
        "beta": "beta",
        "smoothing": r"(label_)?smoothing",
        "reduction": "reduction",
        "reference free": "reference_free",
    },
    usual={"beta": 0.1},
    define=_dpo,
    sizes={"T": 16},
    cases=(_LONG_ANSWERS,),
)
LINEAR_DPO = replace(
    DPO,
    name="linear DPO loss",
    inputs=(
        *_LAYER,
        _fixed("reference x", r"ref_(input|hidden\w*)", Kind.ACTIVATION, "BTD"),
        _fixed("reference weight", "ref_weight", Kind.MATRIX, "CD"),
        _fixed("reference bias", "ref_bias", Kind.BIAS, "C", usual=False),
    ),
    options={
        "beta": "beta",
        "smoothing": r"(label_)?smoothing",
        "ignore index": base.IGNORE_NAMES,
        "use reference": "use_ref_model",
        "average": "average_log_prob",
        "likelihood": "compute_nll_loss",
        "likelihood weight": "alpha",
    },
    define=_linear_dpo,
    sizes=_LAYER_SIZES,
    tied=lambda sizes, options: {"B": sizes["B"] + sizes["B"] % 2},
    cases=(IGNORED_LABELS,),
)

_ROLLOUTS = (
    Input("advantages", r"adv(antages?)?", Kind.BIAS, "BT", "B", gradient=False),
    _fixed("old", rf"old_{_LOGPS}", Kind.LOG_LIKELIHOOD, "BT"),
    _fixed("reference", rf"ref(erence)?_{_LOGPS}", Kind.LOG_LIKELIHOOD, "BT"),
    _fixed("mask", r"(\w+_)?mask", Kind.MASK, "BT"),
)
_ADVANTAGES = (Form("advantages by row"), Form("advantages by token", axes={"advantages": "BT"}))
GRPO = Operation(
    name="GRPO loss",
    keywords=r"grpo|(^|_)ppo(_|$)|policy_loss",
    inputs=(Input("policy", rf"((new|policy)_)?{_LOGPS}", Kind.LOG_LIKELIHOOD, "BT"), *_ROLLOUTS),
    options={
        "beta": r"beta|kl_coef\w*",
        "clip below": r"(clip_)?eps(ilon)?(_low)?|clip_?(range|ratio)(_low)?",
        "clip above": r"(eps(ilon)?|clip_?(range|ratio))_high",
        "temperature": "temperature",
    },
    usual={"beta": 0.04, "clip below": 0.2, "clip above": 0.28, "temperature": 0.9},
    define=_grpo,
    sizes=_LAYER_SIZES,
    layouts=_ADVANTAGES,
    cases=(Case("groups of equal rewards", _equal_rewards), _LONG_ANSWERS),
    confine=_follow_policy,
)
GRPO_OF_LOGITS = replace(
    GRPO,
    name="GRPO loss of logits",
    inputs=(Input("logits", "logits", Kind.LOGITS, "BLTC", "BLC"), _LABELS, *_ROLLOUTS),
    tied=lambda sizes, options: {"L": sizes["T"] + 1},
    layouts=(Form("one more position"), Form("aligned", axes={"logits": "BTC"})),
)
LINEAR_GRPO = replace(GRPO, name="linear GRPO loss", inputs=(*_LAYER, *_ROLLOUTS))
