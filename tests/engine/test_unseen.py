"""Small modules of kinds that the fixtures lack: each must get its verdict, or none."""

import textwrap

import pytest

import kerneldiff
from tests.engine.softplus import probe_file
from tests.support.fixtures import write_files

HEADER = "import jax\nimport jax.numpy as jnp\n"


@pytest.fixture
def diff(upstream, tmp_path):
    def run(source, *edits, **settings):
        old = new = HEADER + textwrap.dedent(source)
        for before, after in zip(edits[::2], edits[1::2], strict=True):
            assert before in new
            new = new.replace(before, after)
        for name, text in (("old", old), ("new", new)):
            write_files(tmp_path / name, {"kernels.py": text})
        return kerneldiff.diff(tmp_path / "old", tmp_path / "new", **upstream.settings | settings)

    return run


def findings(report, dtype="float32"):
    found = (d for d in report.divergences if d.dtype == dtype and d.verdict != "present")
    return {(d.entry.removeprefix("kernels."), d.pass_, d.verdict) for d in found}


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
            return jnp.tanh(x) / 2 + y
        def blend(x, y):
            return 0.6 * jnp.tanh(x) + y
    """
    report = diff(source, "0.6", "0.5")
    assert ("blend", "forward", "fixed") in findings(report)
    assert {checked.entry for checked in report.checked} >= {"kernels.blend_reference"}


@pytest.mark.parametrize(("part", "code"), [("_shifted", 0), ("shifted", 1)])
def test_only_a_private_part_may_change_its_convention(diff, part, code):
    source = f"""
        def {part}(x):
            return x - jnp.max(x, axis=-1, keepdims=True)
        def softmax(x):
            weights = jnp.exp({part}(x.astype(jnp.float32)))
            return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)
    """
    edits = ("return x - jnp.max(", "return 1.0 + x - jnp.max(")
    report = diff(source, *edits)
    assert "kernels.softmax" in {checked.entry for checked in report.checked}
    assert kerneldiff.exit_code(report) == code


def test_a_fault_behind_an_option_and_an_odd_size_is_found(diff):
    source = """
        def rms_norm(x, eps: float = 1e-6, padded: bool = False):
            wide = x.astype(jnp.float32)
            width = x.shape[-1]
            if padded:
                width = x.shape[-1]
            power = jnp.sum(wide * wide, axis=-1, keepdims=True) / width
            return (wide * jax.lax.rsqrt(power + eps)).astype(x.dtype)
    """
    report = diff(
        source,
        "padded:\n        width = x.shape[-1]",
        "padded:\n        width = -(-width // 64) * 64",
    )
    assert ("rms_norm", "forward", "introduced") in findings(report)


def test_a_refusal_that_is_lifted_or_added_is_gained_or_lost(diff):
    source = """
        def squash(x, signed: bool = False, wide: bool = False):
            if signed:
                raise NotImplementedError
            return jnp.tanh(x)
    """
    assert findings(diff(source, "if signed", "if wide")) >= {
        ("squash", "forward", "gained"),
        ("squash", "forward", "lost"),
    }


def test_the_forward_pass_that_only_inference_takes_is_run(diff):
    source = """
        @jax.custom_vjp
        def sigmoid(x):
            return 1 / (1 + jnp.exp(-x))
        sigmoid.defvjp(lambda x: jax.vjp(jax.nn.sigmoid, x), lambda back, g: back(g))
    """
    report = diff(source, "1 / (1 + jnp.exp(-x))", "1 / (1.1 + jnp.exp(-x))")
    assert findings(report) == {("sigmoid", "forward", "introduced")}


def test_code_that_the_call_graph_misses_is_not_taken_for_unchanged(upstream, tmp_path):
    front = HEADER + textwrap.dedent("""
        import importlib
        def blend(x):
            return importlib.import_module("".join(["hid", "den"])).mix(jnp.tanh(x))
    """)
    for name, factor in (("old", 0.5), ("new", 0.6)):
        hidden = f"def mix(x):\n    return {factor} * x\n"
        write_files(tmp_path / name, {"kernels.py": front, "hidden.py": hidden})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", only="blend", **upstream.settings)
    assert ("blend", "forward", "changed") in findings(report)


def test_a_kernel_that_hangs_is_skipped_and_the_other_is_checked(diff):
    source = """
        def stall(x):
            while x.ndim > 9: pass
            return jnp.tanh(x)
        def blend(x):
            return 0.5 * jnp.tanh(x)
    """
    report = diff(source, "> 9", "< 9", "0.5", "0.6", timeout=8.0)
    assert [checked.entry for checked in report.checked] == ["kernels.blend"]
    assert any(skipped.what == "kernels.stall" for skipped in report.skipped)


def test_a_kernel_that_stops_working_midway_is_listed_as_not_checked(diff):
    source = """
        calls = []
        def blend(x):
            calls.append(x.shape)
            assert len(calls) == 1
            return {"y": jnp.tanh(x), "old": x}
    """
    report = diff(source, '"old"', '"new"', jobs=1)
    assert [s.why for s in report.skipped] == [
        "it ran the ordinary input once, and then failed on it or read out of bounds"
    ]
    assert kerneldiff.exit_code(report) == 3


def test_a_hidden_nan_is_not_laid_to_a_clip(diff):
    source = """
        def scrubbed(x):
            return jnp.where(jnp.isnan(x), 0, x)
        def plain(x):
            return x
        def ripple(x):
            y = jnp.sin(x)
            return plain(y)
    """
    report = diff(source, "sin(x)", "sin(jnp.clip(x, -1e9, 1e9))", "plain(y)", "scrubbed(y)")
    (masked,) = (d for d in report.divergences if d.verdict == "masked")
    assert "limited" not in masked.causes[0].summary


def test_a_new_kernel_may_lose_a_few_epsilons_of_half_precision(diff):
    source = """
        def softmax(x):
            y = jax.nn.softmax(x.astype(jnp.float32))
            return (y * (1.008 if x.dtype == jnp.float16 else 1)).astype(x.dtype)
    """
    report = diff("", "import jax\n", "import jax\n" + textwrap.dedent(source))
    assert [checked.operation for checked in report.checked] == ["softmax"]
    assert report.divergences == ()


def test_the_same_program_with_its_outputs_exchanged_is_changed(diff):
    source = 'def blend(x):\n    return {"sine": jnp.sin(x), "cosine": jnp.cos(x)}'
    report = diff(source, '"cosine"', '"later"', '"sine"', '"cosine"', '"later"', '"sine"')
    assert ("blend", "forward", "changed") in findings(report)


CARRY = """
    def smoothed(x):
        "x: [time, dim]."
        def step(state, row):
            state = 0.99 * state + 0.01 * row.astype(state.dtype)
            return state, state
        return jax.lax.scan(step, jnp.zeros(x.shape[1:], jnp.float32), x)[1].astype(x.dtype)
