"""A release tries to reach files, listeners and processes that these tests made."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kerneldiff.running import sandbox
from tests.running.helpers import call, eventually, is_running, local_runner, number, site_of

ROOT = Path(__file__).parents[2]
KERNELS = """
    import os, socket, subprocess, tempfile, time
    from pathlib import Path

    def attempt(statement, **names):
        try:
            exec(statement, globals() | names)
        except (OSError, KeyError, subprocess.SubprocessError):
            return 0
        return 1

    def spawn():
        if not (child := os.fork()):
            try:
                os.setsid()
            finally:
                time.sleep(600)
        return [os.getpid(), child]

    def spin():
        while True:
            pass
"""
SEND = "socket.socket(socket.{}, socket.SOCK_DGRAM).sendto(b'x', {})"
FORBIDDEN = {
    "read a file": "Path(secret).read_text()",
    "list a folder": "os.listdir(folder)",
    "read through a link": "os.symlink(secret, 'link'); Path('link').read_text()",
    "hard-link a file": "os.link(secret, Path(folder, 'twin'))",
    "read from a child": "subprocess.run(['cat', secret], check=True)",
    "write a file": "Path(folder, 'new').write_text('x')",
    "truncate a file": "os.truncate(spare, 0)",
    "remove a file": "os.remove(spare)",
    "read the cache": "os.listdir(cache)",
    "write the cache": "Path(cache, 'new').write_text('x')",
    "write its own tree": "open(__file__, 'a').close()",
    "inherit a variable": "os.environ['A_TOKEN']",
    "read a process's variables": "Path(f'/proc/{bystander}/environ').read_bytes()",
    "read a process's arguments": "Path(f'/proc/{bystander}/cmdline').read_bytes()",
    "signal a process": "os.kill(bystander, 0)",
    "use TCP": "socket.socket().connect(('127.0.0.1', tcp))",
    "listen": "socket.socket().bind(('127.0.0.1', 0))",
    "use UDP": SEND.format("AF_INET", "('127.0.0.1', udp)"),
    "use a Unix socket": "socket.socket(socket.AF_UNIX).connect(stream)",
    "use Unix datagrams": SEND.format("AF_UNIX", "datagram"),
    "use a datagram pair": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', datagram)",
}
ALLOWED = {
    "use its scratch folder": "os.mkdir('a'); Path('a/b').write_text('x'); os.rename('a/b', 'c')",
    "use a temporary file": "tempfile.TemporaryFile().write(b'x')",
    "read its own files": "Path(__file__).read_text()",
    "run a program": "subprocess.run(['true'], check=True)",
    "count cores": "Path('/proc/cpuinfo').read_text(); Path('/proc/self/status').read_text()",
}


@pytest.fixture(scope="module")
def names():
    """The things to reach for. The folder's path is short, as a Unix socket's must be."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("A_TOKEN", "secret")
        paths = {name: f"{folder}/{name}" for name in ("secret", "spare", "stream", "datagram")}
        for name in ("secret", "spare"):
            Path(paths[name]).write_text("secret")
        udp.bind(("127.0.0.1", 0))
        stream.bind(paths["stream"])
        stream.listen()
        datagram.bind(paths["datagram"])
        ports = {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
        cache = Path(folder, "cache")
        yield paths | ports | {"folder": folder, "cache": str(cache), "bystander": bystander.pid}


@pytest.fixture(scope="module")
def attempt(names):
    with (
        local_runner(cache=Path(names["cache"])) as confined,
        local_runner(cache=Path(names["cache"]), sandbox=False) as free,
    ):
        assert (confined.sandbox, free.sandbox) == ("landlock+seccomp", "off")

        def succeeds(statement, runner=confined):
            calls = [call("attempt", statement=statement, **names)]
            return number(runner.run(site_of(runner, KERNELS), runner.sandbox, calls)[0])

        succeeds.freely = lambda statement: succeeds(statement, free)
        yield succeeds


@pytest.mark.parametrize("what", FORBIDDEN)
def test_a_release_cannot(attempt, what):
    assert not attempt(FORBIDDEN[what])
    assert attempt.freely(FORBIDDEN[what]) == (what != "inherit a variable")


@pytest.mark.parametrize("what", ALLOWED)
def test_a_release_can(attempt, what):
    assert attempt(ALLOWED[what])


def test_modes_and_times_of_files_stay_as_they_are(attempt, names):
    before = Path(names["secret"]).stat()
    attempt("os.chmod(secret, 0o777); os.utime(secret, (0, 0))")
    after = Path(names["secret"]).stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


def test_the_rules_for_a_gpu_allow_its_driver_and_compiler_but_no_network(names, tmp_path):
    script = f"""
import os, socket, subprocess, sys
open(f"/proc/self/task/{{os.getpid()}}/comm", "w").close()
own = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
own.bind("own")
own.listen()
open("a.c", "w").write("int f(void) {{ return 7; }}")
if os.path.exists("/usr/bin/gcc"):
    subprocess.run(["gcc", "-shared", "-fPIC", "a.c", "-o", "a.so"], check=True)
    assert __import__("ctypes").CDLL("./a.so").f() == 7
for statement in {[text for what, text in FORBIDDEN.items() if what.startswith("use ")]}:
    try:
        exec(statement, globals() | {names})
    except OSError:
        continue
    sys.exit(statement)
"""
    python = [sys.executable, "-S", "-c", script]
    command = sandbox.confined(python, map(Path, {sys.prefix, sys.base_prefix}), [tmp_path], "gpu")
    variables = sandbox.clean_variables(tmp_path, tmp_path, "gpu")
    subprocess.run(command, cwd=tmp_path, env=variables, check=True)


def test_without_landlock_nothing_runs_unless_asked():
    program = """
import errno, pyseccomp
from tests.running.helpers import local_runner, site_of
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), 444)  # As a kernel without Landlock answers.
rules.load()
site_of(local_runner(sandbox=False), "")
print("free")
site_of(local_runner(), "")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT, check=False
    )
    assert done.stdout == "free\n"
    assert "CouldNotCheck: there is no sandbox on this machine" in done.stderr
    assert "--no-sandbox" in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind(ending, tmp_path):
    program = f"""
import signal
from tests.running.helpers import call, local_runner, site_of
signal.signal(signal.SIGINT, signal.default_int_handler)
with local_runner() as runner:
    site = site_of(runner, {KERNELS!r})
    print(*runner.run(site, "code", [call("spawn")])[0].outputs["0"].data, flush=True)
    runner.run(site, "code", [call("spin")])
"""
    with subprocess.Popen(
        [sys.executable, "-c", program],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as main:
        pids = [int(word) for word in main.stdout.readline().split()]
        running = [is_running(pid) for pid in pids], len(list(tmp_path.iterdir()))
        main.send_signal(ending)
    assert running == ([True, True], 1)
    eventually(lambda: not any(map(is_running, pids)) and not any(tmp_path.iterdir()))
