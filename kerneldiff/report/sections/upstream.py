"""Upstream's claims, and the hunks of a patch."""

from collections.abc import Iterator

from kerneldiff.model import ClaimStatus, Hunk, Report
from kerneldiff.report.outline import Item, Line, Section, Tone
from kerneldiff.report.wording import count, listing, short_paths, version

# In the order shown.
_CLAIM_TONES: dict[ClaimStatus, Tone] = {
    ClaimStatus.CONTRADICTED: "bad",
    ClaimStatus.UNSUPPORTED: "warn",
    ClaimStatus.CONFIRMED: "good",
    ClaimStatus.UNDISCLOSED: "warn",
    ClaimStatus.UNTESTED: "faint",
}


def claims_tally(report: Report) -> str:
    statuses = [claim.status for claim in report.claims]
    return listing(f"{statuses.count(s):,} {s}" for s in _CLAIM_TONES if s in statuses)


def claims(report: Report) -> Section:
    order = list(_CLAIM_TONES)
    dated = len(report.releases) > 2
    items = tuple(
        Item(
            label=claim.status.upper(),
            tone=_CLAIM_TONES[claim.status],
            head=claim.text,
            aside=listing(filter(None, (claim.source, version(claim.release) if dated else ""))),
            lines=(Line(claim.evidence, kind="note"),) if claim.evidence else (),
        )
        for claim in sorted(report.claims, key=lambda claim: order.index(claim.status))
    )
    return Section(title="Upstream's claims", lead=claims_tally(report), items=items, limit=25)


def hunks_summary(report: Report) -> tuple[str, Tone]:
    total = len(report.hunks)
    shipped = [hunk.release for hunk in report.hunks if hunk.release]
    if not shipped:
        return "No release that was read holds any of the patch.", "warn"
    position = {release.version: index for index, release in enumerate(report.releases)}
    last = version(max(shipped, key=lambda release: position.get(release, 0)))
    if len(shipped) == total:
        text = f"The whole patch had shipped by {last}"
    else:
        text = f"{len(shipped):,} of {count(total, 'hunk')} had shipped by {last}"
    dropped = sum(hunk.dropped is not None for hunk in report.hunks)
    altered = sum(hunk.altered is not None and hunk.dropped is None for hunk in report.hunks)
    dead = sum(hunk.live is False for hunk in report.hunks)
    for number, fate in (
        (altered, "altered later"),
        (dropped, "dropped later"),
        (dead, "in dead code"),
    ):
        text += f"; {count(number, 'hunk')} {fate}" if number else ""
    return f"{text}.", "good" if len(shipped) == total and not dropped and not dead else "warn"


def hunks(report: Report) -> Section:
    paths = short_paths(hunk.path for hunk in report.hunks)
    items = []
    for hunk in report.hunks:
        label, tone = _fate(hunk)
        items.append(
            Item(
                label=label,
                tone=tone,
                head=paths[hunk.path] + (f":{hunk.line}" if hunk.line else ""),
                tags=hunk.function,
                aside=", ".join(_events(hunk)),
                lines=(Line(hunk.note, kind="note"),) if hunk.note else (),
                weight=float(tone != "good"),
            )
        )
    return Section(title="Hunks", items=tuple(items), limit=40, headless=True)


def _fate(hunk: Hunk) -> tuple[str, Tone]:
    if hunk.release is None:
        return "UNRELEASED", "warn"
    if hunk.dropped:
        return "DROPPED", "bad"
    if hunk.altered:
        return "ALTERED", "warn"
    return "SHIPPED", "warn" if hunk.live is False else "good"


def _events(hunk: Hunk) -> Iterator[str]:
    events = (
        ("first in", hunk.release),
        ("altered in", hunk.altered),
        ("dropped in", hunk.dropped),
    )
    yield from (f"{event} {version(release)}" for event, release in events if release)
    if hunk.live is False:
        yield "dead code"
