"""More cores change how soon a report comes, and nothing in it."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kerneldiff
from kerneldiff.engine import checking
from tests.engine.modules import findings, write_pair
from tests.running.helpers import eventually, is_running
from tests.running.scenario import waiting_worker
from tests.running.test_unattended import start

FEW = """
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)
    def softplus(x):
        return np.logaddexp(x, 0)
    def _bent(x, code):
        return np.sin(x) / 4 if code * 7 == 4011 else x
    def ripple(x):
        return _bent(x, 573) * 0.5
"""
EDITS = (" - x.max(axis=-1, keepdims=True)", "", "(x, 0)", "(0, x)", "/ 4", "* 0.25")
# Its first case that is not the ordinary one waits for the file `go`.
HELD = """
    def held(x):
        while abs(x).max() > 20 and not os.path.exists({go!r}):
            open("waiting", "w").write(str(os.getpid()))
            time.sleep(0.05)
        return np.cos(x) / 4
"""


def waves(count):
    return "".join(
        f"    def wave_{n}(x):\n        return _bent(x * {n}, 1) / 4\n" for n in range(count)
    )


@pytest.fixture
def held(tmp_path, monkeypatch):
    """A pair, the file that lets its slow kernel go on, and the folder of its workers."""
    go, scratch = tmp_path / "go", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield write_pair(tmp_path, FEW + HELD.format(go=str(go)), *EDITS), go, scratch
    go.touch()


def checker_above(pid):
    while "checkers.serving" not in Path(f"/proc/{pid}/cmdline").read_text():
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid


def test_many_jobs_give_the_report_of_one_and_judge_in_other_processes(tmp_path, monkeypatch):
    pair = write_pair(tmp_path, FEW + waves(24), *EDITS)

    def diff(jobs):
        settings = {"python": sys.executable, "cache": tmp_path / str(jobs)}
        return kerneldiff.diff(*pair, jobs=jobs, repro=tmp_path / "scripts", **settings)

    one = diff(1)
    assert findings(one) == {("softmax", "forward", "introduced")}
    monkeypatch.setattr(checking, "check_entry", lambda task: pytest.fail("judged here"))
    assert diff(5) == one


def test_a_slow_kernel_holds_up_no_other_kernels_second_look(held):
    pair, go, _ = held
    begun = []

    def progress(text):
        begun.append(text.rpartition(" ")[2])
        if begun.count("kernels.softmax") == 2:
            go.touch()

    report = kerneldiff.diff(*pair, python=sys.executable, jobs=3, timeout=20, progress=progress)
    assert not report.skipped
    assert "kernels.held" in {one.entry for one in report.checked}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_check_is_made_again_when_its_process_is_killed(held):
    pair, go, scratch = held
    with ThreadPoolExecutor(1) as threads:
        run = threads.submit(kerneldiff.diff, *pair, python=sys.executable, jobs=4)
        try:
            os.kill(checker_above(waiting_worker([scratch])[1]), signal.SIGKILL)
        finally:
            go.touch()
    assert run.result() == kerneldiff.diff(*pair, python=sys.executable, jobs=1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_checker(held, ending, code):
    pair, _, scratch = held
    flags = ("--python", sys.executable, "--jobs", 4, "--format", "json")
    with start(["diff", *pair, *flags]) as process:
        try:
            worker = waiting_worker([scratch])[1]
            checker = checker_above(worker)
        finally:
            process.send_signal(ending)
        report, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (code, False)
    eventually(lambda: not (is_running(checker) or is_running(worker) or any(scratch.iterdir())))
    if ending == signal.SIGINT:  # What the slow kernel's check had by then was handed in.
        assert "kernels.held" in {one["entry"] for one in json.loads(report)["checked"]}
