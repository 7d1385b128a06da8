"""Divergences, as one block for each kernel and verdict."""

from collections.abc import Iterator, Mapping, Sequence

from kerneldiff.judging.describing import callable_name, figures, number, quantity
from kerneldiff.judging.failing import IMPROVEMENTS, is_regression
from kerneldiff.model import Cause, Divergence, Finding, Oracle, Pass, Verdict
from kerneldiff.report.folding import Story, grouped
from kerneldiff.report.outline import Item, Line, Tone
from kerneldiff.report.wording import count, listing, short_names, version

ORACLES = {
    Oracle.DEFINITION: "the operation's float64 definition",
    Oracle.FLOAT64: "its own program in float64",
    Oracle.REFERENCE: "its bundled reference",
    Oracle.PROBE: "the probe's expected values",
    Oracle.NONE: "no oracle",
}
_FINDINGS = {
    Finding.SUSPECT: "suspect",
    Finding.CAUSE: "proven",
    Finding.JOINT: "proven jointly",
    Finding.PARTIAL: "part of it",
    Finding.INNOCENT: "innocent",
}
_ATTRIBUTIONS = {
    "package": "the toolchain moved too, but the package's own code does this",
    "toolchain": "the toolchain does this, not the package's code",
    "both": "this takes both the new code and the new toolchain",
}
_MOST_PROVEN = 4
_MOST_NOTES = 3


def tone(divergence: Divergence) -> Tone:
    if divergence.accepted is not None:
        return "faint"
    if divergence.verdict in IMPROVEMENTS:
        return "good"
    return "bad" if is_regression(divergence) else "warn"


def kernel_names(found: Sequence[Story]) -> dict[str, str]:
    return short_names({story.entry: story.worst.backend for story in found})


def blocks(
    found: Sequence[Story], paths: Mapping[str, str], *, dated: bool = False
) -> tuple[Item, ...]:
    """`dated` says in which release each thing happened."""
    names = kernel_names(found)
    return tuple(
        Item(
            label=story.worst.verdict.upper(),
            tone=tone(story.worst),
            head=names[story.entry],
            tags=_where(story.worst),
            aside=_when(story.worst) if dated else "",
            lines=tuple(dict.fromkeys(_lines(story, paths))),
            details=tuple(_details(story)),
            edges=tuple(dict.fromkeys(d.edge for d in story.divergences if d.edge)),
            patches=tuple(dict.fromkeys(d.patch for d in story.witnesses if d.patch)),
            weight=float(tone(story.worst) == "bad") + float(story.worst.remains),
        )
        for story in found
    )


def compact(found: Sequence[Story], *, dated: bool = False) -> tuple[Item, ...]:
    """Two lines for each kernel."""
    names = kernel_names(found)
    return tuple(
        Item(
            label=story.worst.verdict.upper(),
            tone="warn",
            head=names[story.entry],
            tags=_where(story.worst),
            aside=f"since {version(story.worst.release)}" if dated else "",
            lines=(_witness(story.worst, story, also=[d.dtype for d in story.witnesses[1:]]),),
            details=tuple(_details(story)),
            edges=tuple(dict.fromkeys(d.edge for d in story.divergences if d.edge)),
        )
        for story in found
    )


def _where(divergence: Divergence) -> str:
    ran = {"interpreter": ", interpreted", "emulation": ", emulated"}.get(divergence.execution, "")
    return f"{divergence.backend}{ran}"


def _when(divergence: Divergence) -> str:
    now = version(divergence.release)
    if divergence.previous is None or divergence.verdict is Verdict.PRESENT:
        return f"in {now}"
    return f"{version(divergence.previous)} → {now}"


