"""What training produces and normal random values do not, for any callable."""

from functools import partial

import numpy as np

from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.kinds import DISTRIBUTIONS, Kind
from kerneldiff.operations.maths import logsumexp


def _confident(draft: Draft, odds: float) -> None:
    """The target gets these odds against all other classes together."""
    for logits in draft.of(Kind.LOGITS)[:1]:
        for labels in draft.of(Kind.LABELS):
            if logits.values.ndim and labels.values.shape == logits.values.shape[:-1]:
                chosen = labels.values[..., None] == np.arange(logits.values.shape[-1])
                others = logsumexp(np.where(chosen, -np.inf, logits.values))
                jitter = draft.rng.uniform(-0.5, 0.5, others.shape)
                logits.values = np.where(chosen, others + np.log(odds) + jitter, logits.values)
        for labels in draft.of(Kind.BINARY):
            if labels.values.shape == logits.values.shape:
                logits.values = logits.values / 2 + np.log(odds) * (2 * labels.values - 1)


def _confident_layer(draft: Draft, logit: float) -> None:
    """For a loss that is fused with its linear layer: each row leans toward its target's."""
    x, weight, labels = (draft.role(role) for role in ("x", "weight", "labels"))
    if x and weight and labels and "C" in weight.axes and labels.axes == x.axes[:-1]:
        rows = np.moveaxis(weight.values, weight.axes.index("C"), 0)[np.maximum(labels.values, 0)]
        x.values = x.values / 2 + logit * rows / np.sum(rows * rows, axis=-1, keepdims=True)


def _undecided_layer(draft: Draft, _: float) -> None:
    """As training begins. Embeddings share a direction, which only the whole softmax cancels."""
    x, weight = draft.role("x"), draft.role("weight")
    if x and weight and (rows := weight.along("C")) is not None:
        x.values = x.values / 64
        rows += rows[0].copy()


def _one_hot(draft: Draft, _: float) -> None:
    """Hard labels, given as distributions."""
    for field in draft.of(*DISTRIBUTIONS)[1:]:
        if field.kind is Kind.PROBABILITIES and field.values.ndim:
            peaks = field.values == field.values.max(axis=-1, keepdims=True)
            field.values = np.where(peaks, 0.0, -np.inf)


def _own_positions(draft: Draft, _: float) -> None:
    """As with left padding, packing or decoding."""
    # Beside values, positions also decide what each query sees, which no definition follows.
    positions = [] if draft.of(Kind.VALUE) else draft.of(Kind.POSITIONS)
    for field in draft.of(Kind.COSINE, Kind.SINE) or positions:
        if field.axes[:1] == ("B",) and "T" in field.axes:
            rows = enumerate(field.values)
            field.values = np.stack([np.roll(v, 3 * n, field.axes.index("T") - 1) for n, v in rows])


def _repack(draft: Draft, _: float) -> None:
    """Documents in another order, and in each row of a batch other ones."""
    # Lengths and indices may have been derived from the offsets, and so may a longest length.
    for field in [] if draft.of(Kind.LENGTHS, Kind.INDICES) else draft.of(Kind.OFFSETS):
        if field.values.ndim == 1 and field.values.size:
            field.values = field.values[-1] - field.values[::-1]
    segments = draft.of(Kind.SEGMENTS)
    if len({field.values.shape for field in segments}) == 1 and segments[0].values.ndim:
        *rows, length = segments[0].values.shape
        starts = draft.rng.random((*rows, length)) < 3 / length
        starts[..., 0] = False
        for field in segments:
            field.values = field.values.min() + np.cumsum(starts, axis=-1)


_typical = partial(Case, key=True, typical=True)
_confident_case = partial(
    _typical, "confident targets", _confident, 1e3, "odds", (2, 1e6), reach=1e4
)
TRAINING_CASES = (
    # Half precision has no room near 1, so a small loss is judged at its own scale there. In
    # float32 that would hold the usual cancellation against every sound kernel.
    _confident_case(tails=True, dtypes=("bfloat16", "float16")),
    _confident_case(dtypes=("float32",)),
    Case("rows that predict their targets", _confident_layer, 10, typical=True),
    _typical("flat predictions", _undecided_layer),
    Case("one-hot distributions", _one_hot),
    _typical("positions that differ across the batch", _own_positions),
    _typical("packed documents", _repack),
)
