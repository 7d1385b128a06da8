"""What differs on older Linux, macOS and Windows, as far as this machine can stand in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kerneldiff.errors import CouldNotCheck
from kerneldiff.running import sandbox, seatbelt
from kerneldiff.worker.supervisor import resident_by_ps
from tests.support.fixtures import write_files

MOVES = """
    import os

    def move(what):
        os.makedirs(f"{what}/folder")
        with open(f"{what}/file", "w") as file:
            file.write("7")
        os.replace(f"{what}/{what}", f"moved-{what}")
        return int(open("moved-file").read()) + os.path.exists("file/file")
"""


def run(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, capture_output=True, text=True, cwd=root, check=False)


def test_under_landlocks_first_abi_a_file_moves_and_a_refusal_is_no_crash():
    done = run(f"""
from landlock import FSAccess, Ruleset
from tests.running.helpers import call, local_runner, number, site_of
with local_runner() as runner:
    site = site_of(runner, {MOVES!r})
    Ruleset(FSAccess.MAKE_BLOCK).apply()  # Any rules that lack REFER forbid such moves.
    file, folder = runner.run(site, "code", [call("move", what=w) for w in ("file", "folder")])
print(number(file), folder.status)
""")
    assert done.stdout == "7 unavailable\n", done.stderr


def test_windows_is_told_what_to_use(tmp_path):
    kernel = "import jax.numpy as jnp\n\ndef decay(x):\n    return jnp.exp({})\n"
    write_files(tmp_path, {"old.py": kernel.format("x"), "new.py": kernel.format("2 * x")})
    program = """
import os, signal, sys, types
sys.modules["resource"] = None
del os.sysconf, os.killpg, signal.SIGKILL, signal.SIGHUP
from kerneldiff.__main__ import main
from kerneldiff.running import local
local.sys = types.SimpleNamespace(platform="win32")
sys.exit(main())
"""
    done = run(program, "diff", tmp_path / "old.py", tmp_path / "new.py", "--no-sandbox")
    assert done.returncode == 3
    assert "use WSL 2, or --static" in " ".join((done.stdout + done.stderr).split())
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
def test_memory_is_measured_without_proc():
    program = "held = b'x' * (80 << 20); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], start_new_session=True, **pipes) as one:
        one.stdout.readline()
        held = resident_by_ps(os.getpgid(one.pid))
        one.communicate(b"\n")
    assert 80 <= held >> 20 < 120


def test_on_a_mac_a_sandbox_that_confines_nothing_is_refused(tmp_path, monkeypatch):
    program = tmp_path / "sandbox-exec"
    program.write_text('#!/bin/bash\nwhile [[ $1 == -* ]]; do shift 2; done\nexec "$@"')
    program.chmod(0o755)
    monkeypatch.setattr(seatbelt, "PROGRAM", str(program))
    monkeypatch.setattr(sandbox, "MECHANISM", "seatbelt")
    with pytest.raises(CouldNotCheck, match="failed its trial: a file was read"):
        sandbox.require_sandbox.__wrapped__()
