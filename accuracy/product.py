"""The kerneldiff under measurement, known only by its command line."""

import json
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accuracy.drawing import digest
from accuracy.trial import Trial

# Far above any call's cost, so that a busy machine changes no verdict.
CALL_SECONDS = 3600


@dataclass(frozen=True, kw_only=True)
class Run:
    """What kerneldiff said. It is scored when read, so a change to scoring needs no new run."""

    exit_code: int
    cpu_seconds: float
    report: dict[str, Any] | None = None
    terminal: str = ""  # The report as a user sees it, where it passed.
    errors: str = ""


def run(command: Path, trial: Trial) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [*trial.sources, "--format", "json", "--quiet", "--timeout", str(CALL_SECONDS)]
        if trial.patch:
            Path(folder, "edit.diff").write_text(trial.patch, encoding="utf-8")
            arguments += ["--patch", "edit.diff"]
        before = _children_cpu()
        # A second worker would spend CPU time on importing the same framework again.
        done = _call(folder, command, "diff", *arguments, "--jobs", "1")
        cpu_seconds = round(_children_cpu() - before, 1)
        if done.returncode == 130:
            raise KeyboardInterrupt
        try:
            report = json.loads(done.stdout)
        except ValueError:
            report = None
        terminal = ""
        if report and done.returncode == 0:
            Path(folder, "report.json").write_text(done.stdout, encoding="utf-8")
            drawn = _call(folder, command, "render", "report.json", "--format", "terminal")
            drawn.check_returncode()
            terminal = drawn.stdout
    return Run(
        exit_code=done.returncode,
        cpu_seconds=cpu_seconds,
        report=report,
        terminal=terminal,
        errors=done.stderr[-2000:],
    )


def version(command: Path) -> str | None:
    """The commit of the checkout that holds the command, with a digest of edits to the product."""
    head = _call(command.parent, "git", "rev-parse", "--short=7", "HEAD")
    if head.returncode:
        return None
    edits = _call(command.parent, "git", "diff", "HEAD", "--", ":/kerneldiff", ":/rules").stdout
    return head.stdout.strip() + (f"+{digest(edits)[:6]}" if edits else "")


def _call(folder: str | Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, errors="replace")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
