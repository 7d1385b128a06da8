"""A public name comes to mean other code, and no `def` was edited: it must still be run."""

import pytest

import kerneldiff
from tests.support.fixtures import write_files

HEADER = "import jax\nimport jax.numpy as jnp\n"
SAFE, FAST = "jnp.logaddexp(x, 0)", "jnp.log(1 + jnp.exp(x))"
FILES = {
    "pkg/_safe.py": f"{HEADER}def softplus(x):\n    return {SAFE}\n",
    "pkg/_fast.py": f"{HEADER}def softplus(x):\n    return {FAST}\n",
}
TWO = f"def _exact(x):\n    return {SAFE}\ndef _quick(x):\n    return {FAST}\n"


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("from .{} import softplus", "_safe", "_fast"),
        (TWO + "softplus = jax.jit({})", "_exact", "_quick"),
        (TWO + "softplus = {}", "_exact", "_quick"),
        ("softplus = lambda x: {}", SAFE, FAST),
    ],
    ids=["export", "wrapper", "name", "lambda"],
)
def test_the_old_meaning_is_compared_with_the_new(upstream, tmp_path, source, before, after):
    for name, part in (("old", before), ("new", after)):
        write_files(tmp_path / name, FILES | {"pkg/__init__.py": HEADER + source.format(part)})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", **upstream.settings)
    assert report.changes
    assert "introduced" in {found.verdict for found in report.divergences}
    assert {found.causes[0].path for found in report.divergences} == {"pkg/__init__.py"}
    assert not report.skipped
    assert kerneldiff.exit_code(report) == 1