"""
POSITIONS = """
    def smoothed(x):
        "x: [time, dim]."
        return (x * jnp.cos(jnp.arange(len(x), dtype=jnp.float32) * 1.0)[:, None]).astype(x.dtype)
"""
TOTALS = """
    def smoothed(x):
        "x: [batch, time]."
        start = jnp.zeros(len(x), jnp.float32)
        return jax.lax.scan(lambda s, t: (s + t, s + t), start, x.T)[1].T.astype(x.dtype)
"""


@pytest.mark.parametrize("source", [CARRY, POSITIONS, TOTALS], ids=["carry", "positions", "totals"])
def test_a_narrowed_dtype_shows_over_a_long_sequence(diff, source):
    report = diff(source, "jnp.float32", "x.dtype")
    assert ("smoothed", "forward", "introduced") in findings(report, "bfloat16")
    assert findings(report) == set()


def test_a_release_that_does_not_parse_is_no_all_clear(diff):
    report = diff("def ripple(x):\n    return jnp.sin(x)", "sin(x)", "sin(x")
    assert kerneldiff.exit_code(report) == 3


@pytest.mark.parametrize(("only", "code"), [(None, 0), ("ripple", 3)])
def test_a_kernel_that_is_gone_is_named(diff, only, code):
    source = "def ripple(x):\n    return jnp.sin(x) * 2"
    report = diff(source, source, "SIZE = 1", only=only)
    assert "new no longer has kernels.ripple." in report.notes[0]
    assert kerneldiff.exit_code(report) == code


def test_code_that_computes_something_else_has_fixed_nothing(diff):
    report = diff("def softmax(x):\n    return jax.nn.softmax(x, axis=-1)", "-1", "0")
    assert {verdict for _, _, verdict in findings(report)} == {"introduced"}


LAYER_NORM = """
    def layer_norm(x):
        mean = jnp.mean(x, -1, keepdims=True)
        variance = jnp.mean(x * x, -1, keepdims=True) - mean * mean
        return (x - mean) * jax.lax.rsqrt(variance + 1e-5)
