"""What a run's answer is worth, given what the trial really holds."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from accuracy.product import Run
from accuracy.trial import Sort, Trial

_REGRESSIONS = {"introduced", "worsened", "masked", "lost"}
_REPAIRS = {"fixed", "improved", "gained"}
_NO_CHANGE = re.compile(r"^(\x1b\[[\d;]*m|\s)*No change", re.MULTILINE)


class Outcome(StrEnum):
    FOUND = "found"
    SILENT = "silent"
    REVERSED = "reversed"  # A fix that is only called a regression.
    NOT_RUN = "could not run"
    QUIET = "quiet"
    FALSE_ALARM = "false alarm"


@dataclass(frozen=True, kw_only=True)
class Score:
    trial: Trial
    outcome: Outcome
    cpu_seconds: float
    only_changed: bool = False  # Found, but with no word on which side is right.
    right_suspect: bool = False
    says_no_change: bool = False
    admits_unchecked: bool = False


def score(trial: Trial, run: Run) -> Score:
    report = run.report or {}
    findings = [found for found in report.get("divergences", ()) if _counts(trial, found)]
    outcome = _outcome(trial, run, findings)
    found, silent = outcome is Outcome.FOUND, outcome is Outcome.SILENT
    statuses = {item["status"] for item in report.get("changed_code", ())}
    return Score(
        trial=trial,
        outcome=outcome,
        cpu_seconds=run.cpu_seconds,
        only_changed=found and all(finding["verdict"] == "changed" for finding in findings),
        right_suspect=found and _suspects_the_edit(trial, findings[0]),
        says_no_change=silent and bool(_NO_CHANGE.search(run.terminal)),
        admits_unchecked=silent and "unchecked" in statuses,
    )


def _counts(trial: Trial, divergence: dict[str, Any]) -> bool:
    if divergence["verdict"] == "changed":
        return bool(divergence.get("valid_input", True))
    return divergence["verdict"] in (_REPAIRS if trial.sort is Sort.FIX else _REGRESSIONS)


def _outcome(trial: Trial, run: Run, findings: list[dict[str, Any]]) -> Outcome:
    # A traceback also exits with 1, but leaves no report.
    if run.report is None:
        return Outcome.NOT_RUN
    if trial.sort is Sort.HARMLESS:
        return {0: Outcome.QUIET, 1: Outcome.FALSE_ALARM}.get(run.exit_code, Outcome.NOT_RUN)
    if findings and (run.exit_code == 1 or trial.sort is Sort.FIX):
        return Outcome.FOUND
    if run.exit_code == 1 and trial.sort is Sort.FIX:
        return Outcome.REVERSED
    return Outcome.SILENT if run.exit_code == 0 else Outcome.NOT_RUN


def _suspects_the_edit(trial: Trial, finding: dict[str, Any]) -> bool:
    if not trial.path or not finding["causes"]:
        return False
    cause, (first, last) = finding["causes"][0], trial.lines
    # An sdist may keep the package under src/.
    return f"/{cause['path']}".endswith(f"/{trial.path}") and first <= cause["line"] <= last
