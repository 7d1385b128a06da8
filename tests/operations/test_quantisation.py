"""Number formats, and the operations on them, against ml_dtypes and plain block algebra."""

import ml_dtypes
import numpy as np
import pytest

from kerneldiff.judging.tolerances import tolerance
from kerneldiff.operations.base import Problem
from kerneldiff.operations.catalogue import OPERATIONS
from kerneldiff.operations.formats import Packing, number_format
from kerneldiff.operations.kinds import Kind
from kerneldiff.worker.protocol import Tensor

BY_NAME = {operation.name: operation for operation in OPERATIONS}
FLOATS = ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]
rng = np.random.default_rng(0)
X = rng.standard_normal((6, 64))
CODES, OTHER_CODES = rng.integers(-127, 128, (6, 64)), rng.integers(-127, 128, (64, 4))
BYTES, SCALES = rng.integers(0, 256, (6, 32)), np.exp(rng.standard_normal((6, 2)))
NIBBLES = np.stack([BYTES % 16, BYTES // 16], -1).reshape(6, 64)
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6])
BLOCKS = np.kron(SCALES, np.ones(32))
PACKED = {"codes": Kind.NIBBLES}


def cast(values, name):
    return np.asarray(values).astype(getattr(ml_dtypes, name)).astype(np.float64)


DECODED = [
    ("dequantisation", Problem({"codes": CODES, "scale": SCALES}), CODES * BLOCKS),
    (
        "dequantisation",
        Problem({"codes": CODES, "scale": SCALES[:, 0], "zero point": np.arange(6)}),
        np.diag(SCALES[:, 0]) @ (CODES.T - np.arange(6)).T,
    ),
    (
        "float8 dequantisation",
        Problem({"codes": X[:, :50], "scale": SCALES[:2]}),
        X[:, :50] * np.kron(SCALES[:2], np.ones((4, 32)))[:6, :50],
    ),
    (
        "four-bit dequantisation",
        Problem({"codes": BYTES, "scale": SCALES}, kinds=PACKED),
        ((NIBBLES + 8) % 16 - 8) * BLOCKS,
    ),
    (
        "microscaled dequantisation",
        Problem(
            {"codes": BYTES, "scale": np.full((6, 2), 125)},
            kinds=PACKED,
            conventions={"four bits hold": 2},
            formats={"scale": "uint8"},
        ),
        E2M1[NIBBLES] / 4,
    ),
    (
        "scaled matmul",
        Problem(
            {"left": CODES, "right": OTHER_CODES, "left scale": SCALES[:, :1]}
            | {"right scale": SCALES[None, :4, 1]}
        ),
        (CODES @ OTHER_CODES) * np.outer(SCALES[:, 0], SCALES[:4, 1]),
    ),
    (
        "matmul with quantised weights",
        Problem(
            {"left": X, "right": CODES, "right scale": SCALES[:, 0]},
            conventions={"outputs first": 1},
        ),
        np.einsum("td,cd,c->tc", X, CODES, SCALES[:, 0]),
    ),
    (
        "float8 matmul",
        Problem({"left": X, "right": OTHER_CODES, "left scale": SCALES}),
        sum(SCALES[:, [n]] * (X[:, 32 * n :][:, :32] @ OTHER_CODES[32 * n :][:32]) for n in (0, 1)),
    ),
]
SCALE_CHOICES = {"choice of a scale": 127, "choice of a float8 scale": 448}
NAMES = {*(row[0] for row in DECODED), *SCALE_CHOICES, "quantisation"}


@pytest.mark.parametrize(("name", "problem", "independent"), DECODED, ids=[r[0] for r in DECODED])
def test_codes_times_their_scales(name, problem, independent):
    np.testing.assert_allclose(BY_NAME[name].define(problem)["output"], independent, atol=1e-9)


@pytest.mark.parametrize("name", FLOATS)
def test_rounding_is_that_of_a_cast_and_saturates(name):
    stored = number_format(name)
    values = np.clip(
        X * stored.largest * 10.0 ** rng.uniform(-9, 0, X.shape), stored.lowest, stored.largest
    )
    values = values.astype(np.float32)
    np.testing.assert_array_equal(stored.nearest(values), cast(values, name))
    assert stored.nearest(np.array(-1e9)) == -stored.largest


@pytest.mark.parametrize("element", ["int4", "uint4", "float4_e2m1fn"])
@pytest.mark.parametrize("low_first", [True, False])
def test_packing_undoes_unpacking(element, low_first):
    packing = Packing(element, low_first)
    np.testing.assert_array_equal(packing.pack(packing.unpack(BYTES)), BYTES)


PEAKS = np.abs(X).max(axis=-1, keepdims=True)


def answers(name, *returned, **conventions):
    with np.errstate(all="ignore"):
        return BY_NAME[name].define(Problem({"x": X}, returned=returned, conventions=conventions))


@pytest.mark.parametrize(
    "scale", [PEAKS / 127, PEAKS / 127.5, np.exp2(np.ceil(np.log2(PEAKS / 127)))]
)
def test_any_good_scale_is_right(scale):
    codes = np.clip(np.round(X / scale), -128, 127)
    right = answers("quantisation", Tensor(codes, "int8"), Tensor(scale, "float32"))
    np.testing.assert_array_equal(right["codes"], codes)
    np.testing.assert_array_equal(right["scale"], scale)


def test_truncated_codes_are_held_to_the_nearest():
    scale = PEAKS / 127
    right = answers("quantisation", Tensor(np.trunc(X / scale), "int8"), Tensor(scale, "float32"))
    np.testing.assert_array_equal(right["codes"], np.round(X / scale))


def test_packed_codes_are_held_to_the_nearest():
    scale, nearest = PEAKS / 7, np.round(X * 7 / PEAKS).astype(int) % 16
    right = answers("quantisation", Tensor(BYTES, "uint8"), Tensor(scale, "float32"))
    np.testing.assert_array_equal(right["codes"], nearest[:, ::2] + 16 * nearest[:, 1::2])


@pytest.mark.parametrize(("name", "largest"), SCALE_CHOICES.items())
@pytest.mark.parametrize("factor", [0.3, 1e6])
def test_a_scale_that_clips_or_wastes_the_range_is_held_to_the_best(name, largest, factor):
    right = answers(name, Tensor(factor * PEAKS / largest, "float32"))
    np.testing.assert_allclose(right["scale"], PEAKS / largest)


@pytest.mark.parametrize("name", [*FLOATS, "int8", "int4"])
def test_the_budget_admits_rounding_and_nothing_coarser(name):
    stored, draws = number_format(name), np.random.default_rng(1)
    exact = draws.uniform(-1, 1, (64, 64)) * stored.largest
    measure, step = tolerance(exact, name, terms=64), stored.step(exact)
    assert not measure.score(stored.nearest(exact)).wrong
    assert not measure.score(np.floor(exact / step + draws.random(exact.shape)) * step).wrong
    assert measure.score(np.trunc(exact / step) * step).wrong
    assert measure.score(np.zeros_like(exact)).wrong


def test_one_code_may_round_the_other_way_but_not_wrap():
    measure, flipped, wrapped = tolerance(CODES, "int8", terms=64), CODES.copy(), CODES.copy()
    flipped[0, 0] += 1
    wrapped[np.unravel_index(CODES.argmax(), CODES.shape)] = -128
    assert not measure.score(flipped).wrong
    assert measure.score(wrapped).wrong


def test_flags_in_int8_are_exact():
    flags, other = 1 * (X > 0), 1 * (X > 0.1)
    assert tolerance(flags, "int8", terms=64).score(other).wrong
