"""XLA code in a real worker."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kerneldiff.options import Options
from kerneldiff.running.local import LocalExecutor
from kerneldiff.running.runner import Runner
from kerneldiff.worker.protocol import (
    Build,
    DType,
    Invocation,
    Namespace,
    Overflow,
    RandomKey,
    Reference,
    Sharding,
    Tensor,
    cotangent,
)
from kerneldiff.worker.values import seeded_weight
from tests.worker.sample import Sample, result, tensor, values

X = {"x": tensor([0.5, 3])}
FINE = 1 + 2**-10  # Rounds to 1 in bfloat16.
PLACES = ["jit", "vmap", "scan", "while", "cond", "checkpoint", "custom_vjp"]
OVER_FOUR = Sharding("shards", 4, {"x": 0})


@pytest.fixture(scope="module")
def runner():
    with Runner(Options(python=Path(sys.executable))) as runner:
        yield runner


@pytest.fixture(scope="module")
def plain(runner):
    return Sample(runner, "jax", "plain.py")


def test_a_release_is_told_not_to_autotune(runner):
    assert result(Sample(runner, "jax", "tuned.py")("doubled", X)).tolist() == [1, 6]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_outputs_are_named_and_every_one_gets_a_cotangent(plain, dtype):
    outcome = plain("scale_and_sum", {"x": tensor([0.5, 3], dtype)}, differentiate=("x",))
    assert values(outcome.outputs) == {"scaled": [1, 6], "rest.1": 3.5}
    assert_array_equal(outcome.gradients["x"].data, 2 * cotangent(0, (2,)) + cotangent(1, ()))
    assert outcome.gradients["x"].dtype == dtype
    assert (outcome.backend, outcome.execution, outcome.device) == ("xla", "hardware", "cpu")


def test_only_the_seeded_outputs_get_a_cotangent(plain):
    outcome = plain("scale_and_sum", X, differentiate=("x",), seeded_outputs=("rest.1",))
    assert_array_equal(outcome.gradients["x"].data, [cotangent(1, ())] * 2)


def test_a_program_is_known_by_what_it_computes(plain):
    first, respelled, other = (
        plain(name, X, lower_only=True)
        for name in ("scale_and_sum", "scale_and_sum_respelled", "triple")
    )
    assert first.program == respelled.program != other.program
    assert not first.outputs


def test_lines_are_told_without_lowering(plain):
    traced, lowered = (
        plain("triple", X, trace=True, **{m: True}) for m in ("lines_only", "lower_only")
    )
    assert traced.lines and traced.lines == lowered.lines
    assert lowered.program and not (traced.program or traced.outputs)


@pytest.mark.parametrize(("length", "first_recorded"), [(3, True), (4, False)])
def test_functions_are_reported_although_jax_reuses_their_trace(plain, length, first_recorded):
    x = {"x": tensor([1] * length)}
    plain("triple", x, trace=first_recorded)
    used, unused = (plain("triple_or_not", x | {"use": use}, trace=True) for use in (True, False))
    assert [name for _, name in used.executed] == ["factor", "triple", "triple_or_not"]
    assert unused.executed == (("plain.py", "triple_or_not"),)


def test_what_an_earlier_call_ran_is_not_credited_to_a_later_one(plain):
    def ran(name, **more):
        outcome = plain(name, {"x": tensor([1] * 5)} | more, trace=True)
        return {name for _, name in outcome.executed}

    assert "is_wanted" in ran("triple_if_wanted")
    assert ran("triple_or_not", use=True) == {"factor", "triple", "triple_or_not"}
    for label, by_factor in enumerate([True, False, True, False]):
        assert ("factor" in ran("scaled_either_way", by_factor=by_factor, label=label)) == by_factor


@pytest.mark.parametrize(
    ("name", "settings", "status", "message"),
    [
        ("refuses", {}, "refused", "ValueError: x is too short"),
        ("asserts", {}, "refused", "AssertionError: assert x.dtype in [jnp.float16]"),
        ("fills_the_disk", {}, "unavailable", "No space left"),
        ("crashes", {}, "crashed", "TypeError: dot_general"),
        ("needs_a_gpu", {}, "unavailable", "requires a GPU"),
        ("needs_a_package", {}, "unavailable", "absent_package"),
        ("calls_numpy", {}, "ok", ""),
        ("calls_numpy", {"float64": True}, "unavailable", "cannot see into"),
    ],
)
def test_whose_fault_a_failure_is(plain, name, settings, status, message):
    outcome = plain(name, X, **settings)
    assert outcome.status == status
    assert message in outcome.message


def test_a_failing_backward_pass_keeps_the_outputs(plain):
    outcome = plain("forward_only", X, differentiate=("x",))
    assert (values(outcome.outputs), outcome.gradient_status) == ({"0": [1.5, 4]}, "refused")


@pytest.mark.parametrize("length", [1, 2])
def test_code_that_reads_values_runs_eagerly_and_still_widens(plain, length):
    arguments = {"x": tensor([FINE] * 3), "lengths": tensor([length], "int32")}
    outcome = plain("reads_values", arguments, trace=True)
    assert_array_equal(result(outcome), [3] * length)
    assert "eagerly" in outcome.notes[0]
    assert outcome.executed == (("plain.py", "reads_values"),)
    assert_array_equal(result(plain("reads_values", arguments, float64=True)), [3 * FINE] * length)


def test_eager_loops_that_differ_only_in_a_constant_do_not_share_a_program(plain):
    for factor in (2, 3, 2):
        arguments = {"x": tensor([1, 1, 1]), "factors": tensor([factor])}
        assert result(plain("loops_with_a_value", arguments)) == factor**2 + factor + 1


@pytest.mark.parametrize("place", PLACES)
def test_a_narrowing_cast_holds_natively_and_is_lifted_in_float64(plain, place):
    arguments = {"x": tensor([FINE]), "place": place}
    assert result(plain("narrows", arguments)) == 1
    wide = result(plain("narrows", arguments, float64=True))
    assert (wide.item(), wide.dtype) == (FINE, np.float64)


def test_float64_keeps_a_quantisation(plain):
    assert result(plain("quantises", {"x": tensor([1.07])}, float64=True)) == 1.125


def test_float64_reaches_the_backward_pass_and_takes_finer_inputs(plain):
    x = np.array([0.1])
    outcome = plain("square", {"x": Tensor(x, "float32")}, differentiate=("x",), float64=True)
    assert_array_equal(outcome.gradients["x"].data, 2 * x * cotangent(0, (1,)))


@pytest.mark.parametrize("place", PLACES)
def test_a_hidden_overflow_is_found_by_its_line(plain, place):
    hidden = plain("hides_an_overflow", X | {"place": place}, hazards=True)
    assert np.isfinite(result(hidden)).all()
    assert hidden.overflows == (Overflow("plain.py", plain.line_of("x * 100"), "exp"),)
    benign = plain("hides_an_overflow", {"x": tensor([0.5, 0.25]), "place": place}, hazards=True)
    assert (benign.overflows, benign.notes) == ((), ())


def test_an_overflow_in_a_shared_wrapper_is_its_callers(plain):
    (overflow,) = plain("overflows_in_a_wrapper", X, hazards=True).overflows
    assert overflow.line == plain.line_of("x * 200")


def test_overflows_of_the_backward_pass_are_hazards_and_a_pole_is_not(plain):
    assert plain("overflows_going_back", X, hazards=True).overflows == ()
    outcome = plain("overflows_going_back", X, hazards=True, differentiate=("x",))
    assert np.isfinite(outcome.gradients["x"].data).all()
    lines = {plain.line_of(text) for text in ("abs(g) * 1000", "inverse = ")}
    assert {overflow.line for overflow in outcome.overflows} == lines


THREE_PARTS = 1 + 2**-9 + 2**-20


@pytest.mark.parametrize(
    ("algorithm", "left", "expected", "bits"),
    [
        ("BF16_BF16_F32", [THREE_PARTS, 1e5], [2, 199680], 7),
        ("BF16_BF16_F32_X3", [THREE_PARTS, np.inf], [2 + 2**-8, np.inf], 15),
        ("BF16_BF16_F32_X6", [THREE_PARTS, 1e5], [2 * THREE_PARTS, 2e5], 23),
        ("F16_F16_F32", [THREE_PARTS, 1e5, 4e4, 2**-24], [2 + 2**-8, np.inf, 8e4, 2**-23], 10),
        ("F16_F16_F16", [THREE_PARTS, 4e4], [2 + 2**-8, np.inf], 10),
        ("float8_e4m3fn", [1.1, 500], [2.25, np.nan], 3),
    ],
)
def test_a_dot_algorithm_rounds_and_overflows_as_its_formats_do(
    plain, algorithm, left, expected, bits
):
    arguments = {"x": tensor(np.c_[left]), "y": tensor([2]), "algorithm": algorithm}
    outcome = plain("product", arguments)
    np.testing.assert_array_equal(result(outcome), expected)
    assert outcome.matmul_bits == bits


def test_an_infinite_denominator_and_a_librarys_insides_are_not_hazards(plain):
    outcome = plain("saturates", X, hazards=True)
    assert (outcome.status, outcome.overflows, outcome.notes) == ("ok", (), ())


@pytest.mark.parametrize("fill", [-np.inf, float(np.finfo(np.float32).min)])
def test_masks_and_poles_are_not_hazards(plain, fill):
    outcome = plain("masked_softmax", X | {"fill": fill}, hazards=True)
    assert_array_equal(result(outcome), [1, 0])
    assert (outcome.overflows, outcome.notes) == ((), ())


def test_sharded_code_has_the_gradient_of_the_whole(plain):
    arguments = {"x": tensor([1, 2, 3, FINE]), "axis_name": "shards"}
    outcome = plain("sum_of_squares", arguments, sharding=OVER_FOUR, differentiate=("x",))
    assert result(outcome) == 15
    assert_array_equal(outcome.gradients["x"].data, 2 * arguments["x"].data * cotangent(0, ()))
    wide = plain("sum_of_squares", arguments, sharding=OVER_FOUR, float64=True)
    assert result(wide) == 14 + FINE**2


def test_an_overflow_on_any_shard_is_found(plain):
    arguments = {"x": tensor([0, 0, 0, 3]), "axis_name": "shards"}
    outcome = plain("sharded_overflow", arguments, sharding=OVER_FOUR, hazards=True)
    assert [overflow.line for overflow in outcome.overflows] == [plain.line_of("x * 100")]


@pytest.mark.parametrize(("devices", "status"), [(1, "ok"), (64, "unavailable")])
def test_a_mesh_takes_from_one_device_to_all_that_there_are(plain, devices, status):
    sharding = Sharding("shards", devices, {"x": 0})
    assert plain("gathers", X | {"axis_name": "shards"}, sharding=sharding).status == status


@pytest.mark.parametrize(
    "make", [Namespace, lambda given: Build(Reference("plain", "Config"), given)]
)
def test_a_factory_is_given_its_config(plain, make):
    config = make({"gain": 4.0, "dtype": DType("bfloat16")})
    outcome = plain("make_scaler", X, construct={"config": config})
    assert (result(outcome).tolist(), outcome.outputs["0"].dtype) == ([2, 12], "bfloat16")


@pytest.mark.parametrize("settings", [{}, {"float64": True}, {"dtype": "bfloat16"}])
@pytest.mark.parametrize("extra", [False, True])
def test_a_layer_has_weights_seeded_by_name(plain, extra, settings):
    x = tensor(np.eye(4), settings.get("dtype", "float32"))
    construct = {"width": 4, "key": RandomKey(), "extra": extra}
    outcome = plain("Layer", {"x": x}, construct=construct, differentiate=("x",), **settings)
    assert_array_equal(result(outcome), seeded_weight("weight", (4, 4)))
    assert_array_equal(outcome.gradients["self.weight"].data, cotangent(0, (4, 4)))


def test_a_jax_that_lacks_the_device_says_so(monkeypatch):
    monkeypatch.setattr(LocalExecutor, "check", lambda self: None)  # As if it had a device file.
    with Runner(Options(python=Path(sys.executable), device="gpu")) as runner:
        outcome = Sample(runner, "jax", "plain.py")("triple", X)
    assert (outcome.status, outcome.message) == ("unavailable", "JAX finds no GPU here, only: cpu")


def test_a_method_gives_its_state_too_and_that_gets_no_cotangent(plain):
    before = (Invocation({"x": tensor([1, 1])}, "add"),)
    settings = {"construct": {"start": 0.5}, "method": "add", "before": before}
    outcome = plain("Total", X, differentiate=("x",), cotangent_layout="broadcast", **settings)
    assert values(outcome.outputs) == {"0": [[0.5, 3], [1, 6]], "state.total": [2, 4.5]}
    assert_array_equal(outcome.gradients["x"].data, 3 * cotangent(0, (2, 2))[0])
