"""Worker processes: what they survive, and what is not run twice."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options
from kerneldiff.running.results import Results
from kerneldiff.worker.protocol import Call, Target, Tensor
from tests.running.helpers import (
    call,
    eventually,
    is_running,
    local_runner,
    number,
    release,
    site_of,
)

KERNELS = """
    import os, signal, sys, time
    poisoned = False

    def pid(tag=0): return os.getpid()
    def double(x): return 2 * x
    def refuse(): raise ValueError("no")
    def segfault(tag=0): os.kill(os.getpid(), signal.SIGSEGV)
    def leave(): os._exit(3)
    def hang(tag=0): time.sleep(600)
    def arguments(): return len(sys.argv)
    def hoard(): return [bytearray(b"x") * (400 << 20), time.sleep(600)]
    def random(tag=0): return int.from_bytes(os.urandom(6), "little")
    def line(): return sys._getframe().f_code.co_filename == __file__

    def share():
        held = bytearray(b"x") * (120 << 20)
        for _ in range(3):
            if not os.fork():
                time.sleep(1)
                os._exit(0)
        return sum(os.wait()[1] == 0 for _ in range(3))

    def chatter():
        print("noise" * 100_000, flush=True)
        print("noise" * 100_000, file=sys.stderr)
        return 1

    def flood():
        while True:
            os.write(1, bytes(1 << 20))

    def poison():
        global poisoned
        poisoned = True
        return 0

    def victim():
        return segfault() if poisoned else 7

    def write_everywhere(data):
        for descriptor in range(3, 200):
            try:
                os.write(descriptor, bytes(data))
            except OSError:
                pass
        hang()
