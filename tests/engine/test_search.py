"""Faults that need an option, a size, a dtype or a kind of value."""

import pytest

from kerneldiff.operations import IGNORED_LABELS
from tests.engine.modules import findings


def test_a_fault_behind_an_option_and_an_odd_size_is_found(diff):
    source = """
        def rms_norm(x, eps: float = 1e-6, padded: bool = False):
            wide = x.astype(np.float32)
            width = x.shape[-1]
            if padded:
                width = x.shape[-1]
            power = np.sum(wide * wide, axis=-1, keepdims=True) / width
            return (wide / np.sqrt(power + eps)).astype(x.dtype)
    """
    report = diff(
        source,
        "padded:\n        width = x.shape[-1]",
        "padded:\n        width = -(-width // 64) * 64",
    )
    assert ("rms_norm", "forward", "introduced") in findings(report)


@pytest.mark.parametrize("start", ["1.0 + 0", "2.0"])
def test_a_line_that_needs_an_array_left_out_is_reached(diff, start):
    source = """
        def rms_norm(x, weight: np.ndarray | None, eps: float = 1e-6):
            if weight is None:
                weight = np.full(x.shape[-1], 1.0, x.dtype)
            wide = x.astype(np.float32)
            power = np.mean(wide * wide, axis=-1, keepdims=True)
            return (wide / np.sqrt(power + eps) * weight).astype(x.dtype)
    """
    report = diff(source, "1.0,", f"{start},")
    assert [one.status for one in report.changed_code] == ["ran"]
    assert findings(report) == (
        {("rms_norm", "forward", "introduced")} if start == "2.0" else set()
    )


@pytest.mark.parametrize(
    ("bound", "is_wrong"),
    [
        ("lower_bound: float | None = -0.5", False),
        ("lower_bound: float | None = None", True),
        ("safe_gate: bool = True", False),
        ("safe_gate: bool = False", True),
    ],
)
def test_a_gate_under_the_calls_own_bound_is_no_fault(diff, bound, is_wrong):
    source = f"""
        def chunk_gla(q, k, v, g, {bound}):
            "q, k, v, g: [batch, time, heads, dim]."
            total = np.cumsum(g.astype(np.float32), axis=1)
            scores = np.einsum("bthd,bshd->bhts", q * np.exp(total), k * np.exp(-total))
            return np.einsum("bhts,bshd->bthd", np.tril(1.0 * scores), v).astype(v.dtype)
    """
    report = diff(source, "1.0 * scores", "scores")
    assert any("strong decay" in found.cases for found in report.divergences) == is_wrong


def test_a_clip_at_that_bound_is_still_judged(diff):
    source = """
        def chunk_gla(q, k, v, g, lower_bound: float = -0.5):
            "q, k, v, g: [batch, time, heads, dim]."
            total = np.cumsum(np.maximum(g, lower_bound).astype(np.float64), axis=1)
            scores = np.einsum("bthd,bshd->bhts", q * np.exp(total), k * np.exp(-total))
            return np.einsum("bhts,bshd->bthd", np.tril(scores), v).astype(v.dtype)
    """
    assert findings(diff(source, "(g, lower_bound)", "(g, 2 * lower_bound)"))


def test_the_forward_pass_that_only_inference_takes_is_run(diff):
    source = """
        @jax.custom_vjp
        def sigmoid(x):
            return 1 / (1 + jnp.exp(-x))
        sigmoid.defvjp(lambda x: jax.vjp(jax.nn.sigmoid, x), lambda back, g: back(g))
    """
    report = diff(source, "1 / (1 + jnp.exp(-x))", "1 / (1.1 + jnp.exp(-x))")
    assert findings(report) == {("sigmoid", "forward", "introduced")}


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


def test_a_size_whose_result_would_take_gigabytes_is_not_tried(diff):
    source = "def spread(x):\n    return np.tanh(x[..., None] * x[..., None, :])"
    (checked,) = diff(source, "np.tanh(", "np.tanh(1 * ", timeout=20).checked
    assert max(checked.largest) < 1000


