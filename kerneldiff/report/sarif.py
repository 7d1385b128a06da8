"""The report as SARIF 2.1.0, for code scanning."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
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
    accepted: str | None = None


def draw(report: Report) -> str:
    sources: list[tuple[Report, Watched | None]] = [(report, None)]
    sources += [(watched.report, watched) for watched in report.watched if watched.report]
    rules: dict[str, str] = {}
    results = []
    seen: Counter[tuple[str | None, ...]] = Counter()
    for source, watched in sources:
        for result in _results(source, watched is not None, failures(report)):
            rules[result.rule] = result.description
            identity = (source.package, result.rule, *result.identity)
            seen[identity] += 1
            digest = hashlib.sha256(ascii((identity, seen[identity])).encode()).hexdigest()
            results.append(_drawn(result, digest[:32], watched))

    gaps = [f"{item.what}: {item.why}" for source, _ in sources for item in source.skipped]
    gaps += [f"{w.package}: {notice}" for w in report.watched for notice in w.notices]
    driver = {
        "name": "kerneldiff",
        "version": version("kerneldiff"),
        "rules": [
            {"id": id, "shortDescription": _message(text)} for id, text in sorted(rules.items())
        ],
    }
    invocation = {
        "executionSuccessful": is_complete(report),
        "toolExecutionNotifications": [{"level": "warning", "message": _message(g)} for g in gaps],
    }
    return dump(
        {
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
        }
    )


def _results(report: Report, watching: bool, failing: frozenset[str]) -> Iterator[_Result]:
    """Under `watch` each result is an alert on the user's own file, so good news is left out."""
    for divergence in report.divergences:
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
        levels = {ClaimStatus.CONTRADICTED: "error", ClaimStatus.UNDISCLOSED: "warning"}
        yield _Result(
            rule=f"claim/{claim.status}",
            description=f"Upstream's account of a release: {claim.status}",
            level=levels.get(claim.status, "note"),
            text=f"{claim.text} ({claim.evidence})" if claim.evidence else claim.text,
            identity=(claim.text,),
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
        accepted=d.accepted,
    )


def _drawn(result: _Result, digest: str, watched: Watched | None) -> Json:
    path, line = result.path, result.line
    if watched and watched.pin_path:
        path, line = watched.pin_path, watched.pin_line
    location: Json = {}
    if path:
        location["physicalLocation"] = {
            "artifactLocation": {"uri": quote(path, errors="backslashreplace")},
            "region": {"startLine": max(line or 1, 1)},
        }
    if result.name:
        location["logicalLocations"] = [{"fullyQualifiedName": one_line(result.name)}]
    drawn: Json = {
        "ruleId": result.rule,
        "level": result.level,
        "message": _message(result.text),
        "locations": [location] if location else [],
        "partialFingerprints": {"kerneldiff/v1": digest},
    }
    if result.accepted is not None:
        drawn["suppressions"] = [{"kind": "external", "justification": one_line(result.accepted)}]
    return drawn


def _message(text: str) -> Json:
    """SARIF reads brackets as links and braces as placeholders, also in plain text."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", one_line(text, 2000))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}
