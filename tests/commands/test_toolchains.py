"""One release under two versions of what it runs on, named by flags or by a pull request's pins."""

import os

import pytest

import kerneldiff
from tests.support.cli import run_cli
from tests.support.fixtures import write_files
from tests.support.index import LoopbackIndex, build
from tests.support.repository import commit

KERNEL = """
import numpy as np
from maths import exp

def softmax(x):
    weights = exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)
"""
EXP = "import numpy as np\ndef exp(x):\n    return np.exp({})\n"


@pytest.fixture
def index():
    with LoopbackIndex() as index:
        yield index


def test_a_dependencys_bug_is_found_in_a_release_that_did_not_change(tmp_path):
    for version, argument in (("1.0", "x"), ("2.0", "np.maximum(x, -3)")):
        name, data = build("acme-maths", version, {"maths.py": EXP.format(argument)}, kind="wheel")
        write_files(tmp_path / "wheels", {name: data})
    write_files(tmp_path / "acme", {"kernels.py": KERNEL})
    sides = ("--old-with", "acme-maths==1.0", "--new-with", "acme-maths==2.0")
    flags = ("--find-links", "wheels", "--jobs", 1, "--format", "json")
    run = run_cli("diff", "acme", *sides, *flags, cwd=tmp_path)
    found = {(d["entry"], d["verdict"], d["attribution"]) for d in run.report["divergences"]}
    assert (run.code, found) == (1, {("kernels.softmax", "introduced", "toolchain")})


def test_a_pull_request_that_moves_a_framework_checks_the_packages_that_use_it(
    index, tmp_path, monkeypatch
):
    """The index has no JAX, so the check is tried and says what it lacks."""
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.chdir(tmp_path)
    decay = "import jax.numpy as jnp\ndef decay(x):\n    return jnp.exp(x)\n"
    index.publish("acme", "1.0", {"acme/__init__.py": decay})
    index.publish("other", "1.0", {"other/__init__.py": "import torch\n"})
    pins = "acme==1.0\nother==1.0\njax=={}\n"
    config = {"kerneldiff.toml": 'packages = ["acme", "other"]'}
    base = commit(tmp_path, config | {"requirements.txt": pins.format("0.1")})
    write_files(tmp_path, {"requirements.txt": pins.format("0.2")})
    acme, other = kerneldiff.watch(base=base, index_url=index.url).watched
    assert "It runs on jax==0.2, in place of jax==0.1" in acme.notices
    assert [one.what for one in acme.report.skipped][:2] == [
        "acme 1.0 with jax==0.1",
        "acme 1.0 with jax==0.2",
    ]
    assert (acme.report.complete, other.report) == (False, None)


@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        (kerneldiff.diff, {"old_with": "jax 0.9"}, "a requirement such as"),
        (kerneldiff.diff, {"new_with": "jax==0.9", "python": "python"}, "exclude --python"),
        (kerneldiff.check, {"old_with": "jax==0.9"}, "needs two sides"),
        (kerneldiff.history, {"new_with": "jax==0.9"}, "not with a range"),
    ],
)
def test_a_toolchain_that_makes_no_sense_is_refused_at_once(index, command, settings, message):
    with pytest.raises(kerneldiff.InputError, match=message):
        command("acme", index_url=index.url, **settings)
    assert index.requests == []
