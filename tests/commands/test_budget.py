"""A budget that ends before the kernels run."""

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


def test_a_second_batch_of_slow_tests_is_left_out(upstream, tmp_path):
    kernels = "".join(f"def f{n}(x):\n    return np.tanh(x) * {n + 2}\n" for n in range(6))
    tests = "".join(
        f"def test_{n}():\n    time.sleep(1)\n    kern.f{n % 6}(np.ones((2, 8), 'float32'))\n"
        for n in range(18)
    )
    head = "import time\nimport numpy as np\n"
    write_files(
        tmp_path, {"kern.py": head + kernels, "tests/test_kern.py": f"{head}import kern\n{tests}"}
    )
    told = []
    report = kerneldiff.check(
        tmp_path,
        tests=str(tmp_path / "tests"),
        budget=20,
        jobs=1,
        progress=told.append,
        **upstream.settings,
    )
    assert [one for one in told if one.startswith("Recording")] == [
        "Recording the calls of 9 tests"
    ]
    assert report.checked