"""
TWO_PASSES = ("x * x, -1, keepdims=True) - mean * mean", "(x - mean) ** 2, -1, keepdims=True)")


def test_a_probe_takes_nothing_away_from_the_other_checks(diff, tmp_path):
    probe = "import numpy\ndef cases(): return {'one': {}}\ndef run(): return numpy.ones(3)"
    report = diff(LAYER_NORM, *TWO_PASSES, probes=probe_file(tmp_path, probe))
    assert ("layer_norm", "forward", "fixed") in findings(report)


def test_a_cast_to_float32_is_no_suspect_in_float32(diff):
    report = diff(
        LAYER_NORM, *TWO_PASSES, "    mean =", "    x = x.astype(jnp.float32)\n    mean ="
    )
    fixed = next(d for d in report.divergences if (d.dtype, d.verdict) == ("float32", "fixed"))
    assert "float32" not in fixed.causes[0].summary


def test_a_harmless_edit_to_a_lambda_is_checked(diff):
    report = diff("blend = lambda x, y: jnp.tanh(x) * 0.5 + y", "* 0.5", "/ 2")
    assert (report.coverage.ran, kerneldiff.exit_code(report)) == (1, 0)


def test_a_result_that_comes_to_depend_on_its_block_size_is_wrong(diff):
    source = """
        def running_total(x, block_size: int = 64):
            total = jnp.zeros(x.shape[:-1], jnp.float32)
            for start in range(0, x.shape[-1], block_size):
                total += jnp.tanh(x[..., start : start + block_size].astype(jnp.float32)).sum(-1)
            return total
        def other(x, block_q: int = 64, block_k: int = 64):
            return running_total(x, block_q) + running_total(x * x, block_k)
    """
    report = diff(source, "start + block_size]", "start + 64]", only="kernels.other")
    found = report.divergences[0]
    assert (found.verdict, found.oracle) == ("introduced", "invariant")


def test_a_release_that_defines_the_array_type_is_still_given_arrays(diff):
    source = """
        import abc
        class Array(abc.ABC):
            @abc.abstractmethod
            def shape(self): ...
        def blend(x: Array):
            return 0.5 * jnp.tanh(x)
    """
    assert ("blend", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


SCALER = """
    class Scaler:
        def __call__(self, x):
            return x * 2.0
        def undo(self, x):
            return x / 2.0