"""


@pytest.fixture(scope="module")
def run():
    with local_runner(memory=0.3) as runner:
        site = site_of(runner, KERNELS)
        yield lambda *calls: runner.run(site, "code", calls)


def test_a_batch_runs_in_order_in_one_warm_process(run):
    x = np.arange(300_000, dtype=np.float32)
    first, doubled, refused = run(
        call("pid"), call("double", x=Tensor(x, "float32")), call("refuse")
    )
    np.testing.assert_array_equal(doubled.outputs["0"].data, 2 * x)
    assert (refused.status, refused.message) == ("refused", "ValueError: no")
    assert number(run(call("pid", tag=1))[0]) == number(first)


def test_a_release_sees_no_arguments_its_own_file_name_and_may_print(run):
    assert [number(o) for o in run(call("arguments"), call("line"), call("chatter"))] == [1, 1, 1]


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (call("segfault"), "crashed", "its process died (SIGSEGV)"),
        (call("leave"), "crashed", "its process exited with status 3"),
    ],
)
def test_a_death_costs_only_its_own_call(run, fault, status, message):
    lost, after = run(fault, call("double", x=len(message)))
    assert (lost.status, lost.message) == (status, message)
    assert number(after) == 2 * len(message)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (call("hoard"), "it needs over 0.3 GiB of memory"),
        (call("flood"), "it printed over 256 MiB"),
        (call("write_everywhere", data=[1] + [0] * 8), "its process sent a malformed reply"),
        (call("write_everywhere", data=[255] * 8), "its result is over 256 MiB"),
    ],
)
def test_passing_a_limit_is_no_verdict_on_the_kernel(run, fault, message):
    lost, after = run(fault, call("double", x=-len(message)))
    assert (lost.status, lost.message) == ("unavailable", message)
    assert number(after) == -2 * len(message)


@pytest.mark.skipif(not Path("/proc/self/smaps_rollup").exists(), reason="needs Linux 4.14")
def test_memory_that_forks_share_counts_once(run):
    assert number(*run(call("share"))) == 3


def test_a_crash_that_a_fresh_process_does_not_repeat_is_not_reported(run):
    assert number(run(call("poison"), call("victim"))[1]) == 7


def test_calls_that_only_die_are_given_up_but_not_those_of_another_dtype(run):
    dying = [call("segfault", tag=Tensor(np.full(1, n), "int64")) for n in range(5)]
    outcomes = run(*dying, call("segfault", tag=Tensor(np.ones(1), "float64")))
    assert [o.status for o in outcomes] == ["crashed"] * 4 + ["unavailable", "crashed"]


def test_a_timeout_is_not_kept_and_a_target_that_only_hangs_is_given_up():
    with local_runner(timeout=0.5) as runner:
        site = site_of(runner, KERNELS)
        outcomes = runner.run(site, "code", [call("hang", tag=n) for n in range(3)])
    assert [outcome.status for outcome in outcomes] == ["timeout"] * 3
    assert (outcomes[0].message, runner.troubled) == ("it did not finish in 0.5 s", True)
    assert outcomes[2].message.startswith("not tried after 2 calls in a row")
    with local_runner() as runner:
        site = site_of(runner, "def hang(tag): return 5")
        assert number(runner.run(site, "code", [call("hang", tag=0)])[0]) == 5
        [absent] = runner.run(site, "code", [Call(Target("absent", "f", "numpy"), {})])
    assert (absent.status, runner.troubled) == ("unavailable", False)


def test_outcomes_are_kept_by_code_and_redone_when_damaged():
    def draw(code, **options):
        with local_runner(**options) as runner:
            return number(runner.run(site_of(runner, KERNELS), code, [call("random")])[0])

    cache = Options().cache
    first = draw("a")
    for tree in (cache / "trees-v1").iterdir():
        tree.rename(cache / tree.name)
    assert draw("a") == first
    assert not any((cache / "trees-v1").iterdir())
    assert len({first, draw("b"), draw("a", numerics="tpu")}) == 3
    for entry in [*cache.glob("results-v1/*/*"), *cache.glob("bytecode-v1/*/*/*")]:
        entry.write_bytes(entry.read_bytes()[:-1] + b"\x7f")
    assert draw("a") != first


def test_equal_calls_in_flight_run_once(run):
    with ThreadPoolExecutor(6) as threads:
        batches = threads.map(lambda _: run(*[call("random", tag=1)] * 2), range(6))
    assert len({number(outcome) for batch in batches for outcome in batch}) == 1


def test_idle_workers_are_few_and_none_outlives_the_runner():
    with local_runner(jobs=1, memory=1) as runner:
        sites = [site_of(runner, f"{KERNELS}\n    version = {n}") for n in range(4)]
        pids = [number(runner.run(s, str(n), [call("pid")])[0]) for n, s in enumerate(sites)]
        assert [is_running(pid) for pid in pids] == [False, True, True, True]
        again = [number(runner.run(s, f"2{n}", [call("pid")])[0]) for n, s in enumerate(sites)]
        assert again[1:3] == pids[1:3]  # A second round does not evict each just before its turn.
    assert not any(map(is_running, pids + again))


def test_a_worker_with_variables_of_its_own_is_the_first_to_go():
    calls = [call("pid"), replace(call("pid"), environment={"QUICK": "1"})] * 2
    with local_runner(jobs=1, memory=1) as runner:
        sites = [site_of(runner, f"{KERNELS}\n    version = {n // 2}") for n in range(4)]
        pids = [number(runner.run(sites[n], str(n), [calls[n]])[0]) for n in range(4)]
        assert [is_running(pid) for pid in pids] == [True, False, True, True]


def test_a_free_core_gets_a_second_worker_and_closing_stops_the_first():
    with ThreadPoolExecutor(1) as threads, local_runner() as runner:
        site = site_of(runner, KERNELS)
        hanging = threads.submit(runner.run, site, "code", [call("pid"), call("hang")])
        eventually(lambda: any(Options().cache.glob("results-v1/*/[0-9a-f]*")))
        second = number(runner.run(site, "code", [call("pid", tag=1)])[0])
    with pytest.raises(CouldNotCheck, match="stopped"):
        hanging.result()
    with local_runner() as runner:  # What had finished was kept.
        first = number(runner.run(site, "code", [call("pid")])[0])
    assert first != second
    assert not is_running(first)


def test_a_framework_that_is_missing_is_unavailable():
    with local_runner() as runner:
        site = site_of(runner, "", files={"torch.py": "import no_such_extension"})
        [outcome] = runner.run(site, "code", [Call(Target("kernels", "f", "torch"), {})])
    assert (outcome.status, outcome.missing_module) == ("unavailable", "no_such_extension")


def test_jax_code_shares_numbers_by_program_and_overflows_by_line():
    body = "import jax.numpy as jnp\n{}def f(x):\n    return jnp.where(x < 9, jnp.exp({}), 0)\n"
    x = Tensor(np.array([1, 100], np.float32), "float32")
    plain = Call(Target("kernels", "f", "jax", "kernels.py"), {"x": x})
    hazards = replace(plain, hazards=True)
    with local_runner() as runner:
        old = site_of(runner, body.format("", "x"))
        ran, watched = runner.run(old, "old", [plain, hazards])
        moved = replace(old, release=release(body.format("\n\n", "x")))
        assert watched.overflows[0].line == 3
        assert runner.run(moved, "old", [hazards])[0].overflows[0].line == 5

        # Mark the stored numbers, to see whether they are served or computed again.
        marked = replace(ran, outputs={"0": Tensor(np.array([-1, -1], np.float32), "float32")})
        results = Results(Options())
        results.put(old, results.key(old, "old", plain), marked)
    with local_runner() as runner:
        assert runner.run(moved, "refactored", [plain])[0].outputs["0"].data.tolist() == [-1, -1]
        changed = replace(old, release=release(body.format("", "x - 1")))
        assert runner.run(changed, "changed", [plain])[0].outputs["0"].data.tolist() == [1, 0]


def test_releases_that_run_side_by_side_keep_one_copy_of_a_programs_numbers(tmp_path):
    x = Tensor(np.ones(1 << 18, np.float32), "float32")
    asked = Call(Target("kernels", "f", "jax", "kernels.py"), {"x": x}, trace=True)
    spellings = {
        "direct": "def f(x): return x + 1",
        "helped": "def g(x): return x + 1\ndef f(x): return g(x)",
    }
    with local_runner(cache=tmp_path) as runner, ThreadPoolExecutor(2) as threads:
        direct, helped = threads.map(
            lambda name: runner.run(site_of(runner, spellings[name]), name, [asked])[0], spellings
        )
    assert direct.outputs["0"] is helped.outputs["0"]
    assert [name for _, name in helped.executed] == ["f", "g"]
    assert [name for _, name in direct.executed] == ["f"]
    stored = sum(file.stat().st_size for file in tmp_path.glob("results-v1/*/*"))
    assert x.data.nbytes < stored < 2 * x.data.nbytes


@pytest.mark.parametrize(
    ("python", "message"), [("/no/such/python", "cannot run"), ("/bin/true", "not a working")]
)
def test_a_bad_python_is_bad_input(python, message):
    with local_runner(python=Path(python)) as runner, pytest.raises(InputError, match=message):
        site_of(runner, "")


def test_a_given_python_keeps_its_virtual_environment():
    with local_runner(python=Path(sys.prefix)) as runner:
        assert f"numpy=={np.__version__}" in site_of(runner, "").environment.pins


@pytest.mark.skipif(any(Path("/dev").glob("accel*")), reason="this machine has a TPU")
def test_a_missing_device_cannot_be_checked():
    with local_runner(device="tpu") as runner, pytest.raises(CouldNotCheck, match="has no TPU"):
        site_of(runner, "")
