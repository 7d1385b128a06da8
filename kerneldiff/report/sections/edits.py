"""Sensitive edits, ranked, with like edits grouped; and the files that are reported whole."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from kerneldiff.model import Action, Change, FileChange, Report
from kerneldiff.report.folding import grouped
from kerneldiff.report.outline import Item, Line, Section
from kerneldiff.report.wording import count, family_noun, listing, version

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
    copies = grouped(groups.values(), lambda group: _likeness(group, whole))
    suspects = {(d.release, c.path, c.line) for d in report.divergences for c in d.causes}

    def is_suspect(group: Sequence[Change]) -> bool:
        return any((change.release, change.path, change.line) in suspects for change in group)

    # Of the copies of one edit, a suspect leads.
    merged = (
        [change for group in sorted(own, key=is_suspect, reverse=True) for change in group]
        for own in copies.values()
    )
    ordered = sorted(merged, key=is_suspect, reverse=True)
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
            suspect=is_suspect(group),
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
        limit=6 if background else 25,
        folded=background,
    )


def _likeness(group: Sequence[Change], whole: Mapping[tuple[str, str], str]) -> Hashable:
    """Some packages copy a function, and every edit to it, into dozens of files."""
    top = group[0]
    if (top.release, top.path) in whole or not top.function:
        return top
    name = top.function.rpartition(".")[2]
    return top.release, name, top.family, top.action, top.live, tuple(c.effect for c in group)


def _group(
    group: Sequence[Change],
    paths: Mapping[str, str],
    file_status: str | None,
    *,
    dated: bool,
    with_code: bool,
    suspect: bool,
) -> Item:
    top = group[0]
    live = any(change.live for change in group)
    path = paths[top.path]
    details = tuple(line for change in group for line in _in_full(change, paths))
    lines: list[Line] = []
    if file_status:
        families = grouped(group, lambda c: c.family)
        tally = listing(
            (count(len(own), family_noun(family)) for family, own in families.items()), 2
        )
        head, aside = f"{_FILE_STATES[file_status]} file with {tally}", path
    else:
        places = grouped(group, lambda c: (c.path, c.function))
        edits, noun = len(places[top.path, top.function]), family_noun(top.family)
        what = noun if edits == 1 else count(edits, noun)
        action = "" if top.action is Action.PRESENT else f" {top.action}"
        head = f"{what}{action}{f' in {top.function}' if top.function else ''}"
        aside = f"{path}:{top.line}"
        if len(places) > 1:
            head += f" and {count(len(places) - 1, 'copy', 'copies')}"
        if live and top.effect:
            lines.append(Line(top.effect, kind="note"))
        if live and with_code:
            lines += _code(top)
    has_more = bool(file_status) or len(group) > 1 or not (live and with_code)
    return Item(
        label=version(top.release) if dated else "",
        head=head,
        tags="" if live else "dead code",
        tone="plain" if live else "faint",
        aside=aside,
        lines=tuple(lines),
        details=details if has_more else (),
        summarises=has_more,
        weight=suspect + max(change.rank for change in group),
    )


def _code(change: Change) -> Iterator[Line]:
    if change.action is Action.PRESENT:
        yield Line(change.after or change.before or "", kind="code")
        return
    if change.before:
        yield Line(change.before, kind="removed")
    if change.after:
        yield Line(change.after, kind="added")


def _in_full(change: Change, paths: Mapping[str, str]) -> Iterator[Line]:
    yield Line(change.effect or change.rule, f"{paths[change.path]}:{change.line}", kind="note")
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
