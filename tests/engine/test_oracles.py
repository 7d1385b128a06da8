"""Who is right, in small modules of kinds that the fixtures lack."""

import textwrap

import pytest

import kerneldiff
from tests.engine.modules import findings
from tests.engine.softplus import probe_file


def test_another_formula_with_no_oracle_is_changed(diff):
    report = diff("def blend(x, y):\n    return 0.5 * jnp.tanh(x) + y", "0.5", "0.6")
    assert findings(report) == {("blend", "forward", "changed"), ("blend", "backward", "changed")}
    assert kerneldiff.exit_code(report) == 1


def test_another_order_of_the_same_sum_is_silent(diff):
    source = "def energy(x, y):\n    return jnp.sum(x * x + y * y, axis=-1)"
    report = diff(source, "jnp.sum(x * x + y * y, axis=-1)", "(x * x).sum(-1) + (y * y).sum(-1)")
    assert report.checked
    assert kerneldiff.exit_code(report) == 0


def test_finite_differences_decide_between_two_gradients(diff):
    source = """
        @jax.custom_vjp
        def ripple(x):
            return jnp.sin(x)
        ripple.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(x),))
    """
    report = diff(source, "g * jnp.cos(x)", "g * jnp.abs(jnp.cos(x))")
    assert findings(report) == {("ripple", "backward", "introduced")}


def test_the_bundled_reference_decides_between_two_formulas(diff):
    source = """
        def blend_reference(x, y):
            return np.tanh(x) / 2 + y
        def blend(x, y):
            return 0.6 * np.tanh(x) + y
    """
    report = diff(source, "0.6", "0.5")
    assert ("blend", "forward", "fixed") in findings(report)
    assert {checked.entry for checked in report.checked} >= {"kernels.blend_reference"}


@pytest.mark.parametrize(("part", "code"), [("_shifted", 0), ("shifted", 1)])
def test_only_a_private_part_may_change_its_convention(diff, part, code):
    source = f"""
        def {part}(x):
            return x - np.max(x, axis=-1, keepdims=True)
        def softmax(x):
            weights = np.exp({part}(x.astype(np.float32)))
            return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)
    """
    edits = ("return x - np.max(", "return 1.0 + x - np.max(")
    report = diff(source, *edits)
    assert "kernels.softmax" in {checked.entry for checked in report.checked}
    assert kerneldiff.exit_code(report) == code


def test_a_refusal_that_is_lifted_or_added_is_gained_or_lost(diff):
    source = """
        def squash(x, signed: bool = False, wide: bool = False):
            if signed:
                raise NotImplementedError
            return np.tanh(x)
    """
    assert findings(diff(source, "if signed", "if wide")) >= {
        ("squash", "forward", "gained"),
        ("squash", "forward", "lost"),
    }


def test_a_new_kernel_may_lose_a_few_epsilons_of_half_precision(diff):
    source = """
        def softmax(x):
            y = np.exp(x.astype(np.float32) - x.max(-1, keepdims=True))
            y /= y.sum(-1, keepdims=True)
            return (y * (1.008 if x.dtype == np.float16 else 1)).astype(x.dtype)
    """
    report = diff("", "as np\n", "as np\n" + textwrap.dedent(source))
    assert [checked.operation for checked in report.checked] == ["softmax"]
    assert report.divergences == ()


def test_the_same_program_with_its_outputs_exchanged_is_changed(diff):
    source = 'def blend(x):\n    return {"sine": jnp.sin(x), "cosine": jnp.cos(x)}'
    report = diff(source, '"cosine"', '"later"', '"sine"', '"cosine"', '"later"', '"sine"')
    assert ("blend", "forward", "changed") in findings(report)


def test_code_that_computes_something_else_has_fixed_nothing(diff):
    report = diff("def softmax(x):\n    return jax.nn.softmax(x, axis=-1)", "-1", "0")
    assert {verdict for _, _, verdict in findings(report)} == {"introduced"}


def test_a_result_that_comes_to_depend_on_its_block_size_is_wrong(diff):
    source = """
        def running_total(x, block_size: int = 64):
            total = np.zeros(x.shape[:-1], np.float32)
            for start in range(0, x.shape[-1], block_size):
                total += np.tanh(x[..., start : start + block_size].astype(np.float32)).sum(-1)
            return total
        def other(x, block_q: int = 64, block_k: int = 64):
            return running_total(x, block_q) + running_total(x * x, block_k)
    """
    report = diff(source, "start + block_size]", "start + 64]", only="kernels.other")
    found = report.divergences[0]
    assert (found.verdict, found.oracle) == ("introduced", "invariant")


