"""Pallas kernels and emulated matmuls in a real worker."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.worker.protocol import Overflow, cotangent
from tests.worker.sample import Sample, result, tensor

STYLES = ["tpu", "tpu with a copy", "tpu over a mesh", "gpu"]
MATRIX = np.array([[0.5, 3], [0.25, 1 + 2**-10]])
X = {"x": tensor(MATRIX)}


@pytest.fixture(scope="module")
def runner():
    with Runner(Options(python=Path(sys.executable))) as runner:
        yield runner


@pytest.fixture(scope="module")
def kernels(runner):
    return Sample(runner, "jax", "launchers.py")


@pytest.mark.parametrize("style", STYLES)
def test_a_kernel_is_interpreted_in_both_passes(kernels, style):
    outcome = kernels("double", X | {"style": style}, differentiate=("x",), trace=True)
    assert_array_equal(result(outcome), 2 * MATRIX)
    assert outcome.gradient_status == "ok", outcome.gradient_message
    assert_array_equal(outcome.gradients["x"].data, 2 * cotangent(0, (2, 2)))
    assert (outcome.backend, outcome.execution) == (f"pallas-{style[:3]}", "interpreter")
    assert any(name.endswith("_kernel") for _, name in outcome.executed)


@pytest.mark.parametrize("style", STYLES)
def test_float64_lifts_a_cast_inside_a_kernel(kernels, style):
    arguments = X | {"style": style, "formula": "narrow"}
    assert result(kernels("launch", arguments))[1, 1] == 1
    assert_array_equal(result(kernels("launch", arguments, float64=True)), MATRIX)


@pytest.mark.parametrize("style", STYLES)
def test_an_overflow_inside_a_kernel_is_found(kernels, style):
    outcome = kernels("launch", X | {"style": style, "formula": "overflow"}, hazards=True)
    assert np.isfinite(result(outcome)).all()
    assert outcome.overflows == (Overflow("launchers.py", kernels.line_of("x * 100"), "exp"),)


def test_a_kernel_without_a_gradient_rule_says_so(kernels):
    arguments = X | {"style": "tpu with a copy", "formula": "double"}
    outcome = kernels("launch", arguments, differentiate=("x",))
    assert_array_equal(result(outcome), 2 * MATRIX)
    assert outcome.gradient_message == "its Pallas kernel has no gradient rule"


def test_a_reshaped_reference_can_be_copied(kernels):
    assert_array_equal(result(kernels("flatten", X)), MATRIX.reshape(1, 4))


def test_unwritten_memory_is_nan(kernels):
    assert_array_equal(result(kernels("half_written", X)), [MATRIX[0], [np.nan] * 2])


def test_a_kernel_hears_of_the_chip_that_it_was_written_for(kernels):
    assert_array_equal(result(kernels("asks_about_its_chip", X)), 2 * MATRIX)


@pytest.mark.parametrize("chip", ["tpu", "gpu"])
def test_a_wrapper_that_refuses_a_cpu_hears_of_a_chip_if_that_leads_to_a_kernel(runner, chip):
    wrapper = Sample(runner, "jax", "wrapper.py")
    outcome = wrapper("dispatch", X | {"wanted": chip})
    assert_array_equal(result(outcome), 2 * MATRIX)
    assert outcome.backend == f"pallas-{chip}"
    assert wrapper("dispatch", X | {"wanted": chip, "launches": False}).status == "unavailable"


@pytest.mark.parametrize(("numerics", "bits"), [("gpu", 10), ("tpu", 7)])
def test_emulation_rounds_the_operands_of_default_matmuls(numerics, bits):
    kept, lost = 1 + 2.0**-bits, 1 + 2.0 ** -(bits + 2)
    column = {"x": tensor([[kept], [lost]])}
    with Runner(Options(python=Path(sys.executable), numerics=numerics)) as runner:
        plain, kernels = (Sample(runner, "jax", name) for name in ("plain.py", "launchers.py"))
        outcome = plain("gram", column)
        highest = plain("gram", column | {"precision": "highest"})
        high = plain("gram", column | {"precision": "high"})
        wide = plain("gram", column, float64=True)
        launched = kernels("launch", column | {"style": numerics, "formula": "gram"})
    assert (outcome.execution, outcome.matmul_bits) == ("emulation", bits)
    assert result(outcome).diagonal().tolist() == result(launched)[:, 0].tolist() == [kept**2, 1]
    assert (result(highest)[1, 1], highest.matmul_bits) == (np.float32(lost**2), 23)
    # Three passes leave out only the product of the two small parts.
    expected = (2 * lost - 1, 15) if numerics == "tpu" else (1, 10)
    assert (result(high)[1, 1], high.matmul_bits) == expected
    assert (result(wide)[1, 1], wide.execution) == (lost**2, "hardware")


@pytest.mark.parametrize("semaphore", ["of a copy", "plain"])
def test_a_wait_that_nothing_can_end_is_given_up_and_the_worker_goes_on(kernels, semaphore):
    outcome = kernels("waiting", X | {"semaphore": semaphore})
    assert "never started" in outcome.message
    assert_array_equal(result(kernels("flatten", {"x": tensor(3 * MATRIX)})), [3 * MATRIX.ravel()])