def _witness(witness: Divergence, story: Story, also: Sequence[str] = ()) -> Line:
    passes = {d.pass_ for d in story.divergences if d.dtype == witness.dtype}
    if len(passes) > 1:
        what = (
            "both passes"
            if witness.pass_ is Pass.FORWARD
            else f"both passes, worst {quantity(witness)}"
        )
    else:
        what = "forward" if witness.pass_ is Pass.FORWARD else quantity(witness)
    remarks = [what]
    if witness.entry != story.entry:
        remarks.append(f"in {callable_name(witness.entry)}")
    if not witness.valid_input:
        remarks.append("invalid input")
    if also:
        remarks.append(f"also {listing(also)}")
    return Line(f"{witness.case} ({'; '.join(remarks)})", witness.dtype, figures(witness))


def _lines(story: Story, paths: Mapping[str, str]) -> Iterator[Line]:
    alike = grouped(story.witnesses, lambda d: tuple(_cause_lines(d, paths)))
    for causes, witnesses in alike.items():
        for witness in witnesses:
            yield _witness(witness, story)
            if witness.edge:
                yield Line(witness.edge.summary, kind="note")
        yield from causes
    notes = list(dict.fromkeys(note for d in story.witnesses for note in d.notes))
    yield from (Line(note, kind="note") for note in notes[:_MOST_NOTES])
    worst = story.worst
    if worst.attribution:
        yield Line(_ATTRIBUTIONS.get(worst.attribution, worst.attribution), kind="note")
    if any(d.returned for d in story.divergences):
        yield Line("it had been fixed before, and is back", kind="note")
    if worst.accepted is not None:
        yield Line(f"accepted: {worst.accepted}", kind="note")
    if story.others:
        names = short_names(dict.fromkeys([story.entry, *story.others]))
        yield Line(f"also in {listing((names[e] for e in story.others), 2)}", kind="note")
    for witness in story.witnesses:
        if witness.reproducer:
            yield Line(f"reproducer: {witness.reproducer}", kind="note")


def _cause_lines(witness: Divergence, paths: Mapping[str, str]) -> Iterator[Line]:
    tested = [cause for cause in witness.causes if _finding(cause) is not Finding.SUSPECT]
    for cause in tested[:_MOST_PROVEN] or witness.causes[:1]:
        yield _cause_line(cause, paths)
    if len(tested) > _MOST_PROVEN:
        yield Line(f"and {count(len(tested) - _MOST_PROVEN, 'more edit')}", kind="note")
    if witness.cleared:
        places = (
            f"{c.function or paths.get(c.path, c.path)} (line {c.line})" for c in witness.cleared
        )
        yield Line(f"innocent: {listing(places, 3)}", kind="note")


def _finding(cause: Cause) -> Finding:
    return Finding.CAUSE if cause.proven and cause.finding is Finding.SUSPECT else cause.finding


def _cause_line(cause: Cause, paths: Mapping[str, str]) -> Line:
    what = cause.summary or f"an edit in {cause.function or 'the module'}"
    place = f"{paths.get(cause.path, cause.path)}:{cause.line}"
    return Line(f"{_FINDINGS[_finding(cause)]}: {what}", place, place=(cause.path, cause.line))


def _details(story: Story) -> Iterator[Line]:
    for entry, own in grouped(story.divergences, lambda d: d.entry).items():
        yield Line(f"judged against {listing(ORACLES[d.oracle] for d in own)}", entry, kind="note")
        for d in own:
            facts = [f"{d.pass_}, {quantity(d)}: {d.case}"]
            if d.allowance is not None:
                facts.append(f"allowance {number(d.allowance)}")
            if others := [case for case in d.cases if case != d.case]:
                facts.append(f"also {'; '.join(others)}")
            yield Line("; ".join(facts), d.dtype, figures(d), kind="note")
    causes = (cause for d in story.divergences for cause in (*d.causes, *d.cleared))
    yield from dict.fromkeys(_cause_line(cause, {}) for cause in causes)
    notes = (note for d in story.divergences for note in d.notes)
    yield from (Line(note, kind="note") for note in dict.fromkeys(notes))
