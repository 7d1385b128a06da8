"""Puts a report's sections in the order that its command calls for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kerneldiff.judging import failures, is_complete
from kerneldiff.model import Regime, Report, Verdict, Watched
from kerneldiff.report import summary
from kerneldiff.report.folding import Story, stories
from kerneldiff.report.outline import Outline, Section, Tone
from kerneldiff.report.sections import coverage, edits, timeline, upstream, verdicts
from kerneldiff.report.wording import count, listing, short_paths, version

_CHANGELOG = {
    "Fixed": (Verdict.FIXED, Verdict.IMPROVED),
    "Regressed": (Verdict.INTRODUCED, Verdict.WORSENED, Verdict.LOST),
    "Masked": (Verdict.MASKED,),
    "Changed": (Verdict.CHANGED, Verdict.GAINED),
}


def compose(report: Report) -> Outline:
    found = stories(report.divergences)
    text, tone = _watch_answer(report) if report.watched else summary.answer(report, found)
    if report.claims:
        text += f" Claims: {upstream.claims_tally(report)}."
    return Outline(
        title=summary.title(report) or f"kerneldiff {report.command}",
        context=summary.context(report),
        summary=text,
        tone="bad" if "contradicted" in failures(report, "contradicted") else tone,
        sections=tuple(s for s in _sections(report, found) if s.items or s.grid),
        parts=tuple(map(_watched, report.watched)),
    )


def _sections(report: Report, found: list[Story]) -> Iterator[Section]:
    causes = [cause for d in report.divergences for cause in (*d.causes, *d.cleared)]
    paths = short_paths(
        [cause.path for cause in causes]
        + [change.path for change in report.changes]
        + [hazard.path for hazard in report.hazards]
        + [code.path for code in coverage.unchecked(report)]
    )
    if not report.complete:
        yield coverage.skipped(report)
    if report.timeline:
        yield timeline.grid(report)
    yield from _verdicts(report, found, paths)
    yield upstream.claims(report)
    if report.command not in ("check", "history") and not report.timeline:
        standing = [s for s in found if s.worst.verdict is Verdict.PRESENT]
        yield Section(title="Wrong before and after", items=verdicts.compact(standing), limit=4)
    yield upstream.hunks(report)
    yield coverage.unchecked_code(report, paths)
    yield coverage.hazards(report, paths)
    yield coverage.notes(report)
    yield edits.edits(report, paths)
    yield edits.files(report)
    yield coverage.checked(report)
    if report.complete:
        yield coverage.skipped(report)
    if report.timeline and report.releases:
        yield timeline.clean_releases(report)
        yield timeline.still_wrong(report)


def _verdicts(
    report: Report, found: Sequence[Story], paths: Mapping[str, str]
) -> Iterator[Section]:
    dated = len(report.releases) > 2 or report.command == "history"
    if dated:
        position = {release.version: index for index, release in enumerate(report.releases)}
        found = sorted(found, key=lambda story: position.get(story.worst.release, 0))
    if report.command == "history":
        events = verdicts.blocks(found, paths, report.changes, dated=True)
        yield Section(title="Events", items=events, limit=30)
        return

    is_check = report.command == "check"
    moved = [s for s in found if is_check or s.worst.verdict is not Verdict.PRESENT]
    items = verdicts.blocks(moved, paths, report.changes, dated=dated)
    if report.command == "audit":
        for title, kinds in _CHANGELOG.items():
            own = (item for s, item in zip(moved, items, strict=True) if s.worst.verdict in kinds)
            yield Section(title=title, items=tuple(own), limit=15)
        return
    pairs = list(zip(moved, items, strict=True))
    milder = tuple(item for story, item in pairs if story.regime is not Regime.EXTREME)
    yield Section(title="Verdicts", items=milder, limit=20, headless=True)
    yield Section(
        title="Only on extreme input",
        lead="beyond what training is likely to reach",
        items=tuple(item for story, item in pairs if story.regime is Regime.EXTREME),
        limit=2 if milder else 6,
        folded=bool(milder),
    )


def _watch_answer(report: Report) -> tuple[str, Tone]:
    new = sum(len(watched.new_releases) for watched in report.watched)
    packages = count(len(report.watched), "package")
    text = f"{count(new, 'new release') if new else 'Nothing new'} in {packages}."
    if not is_complete(report):
        lacking = [w.package for w in report.watched if not _was_checked(w)]
        checked = f"COULD NOT CHECK {listing(lacking) or 'everything'}."
        text = f"{checked} {text}" if new else checked
    if failing := failures(report):
        return f"{text} Found: {listing(sorted(failing))}.", "bad"
    return text, "good" if is_complete(report) else "bad"


def _was_checked(watched: Watched) -> bool:
    return not watched.unchecked and (watched.report is None or watched.report.complete)


def _watched(watched: Watched) -> Outline:
    facts = []
    if watched.new_releases:
        facts.append(f"New: {listing(map(version, watched.new_releases))}.")
    if watched.newest_clean:
        facts.append(f"Newest release with no regression found: {version(watched.newest_clean)}.")
    if watched.unchecked:
        facts.append(f"To be tried again: {listing(map(version, watched.unchecked))}.")
    pin = f", pinned at {watched.pin}" if watched.pin else ""
    place = f" in {watched.pin_path}" if pin and watched.pin_path else ""
    title = f"{watched.package}{pin}{place}"
    notes = (*facts, *(f"{notice}." for notice in watched.notices))
    if watched.report:
        outline = compose(watched.report)
        return replace(outline, title=title, notes=notes)
    if watched.unchecked:
        return Outline(title=title, summary="COULD NOT CHECK.", tone="bad", notes=notes)
    return Outline(title=title, summary="No release was checked in this run.", notes=notes)
