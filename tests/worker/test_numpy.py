"""Code that needs no framework, in a real worker."""

from dataclasses import replace

import pytest

from kerneldiff.worker.protocol import Invocation, laid_out
from tests.running.helpers import call, local_runner, site_of
from tests.worker.sample import Sample, result, tensor, values

X = {"x": tensor([2**-12, 3])}
SOURCE = """
def helper(): return 1.0
def unused(): return 2.0
def kernel(): return helper()
"""


def test_the_functions_that_ran_are_reported_on_request():
    plain = call("kernel")
    with local_runner() as runner:
        untraced, traced = runner.run(
            site_of(runner, SOURCE), "", [plain, replace(plain, trace=True)]
        )
    assert traced.executed == (("kernels.py", "helper"), ("kernels.py", "kernel"))
    assert untraced.executed == ()
    assert (list(traced.lines), untraced.lines) == (["kernels.py"], {})


@pytest.fixture(scope="module")
def plain():
    with local_runner() as runner:
        yield Sample(runner, "numpy", "plain.py")


def test_a_variable_reaches_the_import_and_no_other_call(plain):
    assert result(plain("scaled", {"x": tensor(1)})) == 1
    assert result(plain("scaled", {"x": tensor(2)}, environment={"SAMPLE_FACTOR": "3"})) == 6
    assert result(plain("scaled", {"x": tensor(4)})) == 4


def test_float64_lifts_casts_or_says_that_it_cannot(plain):
    assert result(plain("rounds", X, float64=True))[0] == 1 + 2**-12
    assert result(plain("rounds", X))[0] == 1
    assert plain("rounds_by_name", X, float64=True).status == "unavailable"


def test_a_strided_argument_may_be_written_into(plain):
    outcome = plain("doubles_in_place", {"x": laid_out(tensor([[1, 2], [3, 4]]), "sliced")})
    assert values(outcome.outputs) == {"0": [[2, 4], [6, 8]], "1": [4, 1]}
    assert (outcome.overwritten, outcome.backend) == (("x",), "numpy")


def test_a_method_gives_the_state_that_it_leaves(plain):
    x = {"x": tensor([1, 2])}
    settings = {"construct": {"start": 0.5}, "method": "add", "before": (Invocation(x, "add"),)}
    assert values(plain("Total", x, **settings).outputs) == {"state.total": [2.5, 4.5]}
