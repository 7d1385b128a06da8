"""The judge, from arrays to a verdict."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kerneldiff import judging
from kerneldiff.judging.tolerances import Score, tolerance
from kerneldiff.judging.verdicts import verdict
from kerneldiff.model import Oracle
from kerneldiff.operations import ORDINARY

TRUTH = np.random.default_rng(0).standard_normal((64, 32))
MEASURE = tolerance(TRUTH, "float32", terms=64)
MIRROR = {"introduced": "fixed", "worsened": "improved", "present": "present", None: None}
MIRROR |= {after: before for before, after in MIRROR.items()}


def off_by(error, truth=TRUTH):
    return truth * (1 + error * np.random.default_rng(1).choice([-1, 1], truth.shape))


def with_value(value, array=TRUTH):
    array = array.copy()
    array[3, 4] = value
    return array


def judge(old, new):
    def score(result):
        return Score(result) if isinstance(result, str) else MEASURE.score(result)

    return verdict(None if old is None else score(old), score(new))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (off_by(1e-7), off_by(1e-6), None),
        (off_by(1e-7), off_by(0.1), "introduced"),
        (off_by(1e-7), with_value(np.nan), "introduced"),
        ("absent", off_by(0.1), "introduced"),
        ("refused", off_by(0.1), "introduced"),
        (off_by(0.1), off_by(1e-7), "fixed"),
        (with_value(np.inf), off_by(1e-7), "fixed"),
        (off_by(0.1), off_by(10), "worsened"),
        (off_by(0.1), with_value(np.nan), "worsened"),
        (off_by(10), off_by(0.1), "improved"),
        (with_value(np.nan), off_by(0.5), "masked"),
        (off_by(0.1), off_by(0.2), "present"),
        (None, off_by(0.1), "present"),
        (None, off_by(1e-7), None),
        ("refused", off_by(1e-7), "gained"),
        ("absent", off_by(1e-7), None),
        (off_by(1e-7), "refused", "lost"),
        (off_by(1e-7), "crashed", "lost"),
        (off_by(0.1), "refused", None),
        ("refused", "refused", None),
    ],
)
def test_the_table_of_verdicts(old, new, expected):
    assert judge(old, new) == expected


def test_one_bad_row_shows_beside_much_larger_ones():
    truth = TRUTH.copy()
    truth[:4] *= 1e8
    leaky = truth.copy()
    leaky[40] *= 2
    score = tolerance(truth, "float32", terms=64).score(leaky)
    assert score.tensor_excess < 1 < score.row_excess


def test_a_case_that_zeros_would_pass_is_vacuous():
    zeros = np.zeros((4, 8))
    assert tolerance(zeros, "float32", terms=8).score(zeros).vacuous
    assert not MEASURE.score(np.zeros_like(TRUTH)).vacuous
    assert MEASURE.score(np.zeros_like(TRUTH)).wrong


@pytest.mark.parametrize(
    ("size", "inputs", "expected"),
    [(1e-12, "float16", None), (1e-12, "bfloat16", "present"), (1, "float16", "present")],
)
def test_a_float32_answer_may_underflow_in_the_format_of_the_inputs(size, inputs, expected):
    measure = tolerance(TRUTH * size, "float32", terms=64, half=True)
    given = judging.Circumstances(case=ORDINARY, around=None, underflow=judging.limits(inputs)[1])
    held = judging.Expectation(Oracle.DEFINITION, new=measure)
    assert judging.judge(None, off_by(0.6) * size, held, given).verdict == expected


def test_an_infinite_answer_must_be_met():
    measure = tolerance(with_value(-np.inf), "float32", terms=64)
    assert not measure.score(with_value(-np.inf)).wrong
    assert measure.score(with_value(np.nan)).wrong
    assert measure.score(with_value(0.0)).wrong


arrays = st.builds(
    lambda seed, rows, width, power: (
        np.random.default_rng(seed).standard_normal((rows, width)) * 10.0**power
    ),
    st.integers(0, 99),
    st.integers(1, 20),
    st.integers(1, 40),
    st.integers(-3, 3),
)
errors = st.floats(-8, 3).map(lambda power: 10**power)


@settings(max_examples=60)
@given(arrays, st.sampled_from(["float32", "bfloat16", "float16"]))
def test_rounding_to_the_dtype_is_never_wrong(truth, dtype):
    rounded = truth.astype(getattr(ml_dtypes, dtype, dtype)).astype(np.float64)
    assert not tolerance(truth, dtype, terms=1).score(rounded).wrong


@settings(max_examples=60)
@given(arrays, errors, st.integers(-20, 20))
def test_a_score_has_no_absolute_tolerance(truth, error, power):
    def excess(scale):
        return tolerance(truth * scale, "float32", terms=8).score(off_by(error, truth) * scale)

    assert excess(2.0**power).excess == pytest.approx(excess(1).excess)


@settings(max_examples=100)
@given(errors, errors)
def test_swapping_the_releases_mirrors_the_verdict(one, other):
    forward, back = judge(off_by(one), off_by(other)), judge(off_by(other), off_by(one))
    assert MIRROR[forward] == back or {forward, back} == {None, "present"}


@settings(max_examples=40)
@given(errors)
def test_equal_results_are_never_a_change(error):
    assert judge(off_by(error), off_by(error)) in (None, "present")
