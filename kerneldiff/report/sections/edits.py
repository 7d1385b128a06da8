"""Sensitive edits, ranked, with like edits grouped; and the files that are reported whole."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from kerneldiff.model import Action, Change, FileChange, Report
from kerneldiff.report.folding import grouped
from kerneldiff.report.outline import Item, Line, Section
from kerneldiff.report.wording import count, family_noun, listing, version

_FILE_STATES = {"added": "new", "removed": "removed", "not-analysed": "not analysed"}
_FILE_STATES |= {"generated": "generated"}
_RULE_NOUNS = {"skipped-test": "test skip"}  # Where the family's noun would mislead.


def edits(report: Report, paths: Mapping[str, str]) -> Section:
    dated = len({change.release for change in report.changes}) > 1 or report.command == "history"
    # With verdicts above them the edits are background; without, they are the answer.
    background = bool(report.checked) and report.command != "check"
    groups = grouped(
        report.changes, lambda c: (c.release, c.path, c.function, _noun(c), c.action, c.live)
    )
    copies = grouped(groups.values(), _likeness)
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


def _noun(change: Change) -> str:
    return _RULE_NOUNS.get(change.rule) or family_noun(change.family)


def _likeness(group: Sequence[Change]) -> Hashable:
    """Some packages copy a function, and every edit to it, into dozens of files."""
    top = group[0]
    if not top.function:
        return top
    name = top.function.rpartition(".")[2]
    return top.release, name, top.family, top.action, top.live, tuple(c.effect for c in group)


def _group(
    group: Sequence[Change],
    paths: Mapping[str, str],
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
    places = grouped(group, lambda c: (c.path, c.function))
    edits, noun = len(places[top.path, top.function]), _noun(top)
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
    has_more = len(group) > 1 or not (live and with_code)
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
    # A step that only changed places reads the same on both sides.
    if change.action is Action.PRESENT or (change.before and change.before == change.after):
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
    """New, removed and unread. An edit in the first two kinds is to a function that moved."""
    whole = [file for file in report.files if file.status in _FILE_STATES]
    by_state = grouped(whole, lambda file: _FILE_STATES[file.status])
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
