"""`history --path` on code that came to that path from another file."""

import sys

import pytest

import kerneldiff
from tests.support.repository import commit

RIGHT = """\
import jax.numpy as jnp


def softmax(x):
    h = x.astype(jnp.float32)
    e = jnp.exp(h - jnp.max(h, axis=-1, keepdims=True))
    return (e / jnp.sum(e, axis=-1, keepdims=True)).astype(x.dtype)
"""
WRONG = RIGHT.replace("h - jnp.max(h, axis=-1, keepdims=True)", "h")
OTHER = "\n\ndef decay(x):\n    return jnp.exp(jnp.clip(x, -{0}, {0}))\n"
PATH = "acme/nn/functional.py"


def repository(folder, *steps):
    start = {"acme/__init__.py": "", "acme/nn/__init__.py": ""}
    steps = (start | steps[0], *steps[1:])
    return [commit(folder, files, tag=f"v{number}") for number, files in enumerate(steps, 1)]


def moved_whole(folder):
    steps = {"acme/ops.py": RIGHT}, {"acme/ops.py": WRONG}, {"acme/ops.py": None, PATH: WRONG}
    return repository(folder, *steps, {PATH: RIGHT})


def edits(report):
    return {(change.release, change.path, change.function) for change in report.changes}


def test_a_fault_is_dated_before_the_move(tmp_path):
    moved_whole(tmp_path)
    report = kerneldiff.history(tmp_path, tags=True, path=PATH, python=sys.executable)
    events = {(found.release, found.verdict) for found in report.divergences}
    assert events == {("v2", "introduced"), ("v4", "fixed")}


@pytest.mark.parametrize("path", [PATH, "acme/nn"])
def test_edits_from_before_the_move_are_read(tmp_path, path):
    moved_whole(tmp_path)
    report = kerneldiff.history(tmp_path, tags=True, path=path, static=True)
    assert edits(report) == {("v2", "acme/ops.py", "softmax"), ("v4", PATH, "softmax")}
    assert report.notes == (
        f"v3 moved softmax from acme/ops.py to {PATH}; the history covers both",
    )


def test_commits_from_before_the_move_are_releases(tmp_path):
    commits = moved_whole(tmp_path)
    report = kerneldiff.history(tmp_path, path=PATH, static=True)
    assert [release.version for release in report.releases] == commits
    assert {change.release for change in report.changes} == {commits[1], commits[3]}


def test_only_the_code_that_moved_is_followed_and_through_every_move(tmp_path):
    rest = "import jax.numpy as jnp\n" + OTHER.format(30)
    repository(
        tmp_path,
        {"acme/a.py": RIGHT + OTHER.format(20)},
        {"acme/a.py": WRONG + OTHER.format(30)},
        {"acme/a.py": rest, "acme/b.py": WRONG.replace("softmax", "normalise")},
        {"acme/b.py": None, PATH: RIGHT.replace("softmax", "normalise")},
    )
    report = kerneldiff.history(tmp_path, tags=True, path=PATH, static=True)
    assert edits(report) == {("v2", "acme/a.py", "softmax"), ("v4", PATH, "normalise")}
