"""A probe that needs no framework, in a real worker."""

from dataclasses import replace

from tests.running.helpers import call, local_runner, site_of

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
