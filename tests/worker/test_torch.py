"""Plain PyTorch code in a real worker."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.worker.protocol import Invocation, Overflow, Tensor, cotangent, laid_out
from kerneldiff.worker.values import seeded_weight
from tests.support.torch_env import torch_python
from tests.worker.sample import Sample, result, tensor, values

X = {"x": tensor([0.5, 3])}


@pytest.fixture(scope="module")
def plain():
    with Runner(Options(python=torch_python())) as runner:
        yield Sample(runner, "torch", "plain.py")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_outputs_are_named_and_every_one_gets_a_cotangent(plain, dtype):
    outcome = plain("scale_and_sum", {"x": tensor([0.5, 3], dtype)}, differentiate=("x",))
    assert values(outcome.outputs) == {"scaled": [1, 6], "rest.1": 3.5}
    assert_array_equal(outcome.gradients["x"].data, 2 * cotangent(0, (2,)) + cotangent(1, ()))
    assert (outcome.gradients["x"].dtype, outcome.backend) == (dtype, "torch")


def test_only_the_seeded_outputs_get_a_cotangent(plain):
    outcome = plain("scale_and_sum", X, differentiate=("x",), seeded_outputs=("rest.1",))
    assert_array_equal(outcome.gradients["x"].data, [cotangent(1, ())] * 2)


def test_a_call_that_returns_nothing_gives_what_it_wrote(plain):
    assert values(plain("write_into", X | {"out": tensor([0, 0])}).outputs) == {"out": [1.5, 4]}


def test_a_differentiated_argument_may_be_written_into(plain):
    outcome = plain("double_in_place", X, differentiate=("x",))
    assert_array_equal(outcome.gradients["x"].data, 2 * cotangent(0, (2,)))


def test_unwritten_memory_is_nan(plain):
    assert_array_equal(plain("half_written", X).outputs["0"].data, [0.5, np.nan])


def test_code_that_insists_on_a_gpu_runs(plain):
    outcome = plain("insists_on_a_gpu", X, trace=True)
    assert values(outcome.outputs) == {"0": [2.5, 5]}
    assert (outcome.device, outcome.executed) == ("cpu", (("plain.py", "insists_on_a_gpu"),))


def test_a_path_for_cpus_runs_when_the_other_cannot(plain):
    outcome = plain("has_a_path_for_cpus", X)
    assert (values(outcome.outputs), outcome.notes) == ({"0": [1.5, 4]}, ("ran its path for CPUs",))


@pytest.mark.parametrize(
    ("name", "settings", "status"),
    [
        ("refuses", {}, "refused"),
        ("crashes", {}, "crashed"),
        ("needs_a_gpu", {}, "unavailable"),
        ("reads_bits", {}, "ok"),
        ("reads_bits", {"float64": True}, "unavailable"),
    ],
)
def test_whose_fault_a_failure_is(plain, name, settings, status):
    assert plain(name, X, **settings).status == status


def test_a_failing_backward_pass_keeps_the_outputs(plain):
    outcome = plain("ForwardOnly", X, differentiate=("x",))
    assert (values(outcome.outputs), outcome.gradient_status) == ({"0": [1.5, 4]}, "refused")


@pytest.mark.parametrize("name", ["Square", "Square.apply"])
def test_a_function_is_applied_by_position_with_defaults_in_the_gaps(plain, name):
    outcome = plain(name, X | {"factor": 2.0}, differentiate=("x",))
    assert values(outcome.outputs) == {"0": [1.5, 19]}
    assert_array_equal(outcome.gradients["x"].data, [2, 12] * cotangent(0, (2,)))


def test_float64_lifts_casts_but_keeps_dtype_checks_and_copies(plain):
    arguments = {"x": tensor([1 + 2**-7], "bfloat16")}
    plain("narrow", arguments)  # Leaves a float32 constant in the release's cache.
    outcome = plain("narrow", arguments, float64=True)
    assert values(outcome.outputs) == {"0": [4 * (1 + 2**-7) + 0.1]}


def test_what_a_release_remembers_from_float64_does_not_reach_a_native_run(plain):
    assert plain("remembers", X, float64=True).outputs["0"].dtype == "float64"
    assert plain("remembers", X).outputs["0"].dtype == "float32"


def test_float64_reaches_the_backward_pass_and_takes_finer_inputs(plain):
    x = np.array([0.1])
    outcome = plain("Square", {"x": Tensor(x, "float32")}, differentiate=("x",), float64=True)
    assert_array_equal(outcome.gradients["x"].data, 2 * x * cotangent(0, (1,)))


def test_overflows_of_the_backward_pass_are_hazards_and_a_pole_is_not(plain):
    assert plain("overflows_going_back", X, hazards=True).overflows == ()
    outcome = plain("overflows_going_back", X, hazards=True, differentiate=("x",))
    assert np.isfinite(outcome.gradients["x"].data).all()
    lines = {plain.line_of(text) for text in ("abs() * 1000", "inverse = ")}
    assert {overflow.line for overflow in outcome.overflows} == lines


def test_an_overflow_is_a_hazard_and_a_mask_is_not(plain):
    outcome = plain("hides_an_overflow", X, hazards=True)
    assert outcome.overflows == (Overflow("plain.py", plain.line_of("x * 100"), "exp"),)


@pytest.mark.parametrize("settings", [{}, {"float64": True}, {"dtype": "bfloat16"}])
@pytest.mark.parametrize("extra", [False, True])
def test_a_layer_has_weights_seeded_by_name_and_no_dropout(plain, extra, settings):
    x = tensor(np.eye(4), settings.get("dtype", "float32"))
    construct = {"width": 4, "extra": extra}
    outcome = plain("Layer", {"x": x}, construct=construct, differentiate=("x",), **settings)
    assert_array_equal(outcome.outputs["0"].data, seeded_weight("linear.weight", (4, 4)).T)
    assert_array_equal(outcome.gradients["self.linear.weight"].data, cotangent(0, (4, 4)).T)


@pytest.mark.parametrize("float64", [False, True])
@pytest.mark.parametrize(
    ("layout", "strides"), [("transposed", [1, 2]), ("sliced", [6, 1]), ("broadcast", [0, 1])]
)
def test_arguments_and_cotangents_lie_in_memory_as_asked(plain, layout, strides, float64):
    x = laid_out(tensor([[1, 2, 3], [4, 5, 6]]), layout)
    settings = {"differentiate": ("x",), "cotangent_layout": layout, "float64": float64}
    outcome = plain("ShowsStrides", {"x": x}, **settings)
    assert values(outcome.outputs) == {"0": x.data.tolist(), "1": strides}
    seed = laid_out(Tensor(cotangent(0, (2, 3)), "float32"), layout).data
    assert_array_equal(outcome.gradients["x"].data, seed + 10 * strides[0] + 100 * strides[1])


def test_the_arguments_that_were_written_into_are_named(plain):
    assert plain("double_in_place", X, differentiate=("x",)).overwritten == ("x",)
    assert plain("scale_and_sum", X).overwritten == ()


def test_the_state_that_calls_change_follows_the_outputs(plain):
    settings = {"construct": {}, "before": (Invocation({"x": tensor([1, 1])}),)}
    trained = plain("Tracker", X, training=True, differentiate=("x",), **settings)
    assert list(trained.outputs) == ["0", "state.total"]
    assert_array_equal(trained.outputs["state.total"].data, [1.5, 4])
    assert list(plain("Tracker", X, **settings).outputs) == ["0"]


def test_random_draws_are_the_same_in_float64(plain):
    settings = {"construct": {}, "method": "noisy", "training": True}
    x = {"x": tensor(np.zeros(64))}
    native, wide = (result(plain("Tracker", x, float64=on, **settings)) for on in (False, True))
    assert 16 < np.count_nonzero(native) < 48
    assert_array_equal(native, wide)


def test_own_weights_do_not_depend_on_other_layers_or_on_precision(plain):
    own = result(plain("Tracker", X, construct={}, own_weights=True))
    assert not np.allclose(own, result(plain("Tracker", X, construct={})))
    for settings in ({"construct": {"extra": True}}, {"construct": {}, "float64": True}):
        assert np.allclose(own, result(plain("Tracker", X, own_weights=True, **settings)))
