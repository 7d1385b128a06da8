"""Triton kernels, interpreted in a real worker."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.worker.protocol import Call, Overflow, Target
from tests.support.fixtures import fixture_files
from tests.support.torch_env import release_of, torch_python
from tests.worker.sample import Sample, result, tensor

SAMPLES = Path(__file__).with_name("torch_samples")
X = np.array([0.5, 20, 3, 1])
MATRIX = np.random.default_rng(0).standard_normal((20, 20)).astype(np.float32)


@pytest.fixture(scope="module")
def runner():
    with Runner(Options(python=torch_python())) as runner:
        yield runner


@pytest.fixture(scope="module")
def kernels(runner):
    return Sample(runner, "torch", "kernels.py")


@pytest.fixture(scope="module")
def compiled(runner):
    return Sample(runner, "torch", "compiled.py")


@pytest.fixture(scope="module")
def emulated():
    with Runner(Options(python=torch_python(), numerics="gpu")) as runner:
        yield Sample(runner, "torch", "kernels.py")


def formula(name, values=X, dtype="float32"):
    return {"x": tensor(values, dtype), "name": name}


def bfloat16(values):
    return np.asarray(values).astype(ml_dtypes.bfloat16).astype(np.float32)


@pytest.mark.parametrize("float64", [False, True])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("alias", np.exp(X)),
        ("libdevice", np.tanh(X) + np.log(X) + X**2),
        ("ptx", np.where(X > 15, X, np.log2(1 + 2**X))),
        ("scalars", X + 3.5),
        ("logic", [0, 20, 3, 0]),
        ("integers", [-11, -10, -1, 0]),
        ("scan", [0.5, 20.25, 13.125, 7.5625]),
        ("cumsum", [0.5, 20.5, 23.5, 24.5]),
        ("reverse", [24.5, 24, 4, 1]),
        ("reduce", [21] * 4),
        ("sort", [20, 3, 1, 0.5]),
    ],
)
def test_the_language_means_what_it_does_when_compiled(kernels, name, expected, float64):
    outcome = kernels("apply", formula(name), float64=float64)
    assert_allclose(result(outcome), expected, rtol=1e-14 if float64 else 1e-6)


def test_a_launch_is_reported_with_its_helpers(kernels):
    outcome = kernels("apply", formula("scan"), trace=True)
    assert (outcome.backend, outcome.execution) == ("triton", "interpreter")
    assert [name for _, name in outcome.executed] == ["_formula", "_map_kernel", "_recur", "apply"]
    ran = set(outcome.lines["kernels.py"])
    assert {
        kernels.line_of(text) for text in ("tl.associative_scan", "decay_a * d", "0.5, n")
    } < ran
    assert kernels.line_of("return exp(x)") not in ran


def test_maximum_drops_a_nan_as_a_gpu_does(kernels):
    assert_array_equal(result(kernels("apply", formula("maximum", [np.nan, 2]))), [0, 2])


@pytest.mark.parametrize("values", [[1 + 2**-8, 1 + 3 * 2**-8, np.nan, 3.4e38], MATRIX[0, :4]])
def test_bfloat16_rounds_to_nearest_even(kernels, values):
    assert_array_equal(result(kernels("apply", formula("bfloat16", values))), bfloat16(values))


def test_bfloat16_rounds_after_every_operation_except_in_float64(kernels):
    x = bfloat16(MATRIX[1, :4])
    arguments = formula("square", x, "bfloat16")
    assert_array_equal(result(kernels("apply", arguments)), bfloat16(bfloat16(x * x) + 1))
    assert_array_equal(result(kernels("apply", arguments, float64=True)), np.float64(x) ** 2 + 1)


def test_float8_saturates(kernels):
    assert_array_equal(result(kernels("apply", formula("float8", [1.07, 1e4]))), [1.125, 448])


@pytest.mark.parametrize(
    ("dtype", "float64", "tolerance"),
    [("float32", False, 1e-5), ("bfloat16", False, 1e-5), ("bfloat16", True, 1e-13)],
)
def test_dots_over_block_pointers_with_the_smallest_config(kernels, dtype, float64, tolerance):
    x = bfloat16(MATRIX).astype(np.float64)
    outcome = kernels("gram", {"x": tensor(x, dtype)}, float64=float64)
    assert_allclose(result(outcome), x @ x.T, rtol=0, atol=tolerance)
    assert (outcome.outputs["1"].data.item(), outcome.matmul_bits) == (16, 23)


@pytest.mark.parametrize(("file", "tile"), [("kernels.py", 16), ("compiled.py", 0)])
def test_a_search_for_one_files_lines_launches_no_other_kernel(kernels, file, tile):
    outcome = kernels("gram", {"x": tensor(MATRIX)}, sought=(file,))
    assert outcome.outputs["1"].data.item() == tile


@pytest.mark.parametrize("float64", [False, True])
def test_tensor_descriptors(kernels, float64):
    outcome = kernels("shift_rows", {"x": tensor(MATRIX[:3, :4])}, float64=float64)
    assert_array_equal(result(outcome), [*MATRIX[1:3, :4], [0] * 4])


def test_an_access_out_of_bounds_is_contained_and_noted(kernels):
    outcome = kernels("stray", {"x": tensor([1, 2])})
    assert [item.data.tolist() for item in outcome.outputs.values()] == [[2, 3], [3]]
    assert outcome.notes == tuple(
        f"_stray_kernel {verb} out of bounds" for verb in ("reads", "writes")
    )
    assert outcome.out_of_bounds == "_stray_kernel reads out of bounds"


@pytest.mark.parametrize(
    ("name", "status"),
    [("other", "refused"), ("odd range", "crashed"), ("unknown ptx", "unavailable")],
)
def test_whose_fault_a_failure_is(kernels, name, status):
    assert kernels("apply", formula(name)).status == status


@pytest.mark.parametrize(
    ("name", "sound", "unsound", "reason"),
    [
        ("loop", None, {}, "Loop-carried variable total"),
        ("branch", None, {}, "float16|fp16"),
        ("global", None, {}, "global variable PLAIN"),
        ("cast an argument", {"n": 2}, {"n": 1}, "no attribute 'to'"),
        ("dot", {"width": 16}, {"width": 8}, "K >= 16"),
        ("wide only", {"width": 32}, {"width": 64}, "global variable PLAIN"),
    ],
)
def test_a_kernel_that_does_not_compile_fails(compiled, name, sound, unsound, reason):
    if sound:
        assert compiled("apply", formula(name) | sound).status == "ok"
    for values in (X, -X):
        outcome = compiled("apply", formula(name, values) | unsound)
        assert outcome.status == "crashed"
        assert re.search(f"_kernel does not compile: .*({reason})", outcome.message)


def test_an_older_spelling_of_a_constant_and_a_late_alias_compile(runner):
    files = {file.name: file.read_bytes() for file in SAMPLES.glob("*.py")}
    (site,) = runner.prepare([release_of(files | {"fresh.py": b""})], frozenset())
    call = Call(Target("compiled", "late_alias", "torch"), {"x": tensor(X)})
    assert_allclose(result(*runner.run(site, "", [call])), np.exp(2 * X), rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (formula("negate") | {"n": 3 << 30}, [-(3 << 29)] * 4),
        (formula("towards zero", [1.007, -1.007, 3.4e38, 2]), [1, -1, 255 * 2.0**120, 2]),
        (formula("int8", [127.9, 130, -200, np.nan]), [127, -126, 56, 0]),
    ],
)
def test_large_arguments_and_casts_are_as_on_a_device(compiled, arguments, expected):
    assert_array_equal(result(compiled("apply", arguments)), expected)


@pytest.mark.parametrize("float64", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_programs_in_step_give_the_bits_of_programs_one_by_one(compiled, dtype, float64):
    x = tensor(bfloat16(np.random.default_rng(1).standard_normal((150, 48))), dtype)
    arguments = {"x": x, "starts": tensor([0, 5, 5, 45, 61, 100, 150], "int32")}
    quick = compiled("ragged", arguments | {"alone": False}, float64=float64)
    # A search for hazards also takes every operation through Triton's own rules.
    plain = compiled("ragged", arguments | {"alone": True}, float64=float64, hazards=True)
    assert np.isfinite(result(plain)).all() and (result(plain) != 1).mean() > 0.99
    assert result(quick).tobytes() == result(plain).tobytes()
    assert quick.outputs["1"].data.tolist() == plain.outputs["1"].data.tolist() == [156] * 3


def test_a_descriptor_pads_with_nan_when_asked(compiled):
    assert_array_equal(result(compiled("padded", {"x": tensor([X])})), [*X, *[np.nan] * 4])


def test_a_scaled_dot_unpacks_float4(compiled):
    arguments = {
        "a": tensor(np.full((32, 16), 0xF1), "uint8"),  # 0.5, then -6.
        "scale": tensor(127 + np.arange(32), "uint8"),
        "b": tensor(np.eye(32), "bfloat16"),
    }
    expected = np.outer(2.0 ** np.arange(32), [0.5, -6] * 16)
    assert_array_equal(result(compiled("scaled_dot", arguments)), expected)


def test_an_overflow_is_a_hazard_but_masks_and_padding_are_not(kernels):
    line = kernels.line_of("x * 100")
    assert kernels("apply", formula("overflow"), hazards=True).overflows == (
        Overflow("kernels.py", line, "exp"),
    )
    padded, live = (formula("small overflows", values) for values in ([1, 2, 3], [1, 2, 0]))
    assert kernels("apply", padded, hazards=True).overflows == ()
    assert len(kernels("apply", live, hazards=True).overflows) == 1


def test_poles_and_an_infinite_denominator_are_not_hazards(kernels):
    outcome = kernels("apply", formula("harmless"), hazards=True)
    assert (outcome.status, outcome.overflows) == ("ok", ())


@pytest.mark.parametrize(
    ("precision", "bits", "expected"), [("tf32", 10, 1), ("ieee", 23, 1 + 2**-11)]
)
def test_emulated_dots_lose_bits_unless_asked_not_to(emulated, precision, bits, expected):
    outcome = emulated("gram", {"x": tensor([[1 + 2**-12]]), "precision": precision})
    assert (result(outcome).item(), outcome.matmul_bits) == (expected, bits)
    assert outcome.execution == "emulation"


def test_an_emulated_cumsum_is_ordered_as_a_tree(kernels, emulated):
    arguments = formula("cumsum", [2**24, 0, 1, 1])
    assert result(kernels("apply", arguments))[-1] == 2**24
    assert result(emulated("apply", arguments))[-1] == 2**24 + 2


@pytest.mark.parametrize(
    ("version", "norm", "unit", "has_gradient"),
    [("1.1.1", 0.1715, 0.5, True), ("1.2.0", 1.2247, 0, True), ("1.3.0", 1.2247, 0.5, False)],
)
def test_the_fixture_has_the_bugs_that_it_lists(runner, version, norm, unit, has_gradient):
    (site,) = runner.prepare([release_of(fixture_files("tinytriton", version))], frozenset())
    row = {"x": tensor([[9, 10, 11]]), "weight": tensor([1] * 3), "bias": tensor([0] * 3)}
    calls = [
        Call(Target("tinytriton", "layer_norm", "torch"), row, differentiate=("weight",)),
        Call(Target("tinytriton", "l2_normalize", "torch"), {"x": tensor([[200] * 4], "float16")}),
    ]
    normalised, scaled = runner.run(site, version, calls)
    assert_allclose(result(normalised), [[-norm, 0, norm]], atol=1e-4)
    assert_array_equal(result(scaled), [[unit] * 4])
    assert np.isfinite(normalised.gradients["weight"].data).all() == has_gradient
