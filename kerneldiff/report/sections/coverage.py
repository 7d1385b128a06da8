"""What ran, what did not and why, and the overflows that no output shows."""

import re
from collections.abc import Mapping

from kerneldiff.judging import callable_name
from kerneldiff.model import Checked, Report
from kerneldiff.report.folding import grouped
from kerneldiff.report.outline import Item, Line, Section
from kerneldiff.report.sections.verdicts import ORACLES
from kerneldiff.report.wording import count, listing, short_names, version, where_it_ran

_MOST_NAMES = 3
_LONG_NAME = re.compile(r"^(?=[\w.]{70,}$)(\w+\.\w+)\..+\.(\w+)$")
_DOTTED = re.compile(r"\w+(?:\.\w+)+")


def hazards(report: Report, paths: Mapping[str, str]) -> Section:
    items = []
    for (path, line), own in grouped(report.hazards, lambda h: (h.path, h.line)).items():
        first = own[0]
        when = f" on {first.case}" if first.case else ""
        entries = listing((callable_name(hazard.entry) for hazard in own), 2)
        releases = listing((version(hazard.release) for hazard in own), 2)
        items.append(
            Item(
                label="HAZARD",
                tone="warn",
                head=f"{paths[path]}:{line}",
                aside=f"in {releases}" if len(report.releases) > 1 else "",
                lines=(Line(f"{first.operation or 'a value'} overflows{when}, in {entries}"),),
            )
        )
    return Section(
        title="Hazards",
        lead="overflows that the output hides here, and another device may not",
        items=tuple(items),
        limit=6,
    )


def notes(report: Report) -> Section:
    backends = {checked.entry: checked.backend for checked in report.checked}
    names = {
        entry: name if "(" in name else f"{name} ({backends[entry]})"
        for entry, name in short_names(backends).items()
    }
    texts = (_DOTTED.sub(lambda found: names.get(found[0], found[0]), n) for n in report.notes)
    items = tuple(Item(head=version(text)) for text in dict.fromkeys(texts))
    return Section(title="Notes", items=items, limit=6)


def checked(report: Report) -> Section:
    by_entry = grouped(report.checked, lambda c: (c.entry, c.backend))
    names = short_names({c.entry: c.backend for c in report.checked})
    lead = f"{count(len(by_entry), 'entry point')}, {count(cases_run(report), 'case')}"
    if report.coverage and report.coverage.changed:
        lead += f"; {report.coverage.ran:,} of {functions_to_run(report)} ran"
    return Section(
        title="Checked",
        lead=lead,
        items=tuple(_checked(names[entry], own) for (entry, _), own in by_entry.items()),
        limit=6,
        folded=True,
    )


def functions_to_run(report: Report) -> str:
    noun = "function" if report.command == "check" else "changed function"
    return count(report.coverage.changed if report.coverage else 0, noun)


def cases_run(report: Report) -> int:
    """Each case once, however many releases ran it."""
    by_entry = grouped(report.checked, lambda c: (c.entry, c.backend))
    return sum(max(item.cases for item in own) for own in by_entry.values())


def _checked(name: str, own: list[Checked]) -> Item:
    last = own[-1]
    return Item(
        head=name,
        tags=f"{last.backend}, {where_it_ran(last)}",
        aside=count(max(item.cases for item in own), "case"),
        lines=tuple(Line(note, kind="note") for note in last.notes[:2]),
        details=(
            Line(f"judged against {ORACLES[last.oracle]}", last.entry, kind="note"),
            *(Line(note, kind="note") for note in last.notes[2:]),
        ),
    )


def skipped(report: Report) -> Section:
    by_reason = grouped(dict.fromkeys(report.skipped), lambda item: item.why)
    items = []
    for why, own in by_reason.items():
        things = [version(item.what) for item in own]
        short = [_LONG_NAME.sub(r"\1…\2", thing) for thing in things]
        many = len(things) > _MOST_NAMES + 1 or short != things
        items.append(
            Item(
                head=listing(short, _MOST_NAMES),
                tone="warn",
                lines=(Line(why, kind="note"),),
                details=tuple(Line(thing, kind="note") for thing in things) if many else (),
            )
        )
    total = sum(map(len, by_reason.values()))
    return Section(
        title="Not checked",
        lead=count(total, "item"),
        items=tuple(items),
        limit=6 if report.complete else 12,
        folded=report.complete,
    )
