"""The report as SARIF 2.1.0, for code scanning."""

import hashlib
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain
from typing import Any
from urllib.parse import quote

from kerneldiff.judging import (
    IMPROVEMENTS,
    failures,
    figures,
    fingerprint,
    is_complete,
    is_regression,
    quantity,
)
from kerneldiff.model import ClaimStatus, Divergence, Report, Verdict, Watched
from kerneldiff.report.json import dump
from kerneldiff.report.untrusted import one_line

Json = dict[str, Any]

_VERDICTS = {
    Verdict.INTRODUCED: "A kernel is now wrong",
    Verdict.WORSENED: "A wrong kernel is now clearly worse",
    Verdict.MASKED: "A NaN or Inf became a finite result that is not right",
    Verdict.LOST: "A kernel now refuses or crashes",
    Verdict.CHANGED: "A kernel's results changed, and no oracle can say which side is right",
    Verdict.FIXED: "A wrong kernel is now right",
    Verdict.IMPROVED: "A wrong kernel is now clearly better",
    Verdict.GAINED: "A kernel now runs an input that it refused",
    Verdict.PRESENT: "A kernel is wrong",
}


@dataclass(frozen=True, kw_only=True)
class _Result:
    rule: str
    description: str
    level: str
    text: str
    identity: tuple[str | None, ...]  # No line, release or figure: these drift.
    name: str = ""
    path: str | None = None
    line: int | None = None


def draw(report: Report) -> str:
    """Code scanning replaces a category's alerts with each upload, so each package has its own.

    A package with nothing new, or that could not be checked, gets no run: its alerts stand.
    """
    failing = failures(report)
    by_package: dict[str, list[Watched]] = defaultdict(list)
    for watched in report.watched:
        by_package[watched.package].append(watched)
    runs, gaps = [], _gaps(report)
    for package, turns in by_package.items():
        results = [
            _on_pin(result, watched)
            for watched in turns
            if watched.report
            for result in _results(watched.report, True, failing)
        ]
        own_gaps = [gap for w in turns if w.report for gap in _gaps(w.report)]
        own_gaps += [f"{package}: {notice}" for w in turns for notice in w.notices]
        complete = all(w.report and w.report.complete for w in turns)
        if results or complete:
            runs.append(_run(package, results, own_gaps, complete, f"kerneldiff/{package}/"))
        else:
            gaps += own_gaps
    if len(runs) < max(len(by_package), 1):
        results = [_in_a_file(result, report) for result in _results(report, False, failing)]
        category = "kerneldiff/" if report.watched else None
        runs.append(_run(report.package, results, gaps, is_complete(report), category))
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dump({"$schema": schema, "version": "2.1.0", "runs": runs})


def _run(
    package: str, results: list[_Result], gaps: list[str], complete: bool, category: str | None
) -> Json:
    seen: Counter[tuple[str | None, ...]] = Counter()
    drawn = []
    for result in results:
        identity = (package, result.rule, *result.identity)
        seen[identity] += 1
        digest = hashlib.sha256(ascii((identity, seen[identity])).encode()).hexdigest()
        drawn.append(_drawn(result, digest[:32]))
    rules = {result.rule: _message(result.description) for result in results}
    driver = {
        "name": "kerneldiff",
        "version": version("kerneldiff"),
        "rules": [
            {"id": id, **dict.fromkeys(("shortDescription", "fullDescription", "help"), rules[id])}
            for id in sorted(rules)
        ],
    }
    invocation = {
        "executionSuccessful": complete,
        "toolExecutionNotifications": [{"level": "warning", "message": _message(g)} for g in gaps],
    }
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": drawn}
    return run | ({"automationDetails": {"id": category}} if category else {})


def _gaps(report: Report) -> list[str]:
    return [f"{item.what}: {item.why}" for item in report.skipped]


def _on_pin(result: _Result, watched: Watched) -> _Result:
    path = posixpath.join(watched.working_folder, watched.pin_path or "kerneldiff.toml")
    return replace(result, path=posixpath.normpath(path), line=watched.pin_line)


def _in_a_file(result: _Result, report: Report) -> _Result:
    """Code scanning rejects a whole upload for one result that has no file."""
    if result.path:
        return result
    reached = (change.path for change in report.changes if result.name in change.entries)
    changed = (file.path for file in report.files)
    return replace(result, path=next(chain(reached, changed), report.package or "."))


