"""The title of a report, where it ran, and its answer in a sentence."""

import re
from collections.abc import Sequence

from kerneldiff.judging import is_complete
from kerneldiff.model import (
    Action,
    Backend,
    Checked,
    Divergence,
    Execution,
    Family,
    Report,
    Verdict,
)
from kerneldiff.report.folding import Story
from kerneldiff.report.outline import Tone
from kerneldiff.report.sections.coverage import (
    cases_run,
    drift,
    functions_to_run,
    share_checked,
    unchecked,
)
from kerneldiff.report.sections.upstream import hunks_summary
from kerneldiff.report.sections.verdicts import tone
from kerneldiff.report.wording import count, listing, span, version

_COMPLEX = re.compile(r"\b(conj\w*|imag|real)\b")


def title(report: Report) -> str:
    releases = report.releases
    if len(releases) > 2 or (releases and report.command in ("history", "locate")):
        versions = span([release.version for release in releases])
        return f"{report.package} {versions}, {count(len(releases), 'release')}"
    sides = [version(r.version) + " (yanked)" * r.yanked for r in releases]
    if len({release.name for release in releases}) > 1:
        named = zip(releases, sides, strict=True)
        return " → ".join(side if r.name in side else f"{r.name} {side}" for r, side in named)
    versions = " → ".join(sides)
    is_file = versions in (report.package, f"{report.package}.py")
    return versions if is_file else f"{report.package} {versions}".strip()


def context(report: Report) -> str:
    if report.static:
        return "static: nothing was run"
    parts = [report.device or ""] if report.checked else []
    toolchains = list(dict.fromkeys(r.toolchain for r in report.releases if r.toolchain))
    parts.append(" → ".join(toolchains[:1] + toolchains[1:][-1:]))
    runs: list[Checked | Divergence] = [*report.checked, *report.divergences]
    interpreted = {run.backend for run in runs if run.execution is Execution.INTERPRETER}
    if names := sorted({"Triton" if b is Backend.TRITON else "Pallas" for b in interpreted}):
        parts.append(f"{' and '.join(names)} interpreted")
    if report.numerics != "native":
        parts.append(f"{report.numerics.upper()} numerics emulated")
    if report.sandbox == "off":
        parts.append("no sandbox")
    return " · ".join(filter(None, parts))


def answer(report: Report, found: Sequence[Story]) -> tuple[str, Tone]:
    if not is_complete(report):
        if findings := _findings(report, found):
            return f"COULD NOT CHECK everything. So far: {findings}.", "bad"
        if report.checked and unchecked(report):
            return f"COULD NOT CHECK. Only {share_checked(report)} ran.", "bad"
        return "COULD NOT CHECK. This says nothing about whether the results changed.", "bad"
    if report.command == "locate":
        return hunks_summary(report)
    if report.static:
        return _read_only(report)
    if not report.checked and not found:
        if report.skipped or (report.coverage and report.coverage.changed):
            return "No kernel ran, so the results are unknown.", "warn"
        if not (report.changes or report.changed_code or report.command == "check"):
            return "No kernel ran: no edit in scope can affect numbers.", "plain"
        return "No kernel ran: found none that the changed code reaches.", "plain"

    gap = _gap(report)
    if findings := _findings(report, found):
        tones = {tone(story.worst) for story in found if story.remains}
        worst: Tone = "warn" if "warn" in tones or gap else "good"
        return f"{findings}.{gap}", "bad" if "bad" in tones else worst
    entries = count(len({checked.entry for checked in report.checked}), "entry point")
    nothing = "Nothing wrong" if report.command == "check" else "No change in the results"
    extent = f"in {count(cases_run(report), 'case')} of {entries}"
    moved = f": {how}" if (how := drift(report.checked)) else ""
    text = f"{nothing} {extent}{moved}."
    if blind := _beyond_the_cases(report):
        text = f"Nothing found {extent}{moved}."
    if unchecked(report):
        text, gap = f"Checked {share_checked(report)}. Nothing found there, {extent}{moved}.", ""
    if found:
        text += f" {count(len(found), 'kernel')} wrong, as before."
    doubts = gap or blind or found or report.hazards or unchecked(report)
    return text + blind + gap, "warn" if doubts else "good"


def _beyond_the_cases(report: Report) -> str:
    """Such an edit runs in every call, and yet no case has shown what it does."""
    edits = [change for change in report.changes if change.live and report.command != "check"]
    families = {change.family for change in edits}
    needs = {
        "billions of elements": Family.INDEX_WIDTH in families,
        "a race": Family.SYNCHRONISATION in families,
        "values past their limit": not families.isdisjoint((Family.CLIP, Family.ITERATION_CAP)),
        "a NaN": Family.NAN_SCRUB in families,
        "input that is now refused": any(
            (one.family, one.action) == (Family.GUARD, Action.ADDED) for one in edits
        ),
        "complex input": any(
            len(_COMPLEX.findall(one.before or "")) != len(_COMPLEX.findall(one.after or ""))
            for one in edits
        ),
    }
    named = " or ".join(what for what, holds in needs.items() if holds)
    return named and f" Some edits may show only with {named}."


def _findings(report: Report, found: Sequence[Story]) -> str:
    verdicts = [story.worst.verdict for story in found if story.worst.accepted is None]
    if report.command == "check":
        return f"{count(len(verdicts), 'kernel')} wrong" if verdicts else ""
    tally = [
        f"{verdicts.count(v):,} {v}" for v in Verdict if v in verdicts and v != Verdict.PRESENT
    ]
    if accepted := len(found) - len(verdicts):
        tally.append(f"{accepted:,} accepted")
    return listing(tally)


def _gap(report: Report) -> str:
    if unchecked(report):
        return f" Checked {share_checked(report)}."
    if (
        not report.changed_code
        and report.coverage
        and (missed := report.coverage.changed - report.coverage.ran) > 0
    ):
        return f" {missed:,} of {functions_to_run(report)} did not run."
    return f" {count(len(report.skipped), 'item')} not checked." if report.skipped else ""


def _read_only(report: Report) -> tuple[str, Tone]:
    noun = "sensitive site" if report.command == "check" else "sensitive edit"
    files = {file.path for file in report.files if file.status == "not-analysed"}
    unread = len(files | {item.what for item in report.skipped})
    gap = f" {count(unread, 'item')} not analysed." if unread else ""
    if not report.changes:
        return f"No {noun}s.{gap}", "warn" if gap else "good"
    return f"{count(len(report.changes), noun)}: suspects, not verdicts.{gap}", "warn"
