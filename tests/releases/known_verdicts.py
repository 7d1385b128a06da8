"""Published releases whose numbers are known. Slow, so only `make test-releases` collects it."""

import shlex

import pytest

from tests.support.cli import run_cli

_AN_HOUR = 3600


@pytest.fixture(scope="session")
def session_cache():
    """Replaces the suite's: gigabytes of environments belong in the user's own cache."""


@pytest.fixture
def isolated_cache():
    """As above."""


def check(line):
    run = run_cli(*shlex.split(line), "--format", "json", timeout=_AN_HOUR)
    assert run.report["checked"], run.report["skipped"]
    return run


@pytest.mark.parametrize(
    ("sources", "only", "code", "expected"),
    [
        (
            "ejkernel 0.0.76 0.0.78",
            "gated_delta_rule",
            1,
            {
                ("fixed", "pallas-tpu", "float32"),
                ("introduced", "pallas-tpu", "bfloat16"),
                ("masked", "xla", "float32"),
            },
        ),
        ("jax 0.4.38 0.5.0", "logsumexp", 0, {("fixed", "xla", "float32")}),
        ("jax 0.8.1 0.8.2", "standardize", 1, {("masked", "xla", "float32")}),
        ("optax 0.2.5 0.2.6", "sigmoid_focal_loss", 0, {("fixed", "xla", "float32")}),
        # A fix that is read backwards is a regression.
        ("optax 0.2.6 0.2.5", "sigmoid_focal_loss", 1, {("introduced", "xla", "float32")}),
        ("liger-kernel 0.5.4 0.5.3", "layer_norm", 1, {("introduced", "triton", "float32")}),
        ("mlstm-kernels 2.0.5 2.0.6", "limit_chunk", 1, {("introduced", "triton", "float16")}),
    ],
)
def test_a_known_change_is_found(sources, only, code, expected):
    run = check(f"diff {sources} --only {only}")
    found = {(d["verdict"], d["backend"], d["dtype"]) for d in run.report["divergences"]}
    assert (expected - found, run.code) == (set(), code)


@pytest.mark.parametrize(
    ("sources", "only"),
    [("optax 0.2.4 0.2.5", "sigmoid_focal_loss"), ("optax 0.2.6 0.2.6", "sigmoid_focal_loss")],
)
def test_equal_numbers_raise_no_alarm(sources, only):
    run = check(f"diff {sources} --only {only}")
    assert ({d["verdict"] for d in run.report["divergences"]} - {"present"}, run.code) == (set(), 0)