def _results(report: Report, watching: bool, failing: frozenset[str]) -> Iterator[_Result]:
    """Under `watch` each result is an alert on the user's own file, so good news is left out."""
    for divergence in report.divergences:
        if divergence.accepted is not None:
            continue  # Code scanning ignores SARIF's suppressions.
        if not (watching and (divergence.verdict in IMPROVEMENTS or not divergence.remains)):
            yield _divergence(report, divergence)
    for hazard in report.hazards:
        yield _Result(
            rule="hazard",
            description="An overflow inside a kernel that its output hides",
            level="warning",
            text=f"{hazard.operation or 'A value'} overflows in {hazard.entry}, {hazard.release}.",
            identity=(fingerprint(hazard),),
            name=hazard.entry,
            path=hazard.path,
            line=hazard.line,
        )
    for change in report.changes:
        if not watching or report.static or change.family in failing:
            dead = "" if change.live else " (dead code)"
            yield _Result(
                rule=f"edit/{change.family}",
                description=f"Sensitive code: {change.family}",
                level="note",
                text=f"{change.family} {change.action} in {change.function or change.path}, "
                f"{change.release}{dead}: {change.effect or change.rule}",
                identity=(fingerprint(change),),
                name=change.function,
                path=change.path,
                line=change.line,
            )
    for claim in report.claims:
        path, _, line = claim.source.rpartition(":")
        levels = {ClaimStatus.CONTRADICTED: "error", ClaimStatus.UNDISCLOSED: "warning"}
        yield _Result(
            rule=f"claim/{claim.status}",
            description=f"Upstream's account of a release: {claim.status}",
            level=levels.get(claim.status, "note"),
            text=f"{claim.text} ({claim.evidence})" if claim.evidence else claim.text,
            identity=(claim.text,),
            path=path if line.isdecimal() else None,
            line=int(line) if line.isdecimal() else None,
        )
    for hunk in report.hunks:
        fate = f"first in {hunk.release}" if hunk.release else "in no release"
        fate += f", altered in {hunk.altered}" if hunk.altered else ""
        fate += f", dropped in {hunk.dropped}" if hunk.dropped else ""
        yield _Result(
            rule="hunk",
            description="Where a hunk of a patch shipped",
            level="note" if hunk.release and not hunk.dropped else "warning",
            text=f"This hunk is {fate}.",
            identity=(hunk.path, hunk.function),
            name=hunk.function,
            path=hunk.path,
            line=hunk.line,
        )


def _divergence(report: Report, d: Divergence) -> _Result:
    text = (
        f"{d.verdict} in {report.package} {d.release}: {d.entry}, {d.dtype}, {quantity(d)}, "
        f"on {d.case}: {figures(d)} ({d.device}, {d.execution})."
    )
    cause = d.causes[0] if d.causes else None
    if cause:
        text += f" {'Proven cause' if cause.proven else 'Suspect'}: {cause.path}:{cause.line}."
    if d.verdict in IMPROVEMENTS or not d.remains:
        level = "note"
    else:
        level = "error" if is_regression(d) or report.command == "check" else "warning"
    return _Result(
        rule=f"verdict/{d.verdict}",
        description=_VERDICTS[d.verdict],
        level=level,
        text=text,
        identity=(fingerprint(d),),
        name=d.entry,
        path=cause.path if cause else None,
        line=cause.line if cause else None,
    )


def _drawn(result: _Result, digest: str) -> Json:
    location: Json = {
        "physicalLocation": {
            "artifactLocation": {"uri": quote(result.path or "", errors="backslashreplace")},
            "region": {"startLine": max(result.line or 1, 1)},
        }
    }
    if result.name:
        location["logicalLocations"] = [{"fullyQualifiedName": one_line(result.name)}]
    return {
        "ruleId": result.rule,
        "level": result.level,
        "message": _message(result.text),
        "locations": [location],
        # GitHub reads only the second, and would else hash the pin's line, which all results share.
        "partialFingerprints": {"kerneldiff/v1": digest, "primaryLocationLineHash": digest},
    }


def _message(text: str) -> Json:
    """SARIF reads brackets as links and braces as placeholders, also in plain text."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", one_line(text, 2000))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}