def test_labels_for_each_pixel_name_a_channel(diff):
    source = """
        def overlap(pred, target):
            \"\"\"Args:
                pred: logits of shape (N, C, H, W).
                target: labels of shape (N, H, W).
            \"\"\"
            assert np.issubdtype(target.dtype, np.integer), "it takes no floats"
            assert target.shape[0] == pred.shape[0] and int(target.max()) < pred.shape[1]
            return 0.5 * np.take_along_axis(pred, target[:, None], 1).sum((2, 3))
    """
    assert ("overlap", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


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


def test_a_docstring_says_which_inputs_are_positive_or_decays(diff):
    source = """
        def gain(g, noise):
            \"\"\"Args:
                g: Forget gates (in log space) of shape [B, T, H].
                noise: Positive observation noise of shape [B, T, H].
            \"\"\"
            return 0.5 * np.log(-g) * np.log(noise)
    """
    assert ("gain", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


def test_a_witness_has_no_option_that_its_line_does_not_need(diff):
    source = """
        def blend(x, shift: int = 1, level: int = 1):
            if shift > 4:
                x = np.sin(x)
                if level < 0:
                    return x
            if level == 7:
                x = 0.5 * np.tanh(x)
            return x
    """
    cases = {found.case for found in diff(source, "0.5 *", "0.6 *").divergences}
    assert cases == {"ordinary input, level=7"}


def test_group_norm_gets_channels_that_fill_its_groups(diff):
    source = """
        def group_norm(x, num_groups: int, eps=1e-5):
            assert x.ndim == 3
            parts = x.astype(np.float32).reshape(x.shape[0], num_groups, -1)
            parts = parts - parts.mean(-1, keepdims=True)
            scale = 1 / np.sqrt((parts * parts).mean(-1, keepdims=True) + eps)
            return (parts * scale).reshape(x.shape).astype(x.dtype)
    """
    (checked,) = diff(source, "1 / np.sqrt(", "1.0 / np.sqrt(1 * ").checked
    assert 5004 in checked.largest


def test_weights_may_stay_float32_beside_half_activations(diff):
    source = "def scaled(x, weight):\n    return (jnp.tanh(x) * weight).astype(x.dtype)"
    (found,) = diff(source, "astype(x.dtype)", "astype(weight.dtype)").divergences
    assert (found.verdict, found.case) == ("changed", "ordinary input, float32 weights")


def test_labels_are_ignored_in_any_callable_that_can_ignore_them(diff):
    source = """
        def counted(x, labels, ignore_index=-100):
            return np.tanh(x).sum(-1) * (labels != ignore_index)
    """
    report = diff(source, "labels != ignore_index", "labels[0] != ignore_index")
    assert ("counted", "forward", "changed") in findings(report)
    assert report.divergences[0].case == IGNORED_LABELS.title


def test_a_recurrence_that_diverges_is_asked_to_normalise_its_keys(diff):
    source = """
        def remember(q, k, use_qk_l2norm=False):
            k = k / np.linalg.norm(k, axis=-1, keepdims=True) if use_qk_l2norm else k
            return 0.5 * q * np.exp(8 * (k * k).sum(-1, keepdims=True))
    """
    assert ("remember", "forward", "changed") in findings(diff(source, "0.5", "0.6"))


def test_a_plan_of_chunks_is_not_made_up(diff):
    source = """
        def blend(x, chunk_indices: np.ndarray | None = None):
            if chunk_indices is None:
                return 0.5 * np.tanh(x)
            return np.tanh(x)
    """
    edits = ["0.5 * np.tanh(x)", "np.tanh(x) / 2", "return np.tanh(x)\n", "return x * np.nan\n"]
    report = diff(source, *edits)
    assert report.checked
    assert not report.divergences


def test_a_clipped_gradient_shows_under_a_loss_scale(diff):
    source = """
        @jax.custom_vjp
        def ripple(x):
            return jnp.sin(x)
        def ripple_bwd(x, g):
            assert x.dtype == jnp.float32 and x.shape == (16, 128)
            return (g * jnp.cos(x),)
        ripple.defvjp(lambda x: (jnp.sin(x), x), ripple_bwd)
    """
    (found,) = diff(source, "g * jnp.cos(x)", "jnp.clip(g * jnp.cos(x), -20, 20)").divergences
    assert (found.verdict, found.pass_) == ("introduced", "backward")
    assert "a scaled incoming gradient" in found.case


def test_a_new_check_of_divisibility_is_given_a_size_that_fails_it(diff):
    source = """
        def blend(q, k):
            assert q.shape[-1] >= 24
            return np.tanh(q) * k
    """
    report = diff(source, "    return", "    assert q.shape[-1] % 8 == 0\n    return")
    assert findings(report) == {("blend", "forward", "lost")}


def test_a_group_has_more_heads_than_there_are_groups(diff):
    source = """
        def mix(q, k):
            '''Args:
                q: [B, T, num_heads, K].
                k: [B, T, num_kv_heads, K].
            '''
            group = q.shape[2] // k.shape[2]
            return np.tanh(q) * k[:, :, np.arange(q.shape[2]) // group % k.shape[2]]
    """
    report = diff(source, "// group", "// (k.shape[2] if group > 1 else 1)")
    assert findings(report) == {("mix", "forward", "changed")}


def test_after_a_regression_in_long_jax_code_only_single_options_are_compiled(diff):
    source = """
        def softmax(x, flip: bool = False, double: bool = False):
            wide = x.astype(jnp.float32); LINES
            weights = jnp.exp(wide - jnp.max(wide, axis=-1, keepdims=True))
            shares = weights / jnp.sum(weights, axis=-1, keepdims=True)
            return (shares * (1.0 if flip or double else 1.0)).astype(x.dtype)
    """.replace("; LINES", "\n            wide = jnp.asarray(wide)" * 100)
    both = ("1.0 if flip or double", "2.0 if flip and double")
    unshifted = (" - jnp.max(wide, axis=-1, keepdims=True)", "")

    def cases(*edits):
        return {case for found in diff(source, *edits).divergences for case in found.cases}

    assert any("flip=True, double=True" in case for case in cases(*both))
    assert {case.count("=True") for case in cases(*both, *unshifted)} == {0, 1}