"""


@pytest.mark.parametrize("only", ["Scaler", "Scaler.undo"])
def test_only_reaches_a_changed_method_by_its_own_name_or_its_classs(diff, only):
    report = diff(SCALER, "x / 2.0", "x / 4.0", only=only)
    assert ("Scaler.undo", "forward", "changed") in findings(report)


def test_a_size_whose_result_would_take_gigabytes_is_not_tried(diff):
    source = "def spread(x):\n    return jnp.tanh(x[..., None] * x[..., None, :])"
    (checked,) = diff(source, "jnp.tanh(", "jax.lax.tanh(1 * ", timeout=20).checked
    assert max(checked.largest) < 1000


def test_packed_sequences_must_not_leak_into_each_other(diff):
    source = """
        def running_blend(x, cu_seqlens):
            \"\"\"x: [B, T, D]\"\"\"
            steps = jnp.arange(x.shape[1])
            owner = jnp.searchsorted(cu_seqlens, steps, side="right")
            seen = (steps[:, None] >= steps) & (owner[:, None] == owner)
            return jnp.tanh(jnp.einsum("ts,bsd->btd", seen.astype(x.dtype), x) / 8)
    """
    report = diff(source, " & (owner[:, None] == owner)", "")
    (found,) = (d for d in report.divergences if (d.dtype, d.pass_) == ("float32", "forward"))
    assert (found.verdict, found.oracle) == ("introduced", "invariant")


def test_an_edit_that_reads_the_witnesss_option_is_the_first_suspect(diff):
    source = """
        def shape_up(x):
            return jnp.clip(x, -1e9, 1e9)
        def blend(x, muted=False, loud=False):
            x = shape_up(shape_up(x) * 1.0)
            if muted:
                x = x / 2
            return jnp.tanh(x)
    """
    edits = ["if muted", "if muted or loud", "-1e9, 1e9", "-2e9, 2e9", "* 1.0", "/ 1.0"]
    edits += ["return jnp.tanh(x)", "y = jnp.tanh(+x)\n    return y", "x / 2", "x * 0.5"]
    causes = {d.causes[0].function for d in diff(source, *edits).divergences if "loud" in d.case}
    assert causes == {"blend"}


def test_labels_for_each_pixel_name_a_channel(diff):
    source = """
        def overlap(pred, target):
            \"\"\"Args:
                pred: logits of shape (N, C, H, W).
                target: labels of shape (N, H, W).
            \"\"\"
            assert jnp.issubdtype(target.dtype, jnp.integer), "it takes no floats"
            assert target.shape[0] == pred.shape[0] and int(target.max()) < pred.shape[1]
            return 0.5 * (jax.nn.one_hot(target, pred.shape[1], axis=1) * pred).sum((2, 3))
    """
    assert ("overlap", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


def test_a_registered_part_is_reached_through_its_caller(diff):
    source = """
        def dispatch(function):
            return function
        @dispatch
        def blend_fwd(x):
            return 0.5 * jnp.tanh(x)
        def blend(x):
            return blend_fwd(x)
    """
    report = diff(source, "0.5 * jnp.tanh(x)", "jnp.tanh(x) / 2")
    assert [one.entry for one in report.checked] == ["kernels.blend"]


def test_small_probabilities_that_are_skipped_show_over_a_real_vocabulary(diff):
    source = """
        def linear_cross_entropy(x, weight, labels):
            logits = x.astype(jnp.float32) @ weight.astype(jnp.float32)
            top = jax.lax.stop_gradient(logits.max(-1, keepdims=True))
            shares = jnp.exp(logits - top)
            small = shares.max(-1, keepdims=True) < 0 * shares.sum(-1, keepdims=True)
            shares = jnp.where(small, jax.lax.stop_gradient(shares), shares)
            chosen = jnp.take_along_axis(logits - top, jnp.maximum(labels, 0)[:, None], -1)
            return jnp.log(shares.sum(-1)) - chosen[:, 0]
    """
    report = diff(source, "< 0 *", "< 1e-3 *")
    assert ("linear_cross_entropy", "backward", "introduced") in findings(report)


def test_a_route_for_other_hardware_does_not_hold_up_the_others(upstream, tmp_path):
    part = HEADER + "def _squash(x):\n    return {} * jnp.tanh(x)\n"
    route = HEADER + "from kernels import _squash\ndef squash(x):\n    raise OSError('no chip')\n"
    for name, factor in (("old", 0.5), ("new", 0.6)):
        files = {"kernels.py": part.format(factor), "npu.py": route + "    return _squash(x)\n"}
        write_files(tmp_path / name, files)
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", **upstream.settings)
    assert ("_squash", "forward", "changed") in findings(report)


def test_a_new_recurrence_may_overflow_where_its_answer_does(diff):
    source = """
        def old(x):
            return jnp.tanh(x)
    """
    added = """def grow(x):
    state = jnp.abs(x) / 8
    for _ in range(6):
        state = state * state
    return state @ jnp.eye(x.shape[-1], dtype=x.dtype)
