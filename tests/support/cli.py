"""Runs the real `kerneldiff` program in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

PROGRAM = (sys.executable, "-m", "kerneldiff")


@dataclass(frozen=True)
class Run:
    code: int
    stdout: str
    stderr: str

    @property
    def report(self):
        """Standard output as strict JSON."""
        assert self.stdout, f"no report; exit code {self.code}:\n{self.stderr}"
        return json.loads(self.stdout, parse_constant=_refuse)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def run_cli(*arguments, cwd=None, env=None, timeout=600):
    """`env` is added to this process's environment."""
    inherited = {k: v for k, v in os.environ.items() if k not in {"FORCE_COLOR", "COLUMNS"}}
    done = subprocess.run(
        [*PROGRAM, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        cwd=cwd,
        env=inherited | (env or {}),
        timeout=timeout,
        check=False,
    )
    return Run(done.returncode, done.stdout, done.stderr)
