"""`audit`, for a pair and for a range of releases."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from kerneldiff.commands.audit import statements
from kerneldiff.commands.audit.changelog import read_changelog
from kerneldiff.commands.audit.statements import Changelog, Remark
from kerneldiff.commands.audit.weighing import AuditedStep, focus_on
from kerneldiff.commands.diff import compare
from kerneldiff.errors import InputError, KerneldiffError
from kerneldiff.model import Claim, Report
from kerneldiff.options import Options
from kerneldiff.sources import (
    Commit,
    Release,
    is_repository,
    list_releases,
    open_repository,
    resolve_pair,
)
from kerneldiff.static import CodeIndex
from kerneldiff.support import read_text

Log = Callable[[Release, Release], Sequence[Commit]]


def audit_pair(
    sources: Sequence[str], options: Options, patch: Path | None, changelog: Path | None
) -> Report:
    given = _read(changelog)
    old, new = resolve_pair(sources, options, patch)
    auditor = _Auditor(given, _log(sources[0] if len(sources) == 3 else None, options), options)
    auditor.read(old, new, is_last=True)
    report = compare(old, new, auditor.focused())
    return auditor.finish(report, lambda release: report)


def audit_range(
    package: str,
    options: Options,
    start: str | None,
    end: str | None,
    tags: bool,
    changelog: Path | None,
) -> Report:
    from kerneldiff.commands.history.run import trace_history

    given = _read(changelog)
    auditor = _Auditor(given, _log(package, options), options)
    listed = list_releases(package, options, start, end, tags)
    for before, after in pairwise(listed):
        try:
            old, new = before.fetch(), after.fetch()
        except KerneldiffError as error:
            auditor.notes.append(f"The claims of {after.version} were not read: {error}")
            continue
        auditor.read(old, new, is_last=after is listed[-1])
    report = trace_history(package, auditor.focused(), start, end, tags)
    return auditor.finish(report, partial(_part, report))


class _Auditor:
    def __init__(self, given: Changelog | None, log: Log, options: Options) -> None:
        self._given, self._log, self._options = given, log, options
        self._steps: list[tuple[Release, Release, list[Remark]]] = []
        self._has_entries = self._has_commits = False
        self.notes: list[str] = []

    def read(self, old: Release, new: Release, *, is_last: bool) -> None:
        entries = statements.from_changelog(self._given, old, new, is_last=is_last)
        commits = self._log(old, new)
        self._has_entries |= bool(entries)
        self._has_commits |= bool(commits)
        self._steps.append((old, new, [*entries, *statements.from_commits(commits)]))

    def focused(self) -> Options:
        """So that the claims come first in the budget, and steer the search."""
        said = [remark for _, _, remarks in self._steps for remark in remarks]
        if self._options.static or not said:
            return self._options
        focus = focus_on(said, CodeIndex(self._steps[-1][1], self._options))
        return replace(self._options, focus=tuple(dict.fromkeys(focus)))

    def finish(self, report: Report, step_to: Callable[[str], Report]) -> Report:
        claims: list[Claim] = []
        for old, new, said in self._steps:
            self._options.progress(f"Weighing the claims of {new.version}")
            before, after = CodeIndex(old, self._options), CodeIndex(new, self._options)
            step = step_to(new.version)
            comments = statements.from_comments(before, after, step.changes)
            claims += AuditedStep(before, after, step).claims([*said, *comments])
        if self._given and not self._has_entries:
            self.notes.append(f"{self._given.name} has no entry for these releases.")
        elif not self._has_entries and not self._has_commits:
            self.notes.append("Upstream ships no changelog for this: give one with --changelog.")
        notes = (*report.notes, *self.notes)
        return replace(report, command="audit", claims=tuple(claims), notes=notes)


def _read(path: Path | None) -> Changelog | None:
    if path is None:
        return None
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not text; a changelog is Markdown, reStructuredText or plain")
    return Changelog(path.name, read_changelog(text))


def _log(package: str | None, options: Options) -> Log:
    if package is None or not is_repository(package):
        return lambda old, new: ()
    repository = open_repository(package, options, [])
    paths = [f":(literal){options.path}"] if options.path else []

    def between(old: Release, new: Release) -> Sequence[Commit]:
        span = f"{repository.resolve(old.version)}..{repository.resolve(new.version)}"
        return repository.log("--reverse", "--no-merges", span, "--", *paths)

    return between


def _part(report: Report, release: str) -> Report:
    """What a history says of the step to one release."""
    return replace(
        report,
        coverage=None,
        divergences=tuple(d for d in report.divergences if d.release == release),
        changes=tuple(c for c in report.changes if c.release == release),
        files=tuple(f for f in report.files if f.release == release),
        changed_code=tuple(c for c in report.changed_code if c.release == release),
        checked=tuple(c for c in report.checked if c.release == release),
    )
