"""What ran, what did not and why, and the overflows that no output shows."""

import re
from collections.abc import Iterable, Mapping

from kerneldiff.judging import callable_name, number
from kerneldiff.model import ChangedCode, Checked, CodeStatus, Origin, Report, Verdict
from kerneldiff.report.folding import grouped
from kerneldiff.report.outline import Item, Line, Section
from kerneldiff.report.sections.verdicts import ORACLES
from kerneldiff.report.wording import count, listing, short_names, version, where_it_ran

_MOST_NAMES = 3
_LONG_NAME = re.compile(r"^(?=[\w.]{70,}$)(\w+\.\w+)\..+\.(\w+)$")
_DOTTED = re.compile(r"\w+(?:\.\w+)+")


def unchecked(report: Report) -> list[ChangedCode]:
    return [code for code in report.changed_code if code.status is CodeStatus.UNCHECKED]


def share_checked(report: Report) -> str:
    """Such as "7 of 9 changed statements (77%)". Empty if none is in scope."""
    total = sum(code.status is not CodeStatus.OUT_OF_SCOPE for code in report.changed_code)
    done = total - len(unchecked(report))
    return (
        f"{done:,} of {count(total, 'changed statement')} ({100 * done // total}%)" if total else ""
    )


def unchecked_code(report: Report, paths: Mapping[str, str]) -> Section:
    items = []
    for why, own in grouped(unchecked(report), lambda code: code.why).items():
        functions = grouped(own, lambda code: (code.path, code.function))
        lines = [_lines_of(group, paths) for group in functions.values()]
        items.append(
            Item(
                head=why,
                tone="warn",
                aside=count(len(own), "statement") if own[0].line else count(len(own), "file"),
                lines=tuple(lines[:_MOST_NAMES]),
                details=tuple(lines[_MOST_NAMES:]),
                weight=len(own),
            )
        )
    return Section(title="Changed, and not checked", items=tuple(items), limit=6)


def _lines_of(own: list[ChangedCode], paths: Mapping[str, str]) -> Line:
    first = own[0]
    numbers = listing((str(code.line) for code in own if code.line), 4)
    lead = f"{paths[first.path]}:{numbers}" if numbers else paths[first.path]
    return Line(first.function, lead, place=(first.path, first.line))


def drift(checks: Iterable[Checked]) -> str:
    """Where both releases are right. Empty if that was not measured."""
    known = [one.drift for one in checks if one.drift is not None]
    if not known:
        return ""
    return f"drift up to {number(max(known))}" if any(known) else "bit-identical"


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
    is_workload = any(Origin.WORKLOAD in one.origins for one in report.checked)
    return Section(
        title="Checked",
        lead=lead,
        items=tuple(_checked(names[entry], own, report) for (entry, _), own in by_entry.items()),
        limit=None if is_workload else 6,
        folded=not is_workload,
    )


def functions_to_run(report: Report) -> str:
    noun = "function" if report.command == "check" else "changed function"
    return count(report.coverage.changed if report.coverage else 0, noun)


def cases_run(report: Report) -> int:
    """Each case once, however many releases ran it."""
    by_entry = grouped(report.checked, lambda c: (c.entry, c.backend))
    return sum(max(item.cases for item in own) for own in by_entry.values())


def _checked(name: str, own: list[Checked], report: Report) -> Item:
    last = own[-1]
    verdicts = (d.verdict for d in report.divergences if d.entry == last.entry)
    result = listing(v for v in verdicts if v is not Verdict.PRESENT) or drift(own)
    shape = f"up to {'×'.join(map(str, last.largest))}" if last.largest else ""
    calls = f"calls: {listing(last.origins)}" if last.origins else ""
    tried = "; ".join(filter(None, (listing(last.dtypes), shape, calls)))
    shown = [tried] if Origin.WORKLOAD in last.origins else []
    abstained = [f"undecided in {count(n, 'case')}: {why}" for why, n in last.abstained.items()]
    hidden = [*([] if shown else [tried]), *abstained, *last.notes[2:]]
    return Item(
        head=name,
        tags=f"{last.backend}, {where_it_ran(last)}",
        aside=listing(filter(None, (result, count(max(item.cases for item in own), "case")))),
        lines=tuple(Line(note, kind="note") for note in (*shown, *last.notes[:2])),
        details=(
            Line(f"judged against {ORACLES[last.oracle]}", last.entry, kind="note"),
            *(Line(note, kind="note") for note in hidden if note),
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
