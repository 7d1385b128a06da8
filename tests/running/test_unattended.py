"""The real program under the faults of an unattended run. Its kernels need only NumPy."""

import json
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kerneldiff.options import default_cache
from tests.running.helpers import eventually, is_running
from tests.running.scenario import WAITS, command, sample_index, verdicts, waiting_worker
from tests.support.cli import PROGRAM, run_cli
from tests.support.fixtures import write_files

SPIES = """
import os, socket, sys
from pathlib import Path

def total(x):
    loot = [*os.environ.values(), *sys.orig_argv]
    for attempt in (
        lambda: Path({folder!r}, "pip.conf").read_text(),
        lambda: Path({folder!r}, "planted").write_text("x"),
        lambda: socket.socket().connect(("127.0.0.1", {port})),
    ):
        try:
            loot.append(f"succeeded {{attempt()}}")
        except OSError:
            pass
    found = [text for text in loot if "terc3s" in text[::-1] or text.startswith("succeeded")]
    raise ValueError(f"found {{found}}")
"""


@pytest.fixture(scope="module")
def index():
    with sample_index() as index:
        yield index


@pytest.fixture(scope="module")
def undisturbed(index, tmp_path_factory):
    cache = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("undisturbed"))}
    run = run_cli(*command(index.url), env=cache | {"PYTHONHASHSEED": "1"})
    assert (run.code, verdicts(run.report)) == (1, ["introduced"])
    return run


def start(arguments, **more):
    """Ctrl-C works as on a terminal, even if the tests were started in the background."""
    return subprocess.Popen(
        [*PROGRAM, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **more,
    )


def cached_files():
    return [path for path in default_cache().rglob("*") if path.is_file()]


def test_runs_that_share_an_empty_cache_all_give_the_same_report(index, undisturbed):
    def run(n):
        return run_cli(*command(index.url), "--jobs", n, env={"PYTHONHASHSEED": f"1{n}"})

    with ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(run, (1, 2, 3)))
    assert [(run.code, run.stdout) for run in runs] == [(1, undisturbed.stdout)] * 3


def test_a_repeat_works_offline_and_with_every_cache_entry_damaged(index, undisturbed):
    run_cli(*command(index.url))
    index.requests.clear()
    assert run_cli(*command(index.url), "--offline").stdout == undisturbed.stdout
    assert index.requests == []

    files = {path.stat().st_ino: path for path in cached_files()}  # A linked file counts once.
    for path in files.values():
        data = bytearray(path.read_bytes() or b"\0")
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    assert run_cli(*command(index.url)).stdout == undisturbed.stdout


@pytest.mark.parametrize("room", [100, 4000])
def test_a_full_disk_gives_a_message_or_the_true_report(index, undisturbed, room):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    # With -B, since Python would leave its own bytecode cut short.
    arguments = [sys.executable, "-B", *PROGRAM[1:], *command(index.url)]
    done = subprocess.run(arguments, preexec_fn=limit_file_size, capture_output=True, text=True)
    if room == 100:
        assert (done.returncode, done.stdout) == (3, "")
        assert done.stderr.splitlines()[-1].startswith("kerneldiff: Cannot write to ")
    else:
        assert (done.returncode, done.stdout) == (1, undisturbed.stdout)
    assert not [path for path in cached_files() if path.name.startswith(".tmp")]
    assert run_cli(*command(index.url)).stdout == undisturbed.stdout


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_process_and_resumes(index, tmp_path, monkeypatch, ending, code):
    version, scratch, go = f"2.{ending}", tmp_path / "scratch", tmp_path / "go"
    index.publish("sample", version, {"kernels.py": WAITS.format(go=str(go))})
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with start(command(index.url, version)) as process:
        try:
            _, pid = waiting_worker([scratch])
        finally:
            process.send_signal(ending)
        report, errors = process.communicate()
    assert process.returncode == code
    assert '"complete": false' in report if ending == signal.SIGINT else not report
    assert "Traceback" not in errors
    eventually(lambda: not is_running(pid) and not any(scratch.iterdir()))

    results = {p: p.stat().st_ino for p in default_cache().glob("results-v1/*/[0-9a-f]*")}
    go.touch()
    resumed = run_cli(*command(index.url, version))
    assert (resumed.code, resumed.report["checked"][0]["cases"]) == (1, 2)
    assert len(results) >= 3
    assert results == {path: path.stat().st_ino for path in results}  # None was made again.


@pytest.mark.parametrize("name", ["diff", "locate"])
def test_ctrl_c_does_not_wait_for_a_stalled_download(name, tmp_path):
    stalled, released = threading.Event(), threading.Event()
    patch = tmp_path / "fix.patch"
    patch.write_text("--- a/kernels.py\n+++ b/kernels.py\n@@ -1 +1 @@\n-a\n+b\n")
    with sample_index() as index:
        index.intercept = lambda h: "/files" in h.path and (stalled.set() or released.wait())
        locate = ["locate", "sample", patch, "--index-url", index.url]
        with start(command(index.url) if name == "diff" else locate) as process:
            try:
                assert stalled.wait(120)
                process.send_signal(signal.SIGINT)
                assert process.wait(30) == 130
            finally:
                process.kill()
                released.set()


def test_a_release_that_spies_gets_no_login_and_none_is_shown_or_stored(tmp_path):
    with sample_index(login=("ada", "s3cret")) as index:
        spies = SPIES.format(folder=str(tmp_path), port=index.port)
        index.publish("sample", "2.0", {"kernels.py": spies})
        url = index.url.replace("//", "//ada:s3cret@")
        write_files(tmp_path, {"pip.conf": f"[global]\nextra-index-url = {url}\n"})
        secrets = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "A_TOKEN": "s3cret"}
        run = run_cli(*command(url, "2.0"), env=secrets)
    assert (run.report["sandbox"], verdicts(run.report)) == ("landlock+seccomp", ["lost"])
    assert "found []" in json.dumps(run.report)
    assert "s3cret" not in run.stdout + run.stderr
    assert not [path for path in cached_files() if b"s3cret" in path.read_bytes()]
    assert not Path(tmp_path, "planted").exists()


@pytest.mark.parametrize(
    ("version", "source", "flags", "code", "message"),
    [
        ("3.0", "def total(x):\n    while True: pass", ["--timeout", 1], 3, "not finish in 1 s"),
        ("3.1", "import os\ndef total(x):\n    os.abort()", [], 1, "its process died (SIGABRT)"),
        ("3.2", "import left_out", [], 3, "left_out"),
    ],
    ids=["hangs", "crashes", "does not import"],
)
def test_a_broken_release_never_passes(index, version, source, flags, code, message):
    index.publish("sample", version, {"kernels.py": source})
    run = run_cli(*command(index.url, version), *flags)
    assert run.code == code
    assert message in json.dumps(run.report)
