"""Which lines of JAX code ran."""

import sys
from pathlib import Path

import pytest

from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from tests.worker.sample import Sample, tensor

ALWAYS = {"cached", "jitted", "backward", "kernel"}
LARGE = {"helper", "rare", "when", "turn"}


@pytest.fixture(scope="module")
def code():
    with Runner(Options(python=Path(sys.executable))) as runner:
        yield Sample(runner, "jax", "branching.py")


def everything(code, first, label=0, **settings):
    arguments = {"x": tensor([first, 1]), "label": label}
    return code("everything", arguments, differentiate=("x",), trace=True, **settings)


@pytest.mark.parametrize("label", [0, 1])  # The second reuses traces of the first.
def test_a_line_in_a_branch_is_only_guarded(code, label):
    outcome = everything(code, 1, label)
    assert code.named(outcome.lines) == ALWAYS
    assert code.named(outcome.guarded_lines) == LARGE | {"common", "no turns"}


@pytest.mark.parametrize(("first", "taken"), [(1, {"common"}), (500, LARGE)])
def test_following_the_branches_gives_the_lines_that_the_values_took(code, first, taken):
    assert code.named(everything(code, first, branches=True).lines) == ALWAYS | taken


def test_eager_code_reports_each_calls_own_lines(code):
    large, small = {"large", "jitted", "cached"}, {"small"}
    for first, expected in [(500, large), (1, small), (600, large)]:
        assert code.named(code("eagerly", {"x": tensor([first])}, trace=True).lines) == expected
