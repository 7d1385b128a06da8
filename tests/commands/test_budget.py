"""A budget that ends while releases are still being read."""

import time

import pytest

import kerneldiff
from kerneldiff.options import UNREAD
from tests.support.fixtures import write_files

PYTHON = "import numpy as np\ndef f(x):\n    return np.log(x + 1e-6)\n"
CUDA = "__global__ void f(float* x) { x[0] = rsqrtf(x[0] + 1e-6f); }\n"


def unread(report):
    return {one.what for one in report.skipped if one.why == UNREAD}


@pytest.mark.parametrize(("path", "text"), [("k.py", PYTHON), ("k.cu", CUDA)])
@pytest.mark.parametrize("command", ["check", "diff"])
def test_a_static_report_says_what_was_not_read(tmp_path, command, path, text):
    write_files(tmp_path, {f"old/{path}": text.replace("e-6", "e-3"), f"new/{path}": text})
    sources = [tmp_path / "old"] * (command == "diff") + [tmp_path / "new"]
    hurried, ample = (
        getattr(kerneldiff, command)(*sources, static=True, budget=budget, cache=tmp_path / "cache")
        for budget in (1e-9, 1e3)
    )
    assert (unread(hurried), hurried.complete, hurried.changes) == ({path}, False, ())
    assert (unread(ample), ample.complete, bool(ample.changes)) == (set(), True, True)


def test_check_counts_the_definitions_that_it_did_not_examine(upstream, tmp_path):
    write_files(tmp_path, {"k.py": PYTHON + PYTHON.replace("def f", "def g")})
    report = kerneldiff.check(tmp_path, budget=1e-9, **upstream.settings)
    assert [one.what for one in report.skipped] == ["k.py", "2 definitions that may be callable"]
    assert not report.complete


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("stage", ["Fetching", "Reading"])
def test_a_history_stops_and_the_next_run_reads_the_rest(upstream, tmp_path, stage, static):
    def history(**more):
        settings = upstream.settings | {"cache": tmp_path}
        return kerneldiff.history("tinykernels", start="1.1.1", end="1.2.0", **settings | more)

    def dawdle(message):
        time.sleep(2 * message.startswith(stage))

    report = history(budget=2, progress=dawdle, static=static)
    assert (unread(report), report.complete) == ({"tinykernels 1.2.0"}, False)
    assert [one.version for one in report.releases] == ["1.1.1", "1.2.0"]
    report = history(static=True)
    assert (unread(report), report.complete, bool(report.changes)) == (set(), True, True)
