"""`history` finds and runs real kernels by itself."""

import pytest

import kerneldiff


@pytest.fixture(scope="module")
def report(upstream):
    span = {"start": "1.1.1", "end": "1.7.0", "only": "pallas_tpu.gated_delta_rule.gated"}
    return kerneldiff.history("tinykernels", **span, **upstream.settings)


def test_a_bug_that_returns_across_a_release_that_cannot_run(report):
    events = [
        (d.previous, d.release, d.verdict, d.returned, d.remains)
        for d in report.divergences
        if (d.dtype, d.pass_) == ("float32", "forward")
    ]
    assert events == [
        (None, "1.1.1", "present", False, False),
        ("1.1.1", "1.2.0", "fixed", False, False),
        ("1.5.0", "1.7.0", "introduced", True, True),
    ]
    assert report.divergences[-1].causes[0].function == "_solve"
    assert kerneldiff.exit_code(report) == 1


def test_releases_with_the_same_reachable_code_share_its_health(report):
    cells = [cell for cell in report.timeline if "pallas" in cell.entry]
    assert [cell.health for cell in cells] == ["wrong", *["clean"] * 4, "unknown", "wrong"]
    assert cells[0].error == cells[-1].error > 0.1


def test_a_kernel_is_absent_before_it_is_written(upstream):
    source = (
        "import jax\nimport jax.numpy as jnp\n\n\n"
        "def softmax(x: jax.Array) -> jax.Array:\n"
        "    assert x.dtype == jnp.float32 and x.shape[-1] == 128\n"
        "    return jnp.exp(x) / jnp.exp(x).sum(-1, keepdims=True)\n"
    )
    for version, text in (("1", "A = 1"), ("2", "A = 2"), ("3", "A = 3"), ("4", source)):
        upstream.index.publish("latecomer", version, {"latecomer.py": text})
    report = kerneldiff.history("latecomer", only="softmax", **upstream.settings)
    assert [cell.health for cell in report.timeline] == ["absent"] * 3 + ["wrong"]
    assert {(d.previous, d.release, d.verdict) for d in report.divergences} == {
        ("3", "4", "introduced")
    }


def test_a_release_that_is_wrong_in_one_dtype_is_clean_in_the_others(upstream):
    source = (
        "import jax\nimport jax.numpy as jnp\n\n\n"
        "def softmax(x: jax.Array) -> jax.Array:\n"
        "    assert x.dtype != jnp.float16 and x.shape[-1] == 128\n"
        "    y = jax.nn.softmax(x.astype(jnp.float32){}).astype(x.dtype)\n"
        "    return y * 1.5 if x.dtype == jnp.bfloat16 else y\n"
    )
    for version, edit in (("1", ""), ("2", " * 1.1")):
        upstream.index.publish("halfway", version, {"halfway.py": source.format(edit)})
    report = kerneldiff.history("halfway", **upstream.settings)
    cells = [(cell.health, cell.clean_dtypes) for cell in report.timeline]
    assert cells == [("wrong", ("float32",)), ("wrong", ())]
    assert "none\n    in float32: 1\n" in kerneldiff.render(report)
