"""The operators, on kernels of our own."""

import ast
import subprocess
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from accuracy.drawing import OPERATORS
from accuracy.edits.operator import propose
from accuracy.edits.sites import File, sites
from accuracy.trial import Sort
from kerneldiff.model import Family

JAX = File("k.py", Path(__file__).with_name("small_kernels.py").read_text())
TRITON = File("k.py", Path(__file__).with_name("small_triton.txt").read_text(encoding="utf-8"))
# These apply only inside a Triton or Pallas kernel.
KERNEL_ONLY = {"index-narrowed", "stride-dropped", "update-spelled-out", "exponent-in-base-two"}


def edits(file, operators):
    return [edit for site in sites(file) for edit in propose(operators, site)]


def on_jax(sort):
    operators = [operator for operator in OPERATORS[sort] if operator.name not in KERNEL_ONLY]
    return pytest.mark.parametrize("operator", operators, ids=lambda operator: operator.name)


def inputs():
    x, y = jnp.asarray(np.random.default_rng(0).normal(size=(2, 7, 9)), jnp.float32)
    yield x, y
    yield x * 100, y * 100
    yield x * 1e-3, y
    yield x.astype(jnp.bfloat16), y.astype(jnp.bfloat16)
    yield x.at[0, 0].set(jnp.nan), y


def results(source):
    module = {}
    exec(source, module)
    return [kernel(*pair) for kernel in module["KERNELS"] for pair in inputs()]


def agree(old, new):
    tolerance = 4 * float(jnp.finfo(old.dtype).eps)
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return False
    old, new = np.asarray(old, np.float64), np.asarray(new, np.float64)
    size = np.abs(old[np.isfinite(old)]).max(initial=0)
    return np.allclose(old, new, rtol=0, atol=tolerance * size, equal_nan=True)


@pytest.fixture(scope="module")
def original():
    return results(JAX.text)


@on_jax(Sort.HARMLESS)
def test_every_harmless_edit_gives_equal_values(operator, original):
    proposed = edits(JAX, [operator])
    assert proposed
    for edit in proposed:
        assert edit.source() != JAX.text
        assert all(map(agree, original, results(edit.source()))), edit.patch()


@on_jax(Sort.HARMFUL)
def test_a_harmful_operator_moves_a_result(operator, original):
    def differs(edit):
        try:
            return not all(map(agree, original, results(edit.source())))
        except (AssertionError, NotImplementedError):
            return operator.kind in ("guard", "stub")

    # Not at every site: that is what set_aside.toml is for.
    assert any(map(differs, edits(JAX, [operator])))


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("index-narrowed", "row = tl.program_id(0).to(tl.int16)  # Größe"),
        ("stride-dropped", "tl.load(x_ptr + row + columns,"),
        ("loop-capped", "range(0, min(width, 2 * BLOCK), BLOCK)"),
        ("fill-zeroed", "mask=mask, other=0.0)"),
        ("accumulator-narrowed", "\n        total = total.to(tl.bfloat16).to(total.dtype)\n"),
        ("update-spelled-out", "total = total + tl.exp(half.to(tl.float32))"),
        ("exponent-in-base-two", "tl.exp2(half.to(tl.float32) * 1.4426950408889634)"),
    ],
)
def test_edits_of_a_triton_kernel(name, line):
    operators = [o for known in OPERATORS.values() for o in known if o.name == name]
    (edit,) = edits(TRITON, operators)
    assert line in edit.source()


@pytest.mark.parametrize(
    "source",
    [
        TRITON.text.replace("total += tl.exp(half.to(tl.float32))", "pass").replace("<", "!="),
        "def f(x):\n    x += x.exp()\n",  # In place, in PyTorch.
        "def f(x, y):\n    return x + [y]\n",
        "def f(x):\n    return x.add_(1) * x\n",
    ],
)
def test_rewrites_that_only_look_harmless_are_not_made(source):
    assert [e.patch() for e in edits(File("k.py", source), OPERATORS[Sort.HARMLESS])] == []


def test_dead_code_and_references_get_no_edits():
    body = "(x, y):\n    return x - y\n"
    names = ["_unused", "mha_reference", "twice", "twice"]
    file = File("k.py", "".join(f"def {name}{body}" for name in names))
    assert {site.function.lineno for site in sites(file)} == {7}


@pytest.mark.parametrize("file", [JAX, TRITON], ids=["jax", "triton"])
def test_every_edit_parses_and_names_its_lines(file):
    for edit in edits(file, [*OPERATORS[Sort.HARMFUL], *OPERATORS[Sort.HARMLESS]]):
        ast.parse(edit.source())
        first, last = edit.lines()
        old, new = file.text.split("\n"), edit.source().split("\n")
        assert old[: first - 1] == new[: first - 1]
        assert old[first - 1 : last] != new[first - 1 : last]


def test_a_patch_applies_to_a_file_with_no_final_newline(tmp_path):
    file = File("k.py", "def f(x, y):\n    return 'é'.count('e') * (x - y)")
    (tmp_path / "k.py").write_text(file.text, encoding="utf-8")
    (edit,) = edits(file, [o for o in OPERATORS[Sort.HARMFUL] if o.name == "sign-flipped"])
    subprocess.run(["git", "apply"], input=edit.patch().encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "k.py").read_text(encoding="utf-8").endswith("* (x + y)")


def test_every_family_that_can_move_a_result_is_planted():
    kinds = {operator.kind for operator in OPERATORS[Sort.HARMFUL]}
    assert set(Family) - kinds == {"tolerance", "toolchain", "arithmetic", "synchronisation"}
    assert kinds - set(Family) == {"algebra", "indexing", "condition"}
