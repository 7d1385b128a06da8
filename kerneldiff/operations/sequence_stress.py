"""Stress for recurrences: repeated tokens, decay, state and step sizes."""

import numpy as np

from kerneldiff.operations.cases import Case, Domain, Draft
from kerneldiff.operations.kinds import DECAYS, Kind


def _repeat_from(draft: Draft, share: float) -> None:
    for field in draft.of(Kind.QUERY, Kind.KEY, Kind.VALUE):
        if (tokens := field.along("TS")) is not None:
            start = int(len(tokens) * share)
            tokens[start:] = tokens[start]


def _correlate_keys(draft: Draft, noise: float) -> None:
    for field in draft.of(Kind.KEY):
        if (tokens := field.along("TS")) is not None:
            tokens[...] = tokens[0] + noise * tokens


def _scale_decay(draft: Draft, strength: float) -> None:
    for field in draft.of(*DECAYS):
        field.values = strength * np.abs(draft.rng.standard_normal(field.values.shape))


def _steady_decay(draft: Draft, gate: float) -> None:
    for field in draft.of(*DECAYS):
        field.values[...] = gate


def _large_state(draft: Draft, size: float) -> None:
    for field in draft.of(Kind.STATE):
        field.values *= size
        _steady_decay(draft, -0.8)


def _large_steps(draft: Draft, size: float) -> None:
    for field in draft.of(Kind.STEP):
        field.values = size * draft.rng.uniform(0.7, 1.4, field.values.shape)
        # Slow rates keep the memory long, as it is for the ordinary steps.
        for rate in draft.of(Kind.RATE):
            rate.values /= 10 * size


def _mixed_steps(draft: Draft, rate: float) -> None:
    for field in draft.of(Kind.STEP):
        shape = field.values.shape
        field.values = np.where(
            draft.rng.random(shape) < 0.5, 1e-9, draft.rng.uniform(0, 10, shape)
        )
    for field in draft.of(Kind.RATE):
        field.values[...] = rate


def _empty_groups(draft: Draft, _: float) -> None:
    for field in draft.of(Kind.GROUP_SIZES):
        total = field.values.sum(axis=-1)
        field.values[...] = 0
        field.values[..., field.values.shape[-1] // 2] = total


def _short_sequences(draft: Draft, _: float) -> None:
    for field in draft.of(Kind.OFFSETS):
        if field.values.ndim == 1 and not draft.of(Kind.LENGTHS):
            field.values[1:-1] = np.arange(1, len(field.values) - 1)
    if not draft.of(Kind.OFFSETS):
        for field in draft.of(Kind.LENGTHS):
            field.values.flat[0] = 1


STEADY_DECAY = Case("steady decay", _steady_decay, -0.8, "gate", (-0.05, -12.8), reach=-12.8)
SEQUENCE_CASES = (
    Case("padded batch", _repeat_from, 40 / 128, key=True, typical=True),
    Case(
        "strong decay",
        _scale_decay,
        -20,
        "gate scale",
        (-0.1, -100),
        key=True,
        overflows=True,
        reach=-30,
    ),
    STEADY_DECAY,
    Case("large initial state", _large_state, 3e8, "state scale", (10, 1e10), key=True, reach=1e4),
    Case("large steps", _large_steps, 25, "step", (1, 200), key=True, reach=50),
    Case("mixed steps, instant decay", _mixed_steps, -1e8, "rate", (-1, -1e9), Domain.EXTREME),
    Case("correlated keys", _correlate_keys, 0.3),
    Case("repeated token", _repeat_from, 0),
    Case("no decay", _steady_decay, 0),
    Case("empty groups", _empty_groups, key=True),
    Case("sequences of one token", _short_sequences, key=True),
    Case("positive log-decay", _steady_decay, 2, domain=Domain.OUTSIDE, dtypes=("float32",)),
)
