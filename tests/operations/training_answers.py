"""Rows for the table of independent answers: rotations, experts, sampling, losses, optimisers."""

import jax
import numpy as np
from scipy import linalg, special, stats

normal = np.random.default_rng(2).standard_normal

HEADS, ANGLES = normal((2, 5, 3, 8)), normal((2, 5, 1, 4))
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
LOGITS, HIDDEN, LAYER, OTHER_LAYER = (normal(s) for s in ((4, 5, 9), (4, 5, 6), (9, 6), (9, 6)))
TOKENS = np.argmax(normal((4, 5, 9)), axis=-1)
UP, DOWN, SHARES = normal((4, 14, 6)), normal((4, 6, 7)), special.expit(normal((5, 2)))
CHOSEN = np.argsort(normal((5, 4)))[:, :2]
WEIGHT, GRADIENT, FIRST, SECOND = *normal((3, 4, 6)), np.exp(normal((4, 6)))
STATE = {"parameter": WEIGHT, "gradient": GRADIENT, "first": FIRST}
PAIRS = -np.exp(normal((4, 7)))
ADVANTAGES, COUNTED = normal((4, 1)), normal((4, 5)) > -1


def turned(real, imaginary):
    product = (real + 1j * imaginary) * np.exp(1j * ANGLES)
    return product.real, product.imag


def nucleus(row, k, p):
    best = sorted(row, reverse=True)[:k]
    while special.softmax(sorted(row, reverse=True)[:k])[: len(best) - 1].sum() >= p:
        best.pop()
    return [logit if logit in best else -np.inf for logit in row]


def mixture():
    def expert(x, index):
        gate, up = np.split(UP[index] @ x, 2)
        return DOWN[index] @ (gate * special.expit(gate) * up)

    rows = zip(HIDDEN[0], CHOSEN, SHARES, strict=True)
    return [share @ [expert(x, index) for index in chosen] for x, chosen, share in rows]


def adam_at_step_three():
    """As the paper's second section has it, with both corrections folded into the rate."""
    first = np.average([FIRST, GRADIENT], axis=0, weights=[9, 1])
    second = np.average([SECOND, GRADIENT**2], axis=0, weights=[99, 1])
    root = np.sqrt(1 - 0.99**3)
    return 0.99 * WEIGHT - 0.1 * root / (1 - 0.9**3) * first / (np.sqrt(second) + 0.01 * root)


def on_singular_values():
    left, values, right = linalg.svd(LAYER, full_matrices=False)
    values /= linalg.norm(values)
    for _ in range(5):
        values = np.polyval([2.0315, 0, -4.7750, 0, 3.4445, 0], values)
    return left * values @ right


def likelihoods(logits):
    return stats.multinomial.logpmf(np.eye(9)[TOKENS], 1, special.softmax(logits, -1))


def bradley_terry(chosen, rejected, beta):
    return -special.log_softmax(beta * np.stack([chosen, rejected]), axis=0)[0]


def surrogate(policy, old=None, reference=None):
    ratio = np.exp(policy - (policy if old is None else old))
    held = np.where(ADVANTAGES > 0, np.minimum(ratio, 1.3), np.maximum(ratio, 0.8))
    penalty = 0 if reference is None else special.kl_div(1, np.exp(reference - policy))
    return 0.04 * penalty - held * ADVANTAGES


POLICY = likelihoods(LOGITS)
OLD, REFERENCE = POLICY + 0.4 * normal((2, 4, 5))
CLIPS = {"clip below": 0.2, "clip above": 0.3}

ANSWERS = [
    (
        "rotary embedding",
        {"query": HEADS} | TABLES,
        {},
        lambda: np.concatenate(turned(HEADS[..., :4], HEADS[..., 4:]), -1),
    ),
    (
        "rotary embedding",
        {"query": HEADS} | {role: table.repeat(2, -1) for role, table in TABLES.items()},
        {"interleaved": True},
        lambda: np.stack(turned(HEADS[..., ::2], HEADS[..., 1::2]), -1),
    ),
    (
        "top-k and top-p",
        {"x": LOGITS},
        {"k": 5, "p": 0.7},
        lambda: [nucleus(row, 5, 0.7) for row in LOGITS.reshape(-1, 9)],
    ),
    (
        "expert routing",
        {"logits": LOGITS[0]},
        {"k": 3},
        lambda: jax.nn.softmax(jax.lax.top_k(LOGITS[0], 3)[0]),
    ),
    (
        "mixture of experts",
        {"x": HIDDEN[0], "up": UP, "down": DOWN, "experts": CHOSEN, "weights": SHARES},
        {},
        mixture,
    ),
    (
        "Adam step",
        STATE | {"second": SECOND},
        {"rate": 0.1, "betas": (0.9, 0.99), "epsilon": 0.01, "decay": 0.1, "step": 3},
        adam_at_step_three,
    ),
    (
        "Lion step",
        STATE,
        {"rate": 0.1, "decay": 0.5},
        lambda: 0.95 * WEIGHT - np.copysign(0.1, 9 * FIRST + GRADIENT),
    ),
    ("Newton-Schulz iteration", {"x": LAYER[None]}, {"epsilon": 0.0}, on_singular_values),
    (
        "DPO loss",
        dict(
            zip(
                ("chosen", "rejected", "reference chosen", "reference rejected"), PAIRS, strict=True
            )
        ),
        {"beta": 0.3},
        lambda: bradley_terry(PAIRS[0] - PAIRS[2], PAIRS[1] - PAIRS[3], 0.3),
    ),
    (
        "linear DPO loss",
        {"x": HIDDEN, "weight": LAYER, "labels": TOKENS}
        | {"reference x": HIDDEN, "reference weight": OTHER_LAYER},
        {},
        lambda: bradley_terry(
            *np.split(
                (likelihoods(HIDDEN @ LAYER.T) - likelihoods(HIDDEN @ OTHER_LAYER.T)).sum(1), 2
            ),
            0.1,
        ).mean(),
    ),
    (
        "GRPO loss",
        {"policy": POLICY, "old": OLD, "reference": REFERENCE, "advantages": ADVANTAGES},
        CLIPS,
        lambda: surrogate(POLICY, OLD, REFERENCE),
    ),
    (
        "GRPO loss of logits",
        {"logits": 2 * LOGITS[:, [0, 1, 2, 3, 4, 0]], "labels": TOKENS, "old": OLD}
        | {"advantages": ADVANTAGES, "mask": COUNTED},
        CLIPS | {"temperature": 2.0},
        lambda: surrogate(POLICY, OLD) * COUNTED,
    ),
    (
        "linear GRPO loss",
        {"x": HIDDEN, "weight": LAYER, "labels": TOKENS, "old": OLD, "advantages": ADVANTAGES},
        CLIPS,
        lambda: surrogate(likelihoods(HIDDEN @ LAYER.T), OLD),
    ),
]
