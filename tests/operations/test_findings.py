"""What a definition lets `diff` say of an edit."""

import textwrap

import pytest

import kerneldiff
from tests.support.fixtures import write_files

QUANTISER = """
    import numpy as np

    def quantize(x):
        x = x.astype(np.float32)
        scale = np.maximum(np.abs(x).max(-1, keepdims=True) / 127, 1e-30)
        return np.round(x / scale).astype(np.int8), scale
"""
ROTATION = """
    import numpy as np

    def rope(q, cos, sin):
        swapped = np.concatenate([-q[..., q.shape[-1] // 2 :], q[..., : q.shape[-1] // 2]], -1)
        return q * cos[:, None] + swapped * sin[:, None]
"""
DISTANCE = """
    import jax.numpy as jnp

    def tvd(p, q):
        gap = p.astype(jnp.float32) - q
        return (gap * jnp.where(gap > 0, 0.5, -0.5)).sum()
"""


@pytest.mark.parametrize(
    ("source", "old", "new", "verdicts"),
    [
        (QUANTISER, "x / scale", "x * (1 / scale)", set()),
        # Just under the floor, both scales are good, and they differ.
        (QUANTISER, "1e-30", "2e-3", {"introduced", "changed"}),
        (ROTATION, "sin[:, None]", "sin[:1, None]", {"introduced"}),
        (DISTANCE, "jnp.where(gap > 0, 0.5, -0.5)", "jnp.sign(gap) / 2", {"fixed"}),
        (DISTANCE, "gap > 0", "gap >= 0", set()),
    ],
    ids=[
        "reciprocal",
        "floor under the scale",
        "first row's positions",
        "least loss",
        "kink",
    ],
)
def test_verdicts(upstream, tmp_path, source, old, new, verdicts):
    for side, text in (("old", source), ("new", source.replace(old, new))):
        write_files(tmp_path / side, {"kernels.py": textwrap.dedent(text)})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", **upstream.settings)
    assert [one.oracle for one in report.checked] == ["definition"]
    assert {one.verdict for one in report.divergences} == verdicts


ATTENTION = """
    import jax
    import jax.numpy as jnp

    def _weights(q, k):
        return jax.nn.softmax(jnp.einsum("bhqd,bhkd->bhqk", q, k) / q.shape[-1] ** 0.5)

    @jax.custom_vjp
    def attention(q, k, v):
        assert q.dtype == jnp.float32
        return _weights(q, k) @ v

    def _backward(inputs, grad):
        q, k, v = inputs
        p = _weights(q, k)
        slopes = grad @ v.mT - (grad * (p @ v))[..., ::-1].sum(-1, keepdims=True)
        slopes = (p * slopes + LEAK * (k.shape[2] == 1)) / q.shape[-1] ** 0.5
        return slopes @ k, slopes.mT @ q, p.mT @ grad

    attention.defvjp(lambda q, k, v: (attention(q, k, v), (q, k, v)), _backward)
"""


@pytest.mark.parametrize(("leak", "outputs"), [("0", set()), ("0.1", {"gradient of k"})])
def test_a_gradient_that_is_zero_but_for_rounding(upstream, tmp_path, leak, outputs):
    """Over one key, the weight is 1 whatever the query is."""
    write_files(tmp_path, {"kernels.py": textwrap.dedent(ATTENTION).replace("LEAK", leak)})
    report = kerneldiff.check(tmp_path, **upstream.settings)
    assert [one.oracle for one in report.checked] == ["definition"]
    assert {one.output for one in report.divergences} == outputs


@pytest.mark.parametrize(("stated", "verdicts"), [("limit", set()), ("unrelated", {"present"})])
def test_a_gated_activation_may_clip_at_the_limit_that_it_states(
    upstream, tmp_path, stated, verdicts
):
    source = f"""
        import numpy as np

        def swiglu(gate, up, {stated}: float = 9.0):
            low = np.minimum(gate.astype(np.float64), {stated})
            return (low / (1 + np.exp(-low)) * np.clip(up, -{stated}, {stated})).astype(up.dtype)
    """
    write_files(tmp_path, {"kernels.py": textwrap.dedent(source)})
    report = kerneldiff.check(tmp_path, **upstream.settings)
    assert [one.oracle for one in report.checked] == ["definition"]
    assert {one.verdict for one in report.divergences} == verdicts


@pytest.mark.parametrize(
    ("exponent", "verdicts"),
    [("prefix - anchor", set()), ("prefix + anchor", {"present"}), ("-prefix", {"present"})],
)
def test_unknown_inputs_that_overflow_only_apart_may_belong_together(
    upstream, tmp_path, exponent, verdicts
):
    source = f"""
        import jax.numpy as jnp

        def blend(x, prefix, anchor):
            assert x.dtype == jnp.float32
            weight = jnp.exp({exponent})
            return jnp.tanh(x) * weight / (1 + weight)
    """
    write_files(tmp_path, {"kernels.py": textwrap.dedent(source)})
    report = kerneldiff.check(tmp_path, **upstream.settings)
    assert {one.verdict for one in report.divergences} == verdicts
    reasons = {why for one in report.checked for why in one.abstained}
    assert ("inputs that we drew apart may belong together" in reasons) == (not verdicts)