def test_packed_sequences_must_not_leak_into_each_other(diff):
    source = """
        def running_blend(x, cu_seqlens):
            \"\"\"x: [B, T, D]\"\"\"
            steps = np.arange(x.shape[1])
            owner = np.searchsorted(cu_seqlens, steps, side="right")
            seen = (steps[:, None] >= steps) & (owner[:, None] == owner)
            return np.tanh(np.einsum("ts,bsd->btd", seen.astype(x.dtype), x) / 8)
    """
    report = diff(source, " & (owner[:, None] == owner)", "")
    (found,) = (d for d in report.divergences if (d.dtype, d.pass_) == ("float32", "forward"))
    assert (found.verdict, found.oracle) == ("introduced", "invariant")


def test_a_new_recurrence_may_overflow_where_its_answer_does(diff):
    source = """
        def old(x):
            return np.tanh(x)
    """
    added = """def grow(x):
    state = np.abs(x) / 8
    for _ in range(6):
        state = state * state
    return state @ np.eye(x.shape[-1], dtype=x.dtype)
def old"""
    report = diff(source, "def old", added)
    assert not findings(report)
    assert "the answer is beyond its format's range" in report.checked[0].abstained


def test_a_references_other_outputs_may_mean_other_things(diff):
    source = """
        def blend_ref(x):
            return np.tanh(x), np.cos(x)
    """
    added = "def blend(x):\n    return np.tanh(x), np.sin(x)\ndef blend_ref"
    report = diff(source, "def blend_ref", added)
    assert report.checked
    assert not report.divergences


@pytest.mark.parametrize(
    ("edit", "need"),
    [("y.conj()", "complex input"), ("np.clip(y, -2, 2)", "values past their limit")],
)
def test_an_edit_that_no_case_made_act_is_not_called_no_change(diff, edit, need):
    source = "def squash(x):\n    y = np.tanh(x)\n    return y"
    text = kerneldiff.render(diff(source, "return y", f"return {edit}"), "markdown")
    assert f"may show only with {need}" in text
    assert "No change" not in text


LAYER_NORM = """
    def layer_norm(x):
        mean = np.mean(x, -1, keepdims=True)
        variance = np.mean(x * x, -1, keepdims=True) - mean * mean
        return (x - mean) / np.sqrt(variance + 1e-5)
"""


TWO_PASSES = ("x * x, -1, keepdims=True) - mean * mean", "(x - mean) ** 2, -1, keepdims=True)")


def test_a_probe_takes_nothing_away_from_the_other_checks(diff, tmp_path):
    probe = "import numpy\ndef cases(): return {'one': {}}\ndef run(): return numpy.ones(3)"
    in_jax = LAYER_NORM.replace("np.", "jnp.")  # NumPy code is left to the probes.
    report = diff(in_jax, *TWO_PASSES, probes=probe_file(tmp_path, probe))
    assert ("layer_norm", "forward", "fixed") in findings(report)


def test_a_cast_to_float32_is_no_suspect_in_float32(diff):
    report = diff(LAYER_NORM, *TWO_PASSES, "    mean =", "    x = x.astype(np.float32)\n    mean =")
    fixed = next(d for d in report.divergences if (d.dtype, d.verdict) == ("float32", "fixed"))
    assert "float32" not in fixed.causes[0].summary


def test_a_hidden_nan_is_not_laid_to_a_clip(diff):
    source = """
        def scrubbed(x):
            return np.where(np.isnan(x), 0, x)
        def plain(x):
            return x
        def ripple(x):
            y = np.sin(x)
            return plain(y)
    """
    report = diff(source, "sin(x)", "sin(np.clip(x, -1e9, 1e9))", "plain(y)", "scrubbed(y)")
    (masked,) = (d for d in report.divergences if d.verdict == "masked")
    assert "limited" not in masked.causes[0].summary


def test_an_edit_that_reads_the_witnesss_option_is_the_first_suspect(diff):
    source = """
        def shape_up(x):
            return np.clip(x, -1e9, 1e9)
        def blend(x, muted=False, loud=False):
            x = shape_up(shape_up(x) * 1.0)
            if muted:
                x = x / 2
            return np.tanh(x)
    """
    edits = ["if muted", "if muted or loud", "-1e9, 1e9", "-2e9, 2e9", "* 1.0", "/ 1.0"]
    edits += ["return np.tanh(x)", "y = np.tanh(+x)\n    return y", "x / 2", "x * 0.5"]
    causes = {d.causes[0].function for d in diff(source, *edits).divergences if "loud" in d.case}
    assert causes == {"blend"}
