"""The edits behind a divergence: suspected, proven, cleared, or unable to matter."""

import re
from collections.abc import Iterator, Mapping, Sequence

from kerneldiff.model import Cause, Change, Divergence, Finding
from kerneldiff.report.outline import Line
from kerneldiff.report.wording import count, family_noun, listing

_FINDINGS = {
    Finding.SUSPECT: "suspect",
    Finding.CAUSE: "proven",
    Finding.JOINT: "proven jointly",
    Finding.PARTIAL: "part of it",
    Finding.INNOCENT: "innocent",
}
_MOST_PROVEN = 4
_FIRST_CLAUSE = re.compile(r"(?:`[^`]*`|\([^()]*\)|\[[^][]*\]|.)+?(?=[:;] |$)")


def cause_lines(witness: Divergence, paths: Mapping[str, str]) -> Iterator[Line]:
    """What experiments showed, or else the first suspect."""
    tested = [cause for cause in witness.causes if _finding(cause) is not Finding.SUSPECT]
    for cause in tested[:_MOST_PROVEN] or witness.causes[:1]:
        yield cause_line(cause, paths, brief=True)
    if len(tested) > _MOST_PROVEN:
        yield Line(f"and {count(len(tested) - _MOST_PROVEN, 'more edit')}", kind="note")
    if witness.cleared:
        places = (f"{paths.get(cause.path, cause.path)}:{cause.line}" for cause in witness.cleared)
        yield Line(f"innocent: {listing(places, 2)}", kind="note")


def cause_line(cause: Cause, paths: Mapping[str, str], *, brief: bool = False) -> Line:
    what = cause.summary or f"an edit in {cause.function or 'the module'}"
    if brief and (clause := _FIRST_CLAUSE.match(what[:300])):
        what = clause[0]
    place = f"{paths.get(cause.path, cause.path)}:{cause.line}"
    return Line(f"{_FINDINGS[_finding(cause)]}: {what}", place, place=(cause.path, cause.line))


def dead_edits(fix: Divergence, changes: Sequence[Change]) -> str | None:
    """Someone who reads the diff of that file would take these for the fix."""
    places = {(fix.release, cause.path) for cause in fix.causes[:1]}
    dead = [c for c in changes if not c.live and (c.release, c.path) in places]
    if len(dead) == 1:
        return f"the edit to its {family_noun(dead[0].family)} is dead code"
    return f"{len(dead):,} edits in that file are dead code" if dead else None


def _finding(cause: Cause) -> Finding:
    return Finding.CAUSE if cause.proven and cause.finding is Finding.SUSPECT else cause.finding
