"""A real Dask scheduler and two workers on loopback, each with a cache of its own."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client

from kerneldiff.errors import CouldNotCheck
from kerneldiff.worker import wire
from kerneldiff.worker.protocol import Tensor
from tests.running.helpers import call, eventually, is_running, local_runner, site_of
from tests.running.scenario import WAITS, command, sample_index, verdicts, waiting_worker
from tests.support.cli import run_cli

KERNELS = """
    import numpy as np

    def exp(x): return np.exp(x)
    def refuse(): raise ValueError("no")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    processes = {}

    def start(name, program, *arguments):
        home = folder / name
        home.mkdir()
        processes[home] = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{program}", "--host", "127.0.0.1",
             "--no-dashboard", "--dashboard-address", "127.0.0.1:0",
             "--scheduler-file", folder / "address", *arguments],
            env=os.environ | {"XDG_CACHE_HOME": str(home), "TMPDIR": str(home)},
            stderr=subprocess.DEVNULL,
        )  # fmt: skip

    try:
        start("scheduler", "scheduler", "--port", "0")
        eventually(
            lambda: (
                (folder / "address").exists() and (folder / "address").read_text()[-2:].count("}")
            )
        )
        address = json.loads((folder / "address").read_text())["address"]
        for name in ("a", "b"):
            start(name, "worker", "--no-nanny", "--nthreads", "1")
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def test_outcomes_equal_the_local_ones(cluster):
    calls = [call("exp", x=Tensor(np.linspace(0, n, 9), "float64")) for n in range(40)]
    answers = []
    for scheduler in (None, cluster[0]):
        with local_runner(scheduler=scheduler) as runner:
            site = site_of(runner, KERNELS)
            answers.append(wire.encode(runner.run(site, str(scheduler), [*calls, call("refuse")])))
    assert answers[0] == answers[1]


def test_gpu_tasks_need_a_worker_that_declares_one(cluster):
    with (
        local_runner(scheduler=cluster[0], device="gpu", timeout=0.1) as runner,
        pytest.raises(CouldNotCheck, match='no worker that declares --resources "GPU=1"'),
    ):
        site_of(runner, "")


def test_a_scheduler_that_does_not_answer_cannot_be_checked():
    with socket.socket() as closed, pytest.raises(CouldNotCheck, match="cannot reach"):
        closed.bind(("127.0.0.1", 0))
        local_runner(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}", timeout=0.3)


def test_the_report_equals_the_local_one_also_when_a_worker_is_killed(cluster, tmp_path):
    address, processes = cluster

    def run(cache, *flags):
        arguments = command(index.url, "2.0")
        return run_cli(*arguments, *flags, env={"XDG_CACHE_HOME": str(tmp_path / cache)})

    with sample_index() as index, ThreadPoolExecutor(1) as threads:
        index.publish("sample", "2.0", {"kernels.py": WAITS.format(go=str(tmp_path / "go"))})
        spread = threads.submit(run, "spread", "--scheduler", address)
        try:
            home, pid = waiting_worker(processes)
            processes[home].kill()
            eventually(lambda: not is_running(pid))
        finally:
            (tmp_path / "go").touch()
        spread, local = spread.result(), run("local")
    assert (local.code, verdicts(local.report)) == (1, ["introduced"])
    assert (spread.code, spread.stdout) == (local.code, local.stdout)
    assert not (tmp_path / "spread" / "kerneldiff" / "trees-v1").exists()  # Nothing ran here.