def old"""
    report = diff(source, "def old", added)
    assert not findings(report)
    assert "the answer is beyond its format's range" in report.checked[0].abstained


def test_a_docstring_says_which_inputs_are_positive_or_decays(diff):
    source = """
        def gain(g, noise):
            \"\"\"Args:
                g: Forget gates (in log space) of shape [B, T, H].
                noise: Positive observation noise of shape [B, T, H].
            \"\"\"
            return 0.5 * jnp.log(-g) * jnp.log(noise)
    """
    assert ("gain", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


def test_a_witness_has_no_option_that_its_line_does_not_need(diff):
    source = """
        def blend(x, shift: float = 0.0, gain: float = 0.0):
            moved, capped = bool(shift), bool(gain)
            return _inner(x, moved, capped)
        def _inner(x, moved, capped):
            if moved:
                x = x + 1
                if not capped:
                    return x
            if capped:
                x = 0.5 * jnp.tanh(x)
            return x
    """
    cases = {found.case for found in diff(source, "0.5 *", "0.6 *").divergences}
    assert cases == {"ordinary input, gain=0.25"}


def test_a_references_other_outputs_may_mean_other_things(diff):
    source = """
        def blend_ref(x):
            return jnp.tanh(x), jnp.cos(x)
    """
    added = "def blend(x):\n    return jnp.tanh(x), jnp.sin(x)\ndef blend_ref"
    report = diff(source, "def blend_ref", added)
    assert report.checked
    assert not report.divergences


def test_group_norm_gets_channels_that_fill_its_groups(diff):
    source = """
        def group_norm(x, num_groups: int, eps=1e-5):
            assert x.ndim == 3
            parts = x.astype(jnp.float32).reshape(x.shape[0], num_groups, -1)
            parts = parts - parts.mean(-1, keepdims=True)
            scale = jax.lax.rsqrt((parts * parts).mean(-1, keepdims=True) + eps)
            return (parts * scale).reshape(x.shape).astype(x.dtype)
    """
    (checked,) = diff(source, "jax.lax.rsqrt(", "1 / jnp.sqrt(").checked
    assert 5004 in checked.largest


def test_an_edit_that_moves_no_number_says_so(diff):
    report = diff("def blend(x):\n    return jnp.tanh(x)", "tanh(x)", "tanh(x)  # Squashed.")
    assert "no edit in scope can affect numbers" in kerneldiff.render(report, "markdown")


def test_weights_may_stay_float32_beside_half_activations(diff):
    source = "def scaled(x, weight):\n    return (jnp.tanh(x) * weight).astype(x.dtype)"
    (found,) = diff(source, "astype(x.dtype)", "astype(weight.dtype)").divergences
    assert (found.verdict, found.case) == ("changed", "ordinary input, float32 weights")


def test_labels_are_ignored_in_any_callable_that_can_ignore_them(diff):
    source = """
        def counted(x, labels, ignore_index=-100):
            return jnp.tanh(x).sum(-1) * (labels != ignore_index)
    """
    report = diff(source, "labels != ignore_index", "labels[0] != ignore_index")
    assert ("counted", "forward", "changed") in findings(report)


def test_a_class_with_init_and_update_is_an_optimiser(diff):
    source = """
        class Damped:
            def __init__(self, rate: float = 0.5):
                self.rate = rate
            def init(self, params):
                return (jnp.zeros_like(params),)
            def update(self, updates, state, params=None):
                (memory,) = state
                memory = 0.9 * memory + updates
                return -self.rate * memory, (memory,)
    """
    assert ("Damped", "forward", "changed") in findings(diff(source, "0.9", "0.8"))


def test_an_edit_for_complex_input_is_not_called_no_change(diff):
    report = diff("def gram(x):\n    return jnp.tanh(x @ x.T / 64)", "x.T", "x.T.conj()")
    text = kerneldiff.render(report, "markdown")
    assert "may show only with complex input" in text
    assert "No change" not in text


def test_a_recurrence_that_diverges_is_asked_to_normalise_its_keys(diff):
    source = """
        def remember(q, k, use_qk_l2norm=False):
            k = k / jnp.linalg.norm(k, axis=-1, keepdims=True) if use_qk_l2norm else k
            return 0.5 * q * jnp.exp(8 * (k * k).sum(-1, keepdims=True))
    """
    assert ("remember", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


def test_a_plan_of_chunks_is_not_made_up(diff):
    source = """
        def blend(x, chunk_indices: jax.Array | None = None):
            if chunk_indices is None:
                return 0.5 * jnp.tanh(x)
            return jnp.tanh(x)
    """
    edits = ["0.5 * jnp.tanh(x)", "jnp.tanh(x) / 2", "return jnp.tanh(x)\n", "return x * jnp.nan\n"]
    report = diff(source, *edits)
    assert report.checked
    assert not report.divergences
