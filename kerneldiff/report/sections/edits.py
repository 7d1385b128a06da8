"""Sensitive edits, ranked, with like edits grouped; and the files that are reported whole."""

from collections.abc import Iterator, Mapping, Sequence

from kerneldiff.model import Action, Change, Family, FileChange, Report
from kerneldiff.report.folding import grouped
from kerneldiff.report.outline import Item, Line, Section
from kerneldiff.report.wording import count, listing, version

_NOUNS = {
    Family.NAN_SCRUB: "NaN scrub",
    Family.STABILISER: "stabiliser",
    Family.TOOLCHAIN: "toolchain pin",
    Family.ARITHMETIC: "expression",
    Family.TOLERANCE: "test tolerance",
}
_FILE_STATES = {"added": "new", "removed": "removed", "not-analysed": "not analysed"}


def edits(report: Report, paths: Mapping[str, str]) -> Section:
    dated = len({change.release for change in report.changes}) > 1 or report.command == "history"
    # With verdicts above them the edits are background; without, they are the answer.
    background = bool(report.checked) and report.command != "check"
    whole = {
        (f.release, f.path): f.status for f in report.files if f.status in ("added", "removed")
    }
    groups = grouped(
        report.changes,
        lambda c: (
            (c.release, c.path)
            if (c.release, c.path) in whole
            else (c.release, c.path, c.function, c.family, c.action, c.live)
        ),
    )
    ordered = list(groups.values())
    if dated:
        position = {release.version: index for index, release in enumerate(report.releases)}
        ordered.sort(key=lambda group: position.get(group[0].release, len(position)))
    items = tuple(
        _group(
            group,
            paths,
            whole.get((group[0].release, group[0].path)),
            dated=dated,
            with_code=not background,
        )
        for group in ordered
    )
    dead = sum(not change.live for change in report.changes)
    lead = f"{len(report.changes):,} in {count(len({c.path for c in report.changes}), 'file')}"
    lead += f", {dead:,} in dead code" if dead else ""
    lead += "; oldest first" if dated else "; most likely to matter first"
    return Section(
        title="Sensitive code" if report.command == "check" else "Edits",
        lead=lead,
        items=items,
        limit=8 if background else 25,
        folded=background,
    )


def _noun(family: Family) -> str:
    return _NOUNS.get(family, family.replace("-", " "))


def _group(
    group: Sequence[Change],
    paths: Mapping[str, str],
    file_status: str | None,
    *,
    dated: bool,
    with_code: bool,
) -> Item:
    top = group[0]
    live = any(change.live for change in group)
    path = paths[top.path]
    details = tuple(line for change in group for line in _in_full(change))
    lines: list[Line] = []
    if file_status:
        families = grouped(group, lambda c: c.family)
        tally = listing((count(len(own), _noun(family)) for family, own in families.items()), 2)
        head, aside = f"{_FILE_STATES[file_status]} file with {tally}", path
    else:
        what = _noun(top.family) if len(group) == 1 else count(len(group), _noun(top.family))
        action = "" if top.action is Action.PRESENT else f" {top.action}"
        head = f"{what}{action}{f' in {top.function}' if top.function else ''}"
        aside = f"{path}:{top.line}"
        if live and top.effect:
            lines.append(Line(top.effect, kind="note"))
        if live and with_code:
            lines += _code(top)
    return Item(
        label=version(top.release) if dated else "",
        head=head,
        tags="" if live else "dead code",
        tone="plain" if live else "faint",
        aside=aside,
        lines=tuple(lines),
        details=details if file_status or len(group) > 1 or not (live and with_code) else (),
        weight=max(change.rank for change in group),
    )


def _code(change: Change) -> Iterator[Line]:
    if change.action is Action.PRESENT:
        yield Line(change.after or change.before or "", kind="code")
        return
    if change.before:
        yield Line(change.before, kind="removed")
    if change.after:
        yield Line(change.after, kind="added")


def _in_full(change: Change) -> Iterator[Line]:
    yield Line(change.effect or change.rule, f"line {change.line}", kind="note")
    yield from _code(change)


def files(report: Report) -> Section:
    """Those that no edit speaks for."""
    told = {(change.release, change.path) for change in report.changes}
    untold = [
        file
        for file in report.files
        if file.status == "not-analysed"
        or (file.status in _FILE_STATES and (file.release, file.path) not in told)
    ]
    by_state = grouped(untold, lambda file: _FILE_STATES[file.status])
    return Section(
        title="Other files",
        items=tuple(_files(state, own) for state, own in sorted(by_state.items())),
        folded=True,
    )


def _files(state: str, own: list[FileChange]) -> Item:
    paths = list(dict.fromkeys(file.path for file in own))
    unread = state == "not analysed"
    return Item(
        head=f"{len(paths):,} {state}",
        tone="warn" if unread else "plain",
        tags=listing(paths, 3),
        details=tuple(Line(path, kind="note") for path in paths) if len(paths) > 4 else (),
        patches=tuple(file.diff for file in own if unread and file.diff),
    )
