"""Stress cases that follow from the kinds of the inputs, whatever the operation."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from kerneldiff.operations.cases import Case, Domain, Draft, Field
from kerneldiff.operations.kinds import DECAYS, DISTRIBUTIONS, SIGNALS, Kind
from kerneldiff.operations.sequence_stress import SEQUENCE_CASES
from kerneldiff.operations.training import TRAINING_CASES

_POINTWISE = (Kind.ACTIVATION, *DISTRIBUTIONS)
_GATES = (Kind.INPUT_GATE, Kind.FORGET_GATE)
_WIDE_RANGE = ("float32", "bfloat16")


def _scale(draft: Draft, factor: float) -> None:
    for field in draft.of(*SIGNALS):
        # Queries and keys multiply each other, so each takes half of the growth.
        shared = field.kind in (Kind.QUERY, Kind.KEY) and factor > 1
        field.values *= factor**0.5 if shared else factor


def _zero_rows(draft: Draft, _: float) -> None:
    for field in draft.of(*SIGNALS):
        np.atleast_1d(field.values).reshape(-1, *field.values.shape[1:][-1:])[::5] = 0


def _large_mean(draft: Draft, mean: float) -> None:
    for field in draft.of(Kind.ACTIVATION, Kind.LOGITS):
        field.values = (mean if draft.dtype == "float32" else mean / 100) + 0.5 * field.values


def _saturate(draft: Draft, magnitude: float) -> None:
    for field in draft.of(*_POINTWISE, *_GATES):
        # The same places in every input, so that both sides of a loss saturate together.
        place = np.random.default_rng(1).integers(0, 6, field.values.shape)
        field.values += magnitude * ((place == 0) * 1.0 - (place == 1))


def _opposed(draft: Draft, magnitude: float) -> None:
    for index, field in enumerate(draft.of(*_POINTWISE)[:2]):
        if index and field.values.ndim:
            draft.of(*_POINTWISE)[0].values[..., 0] += magnitude
            field.values[..., -1] += magnitude


def _tail(draft: Draft, centre: float) -> None:
    for field in draft.of(Kind.ACTIVATION, Kind.LOGITS)[:1]:
        field.values += centre


def _shift(draft: Draft, centre: float) -> None:
    for field in draft.of(Kind.ACTIVATION, Kind.LOGITS):
        field.values += centre


def _unit_rows(draft: Draft, _: float) -> None:
    """One-hot vectors, and the identity among rotations."""
    for field in draft.of(Kind.ACTIVATION, Kind.QUERY, Kind.KEY):
        if field.values.ndim:
            width = field.values.shape[-1]
            rows = np.arange(field.values.size // width) % width
            field.values = 1.0 * (rows[:, None] == np.arange(width)).reshape(field.values.shape)


def _ties(draft: Draft, _: float) -> None:
    for field in draft.of(*SIGNALS):
        field.values = np.round(field.values)


def _unlike_rows(draft: Draft, ratio: float) -> None:
    for field in draft.of(*SIGNALS):
        if field.values.ndim > 1:
            field.values = field.values * ratio ** -draft.rng.random((*field.values.shape[:-1], 1))


def _spread(draft: Draft, size: float, role: str) -> None:
    for field in (field for field in draft.fields if field.role == role):
        field.values = field.values * size


def scaling(role: str, name: str) -> Case:
    """One input alone, such as a weight or a second operand."""
    bend = partial(_spread, role=role)
    return _harsh(f"{name} scaled", bend, 1.0, "scale", (1e-4, 1e3), reach=50)


def _equal_inputs(draft: Draft, _: float) -> None:
    fields = draft.of(*_POINTWISE)
    for field in fields[1:]:
        if field.values.shape == fields[0].values.shape:
            field.values = fields[0].values.copy()


def _constant(draft: Draft, value: float) -> None:
    for field in draft.of(*_POINTWISE):
        field.values[...] = value


def _same_sign(draft: Draft, _: float) -> None:
    for field in draft.of(Kind.ACTIVATION, Kind.VALUE, Kind.MATRIX):
        field.values = np.abs(field.values) + (field.kind is not Kind.MATRIX)


def _half_range(draft: Draft, magnitude: float, closed: Kind | None = None) -> None:
    if closed and not draft.of(closed):
        return
    for field in draft.of(Kind.QUERY, Kind.KEY):
        field.values = magnitude * (1 + 0.001 * field.values)
    for field in draft.of(Kind.ACTIVATION, Kind.LOGITS):
        field.values *= magnitude
    for field in draft.of(closed) if closed else ():
        field.values[...] = -8


def _shift_gate(draft: Draft, shift: float, kind: Kind) -> None:
    for field in draft.of(kind):
        field.values += shift


def _ends_of_fractions(draft: Draft, _: float) -> None:
    for field in draft.of(Kind.FRACTION):
        field.values = np.round(field.values)


def _nan(draft: Draft, _: float) -> None:
    for field in (draft.of(Kind.VALUE) or draft.of(*SIGNALS))[:1]:
        if (tokens := field.along("TS")) is not None and tokens.ndim > 1:
            tokens[(len(tokens) // 8, *[0] * (tokens.ndim - 1))] = np.nan
        else:
            field.values.flat[0] = np.nan


def _masks(draft: Draft) -> list[Field]:
    return [field for field in draft.of(Kind.MASK) if field.values.ndim]


def _masked_row(draft: Draft, _: float) -> None:
    for field in _masks(draft):
        rows = field.along("T") if field.values.ndim > 1 else field.values
        (field.values if rows is None else rows)[-1] = 0
    for field in draft.of(Kind.LENGTHS):
        field.values.flat[-1] = 0


def _masked_block(draft: Draft, _: float) -> None:
    for field in _masks(draft):
        half = field.values.shape[-1] // 2
        # Early queries keep their keys: under a causal mask they have no others.
        rows = field.along("T") if "S" in field.axes else None
        view = field.values if rows is None else rows[half:]
        view[..., :half], view[..., half] = 0, 1
    for starts, ends in zip(draft.of(Kind.STARTS), draft.of(Kind.LENGTHS), strict=False):
        starts.values[...] = ends.values * 3 // 4


def _huge_under_mask(draft: Draft, magnitude: float) -> None:
    for mask in _masks(draft):
        for field in draft.of(*_POINTWISE)[:1]:
            if field.axes == mask.axes:
                field.values += magnitude * (mask.values == 0)
        if mask.axes[-1] == "S" and mask.values.shape[-1] > 3:
            mask.values[..., -3:] = 0
            _inflate_last_keys(draft, magnitude)
    for lengths in draft.of(Kind.LENGTHS):
        if any("S" in key.axes for key in draft.of(Kind.KEY)) and lengths.values.min() > 8:
            lengths.values -= 3
            _inflate_last_keys(draft, magnitude)


def _inflate_last_keys(draft: Draft, magnitude: float) -> None:
    for field in draft.of(Kind.KEY, Kind.VALUE):
        if (keys := field.along("S")) is not None:
            keys[-3:] *= magnitude


_harsh = partial(Case, harsh=True)

SAME_SIGN = Case("long same-sign sums", _same_sign)
CASES = (
    *SEQUENCE_CASES,
    *TRAINING_CASES,
    _harsh("large values", _scale, 30, "scale", (2, 1e4), key=True, overflows=True, reach=50),
    _harsh("saturated values", _saturate, 20, "magnitude", (2, 200), key=True, reach=150),
    _harsh(
        "deeply saturated values",
        _saturate,
        120,
        "magnitude",
        (2, 200),
        key=True,
        overflows=True,
        reach=150,
    ),
    Case("first block wholly masked", _masked_block, key=True),
    Case("wholly masked row", _masked_row, domain=Domain.UNDEFINED, key=True),
    Case("huge values under a mask", _huge_under_mask, 200, "magnitude", (2, 1e4), key=True),
    _harsh("large mean, small spread", _large_mean, 5000, "mean", (10, 1e5), reach=500),
    _harsh("values far below zero", _shift, -100, "centre", (-3, -1e4), key=True, reach=-150),
    _harsh("values far above zero", _shift, 256, "centre", (3, 1e4), reach=150),
    _harsh(
        "float16's range",
        _half_range,
        200,
        "magnitude",
        (4, 400),
        dtypes=("float16",),
        key=True,
        reach=250,
    ),
    *(
        _harsh(
            f"float16's range, {gate} closed",
            partial(_half_range, closed=gate),
            200,
            dtypes=("float16",),
        )
        for gate in _GATES
    ),
    *(
        Case(f"{gate} {state}", partial(_shift_gate, kind=gate), shift)
        for gate in _GATES
        for state, shift in (("open", 12), ("closed", -12))
    ),
    Case(
        "tiny values", _scale, 1e-3, "scale", (0.5, 1e-6), dtypes=_WIDE_RANGE, key=True, reach=1e-5
    ),
    _harsh("huge values", _scale, 1e5, "scale", (2, 1e6), dtypes=("float32",), reach=50),
    Case("rows of zeros", _zero_rows, key=True),
    Case("rows along one axis", _unit_rows),
    Case("exact zeros and ties", _ties),
    Case("rows of unlike size", _unlike_rows, 30, "ratio", (2, 1e4), reach=300),
    _harsh("opposed peaks", _opposed, 60, "magnitude", (2, 200), reach=100),
    Case("far positive tail", _tail, 18, "centre", (1, 100), tails=True, dtypes=("float32",)),
    Case("far negative tail", _tail, -18, "centre", (-1, -100), tails=True, dtypes=("float32",)),
    Case("equal inputs", _equal_inputs),
    Case("constant rows", _constant, 1.0),
    SAME_SIGN,
    Case("gates at 0 and 1", _ends_of_fractions),
    Case("NaN in an input", _nan, domain=Domain.OUTSIDE, dtypes=("float32",)),
)


def _around(draft: Draft, bound: float, kinds: tuple[Kind, ...]) -> None:
    for field in draft.of(*kinds)[:2]:
        spread = bound * np.exp2(draft.rng.uniform(-1, 1, field.values.shape))
        field.values = spread * np.where(field.values < 0, -1, 1)


def cases_from_diff(magnitudes: Iterable[float]) -> Iterator[Case]:
    """Values on both sides of each changed bound, threshold, cap or epsilon."""
    for value in magnitudes:
        if value < 1e-2:  # An epsilon: beside a value, or beside its square.
            for size in (value, value**0.5):
                title = f"values near {size:.3g}"
                yield Case(title, _scale, size, key=True, dtypes=("float32",), extreme=size < 1e-6)
            continue
        for what, kinds in (
            ("values", (*_POINTWISE, Kind.VALUE)),
            ("gates", (*DECAYS, *_GATES, Kind.STEP)),
        ):
            bend = partial(_around, kinds=kinds)
            title = f"{what} around {value:.3g}"
            yield Case(title, bend, value, key=True, dtypes=("float32",), extreme=value > 300)
