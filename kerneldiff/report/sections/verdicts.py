"""Divergences, as one block for each thing that happened."""

from collections.abc import Iterator, Mapping, Sequence

from kerneldiff.judging import IMPROVEMENTS, callable_name, figures, is_regression, number, quantity
from kerneldiff.model import Change, Divergence, Edge, Oracle, Pass, Verdict
from kerneldiff.report.folding import Story, grouped
from kerneldiff.report.outline import Item, Line, Tone
from kerneldiff.report.sections.causes import cause_line, cause_lines, dead_edits
from kerneldiff.report.wording import count, listing, short_names, version, where_it_ran

ORACLES = {
    Oracle.DEFINITION: "the operation's float64 definition",
    Oracle.INVARIANT: "its own result for the same values, given plainly",
    Oracle.FLOAT64: "its own program in float64",
    Oracle.REFERENCE: "its bundled reference",
    Oracle.PROBE: "the probe's expected values",
    Oracle.NONE: "no oracle",
}
_ATTRIBUTIONS = {
    "package": "the toolchain moved too, but the package's own code does this",
    "toolchain": "the toolchain does this, not the package's code",
    "both": "this takes both the new code and the new toolchain",
}
_MOST_NOTES = 3


def tone(divergence: Divergence) -> Tone:
    if divergence.accepted is not None:
        return "faint"
    if divergence.verdict in IMPROVEMENTS:
        return "good"
    return "bad" if is_regression(divergence) else "warn"


def blocks(
    found: Sequence[Story],
    paths: Mapping[str, str],
    changes: Sequence[Change],
    *,
    dated: bool = False,
) -> tuple[Item, ...]:
    """`dated` says in which release each thing happened."""
    names = _kernel_names(found)
    return tuple(
        Item(
            label=story.worst.verdict.upper(),
            tone=tone(story.worst),
            head=names[story.entry],
            tags=_extent(story, dated),
            aside=_when(story.worst) if dated else "",
            lines=tuple(dict.fromkeys(_lines(story, paths, changes))),
            details=tuple(_details(story)),
            edges=_edges(story),
            patches=tuple(dict.fromkeys(d.patch for d in story.witnesses if d.patch)),
            weight=float(tone(story.worst) == "bad") + float(story.remains),
        )
        for story in found
    )


def compact(found: Sequence[Story], *, dated: bool = False) -> tuple[Item, ...]:
    """The cases alone, for what is not news."""
    names = _kernel_names(found)
    return tuple(
        Item(
            label=story.worst.verdict.upper(),
            tone="warn",
            head=names[story.entry],
            tags=_extent(story, dated),
            aside=f"since {version(story.worst.release)}" if dated else "",
            lines=(*(_witness(d, story) for d in story.witnesses), *_others(story)),
            details=tuple(_details(story)),
            edges=_edges(story),
        )
        for story in found
    )


def _kernel_names(found: Sequence[Story]) -> dict[str, str]:
    return short_names({story.entry: story.worst.backend for story in found})


def _edges(story: Story) -> tuple[tuple[str, Edge], ...]:
    named = ((f"{d.dtype} {quantity(d)}", d.edge) for d in story.divergences if d.edge)
    return tuple(dict.fromkeys(named))


def _extent(story: Story, dated: bool) -> str:
    own = story.divergences
    dtypes = dict.fromkeys(d.dtype for d in own)
    kinds = count(len(dtypes), "dtype") if dated and len(dtypes) > 2 else listing(dtypes)
    passes = "both passes" if len({d.pass_ for d in own}) > 1 else story.worst.pass_
    regime = f" · {story.regime}" if story.regime else ""
    return f"{listing(d.backend for d in own)} · {kinds} · {passes}{regime}"


def _when(divergence: Divergence) -> str:
    now = version(divergence.release)
    if divergence.previous is None or divergence.verdict is Verdict.PRESENT:
        return f"in {now}"
    return f"{version(divergence.previous)} → {now}"


def _witness(witness: Divergence, story: Story) -> Line:
    """Says only what the block's head leaves open."""
    case, _, magnitude = witness.case.partition(" (")
    text = f"{case}, {magnitude.replace(')', '', 1)}" if magnitude else case
    text += _onset(witness.edge) if witness.edge else ""
    remarks = []
    if len({d.dtype for d in story.divergences}) > 1:
        remarks.append(witness.dtype)
    if (name := callable_name(witness.entry)) != callable_name(story.entry):
        remarks.append(f"in {name}")
    if witness.verdict is Verdict.MASKED:
        remarks.append(f"{quantity(witness)} hides the {witness.state_old}")
    else:
        remarks += [quantity(witness)] * (witness.pass_ is Pass.BACKWARD)
        remarks += ["invalid input"] * (not witness.valid_input)
    return Line(f"{text} ({'; '.join(remarks)})" if remarks else text, aside=figures(witness))


def _onset(edge: Edge) -> str:
    sides = (f"{at:.3g}".replace("-", "−", at < 0) for at in (edge.old, edge.new) if at is not None)
    starts = ", now from ".join(dict.fromkeys(sides))
    return f", from {edge.parameter} {starts}" if starts else ""


def _lines(story: Story, paths: Mapping[str, str], changes: Sequence[Change]) -> Iterator[Line]:
    worst = story.worst
    for causes, own in grouped(story.witnesses, lambda d: tuple(cause_lines(d, paths))).items():
        yield from (_witness(witness, story) for witness in own)
        yield from causes
    yield from _conditions(story)
    notes = list(dict.fromkeys(note for d in story.witnesses for note in d.notes))[:_MOST_NOTES]
    if worst.verdict in IMPROVEMENTS and (dead := dead_edits(worst, changes)):
        notes.append(dead)
    if worst.attribution:
        notes.append(_ATTRIBUTIONS.get(worst.attribution, worst.attribution))
    if any(d.returned for d in story.divergences):
        notes.append("it had been fixed before, and is back")
    if worst.accepted is not None:
        notes.append(f"accepted: {worst.accepted}")
    notes += [f"reproducer: {d.reproducer}" for d in story.witnesses if d.reproducer]
    yield from (Line(note, kind="note") for note in notes)
    if rest := next((d for d in story.divergences if d.verdict is not worst.verdict), None):
        verdict = "only improved" if rest.verdict is Verdict.IMPROVED else "worsened"
        yield Line(f"{verdict}: {rest.dtype} {quantity(rest)}", aside=figures(rest), kind="note")
    yield from _others(story)


def _conditions(story: Story) -> Iterator[Line]:
    """A back end in the block's head may show the witness only under some option."""
    worst = story.worst
    for d in story.divergences:
        alike = (d.verdict, d.dtype, d.pass_) == (worst.verdict, worst.dtype, worst.pass_)
        varied = d.case.startswith(f"{worst.case}, ") and worst.case not in d.cases
        if alike and varied and d.backend != worst.backend:
            option = d.case.removeprefix(f"{worst.case}, ").removeprefix("with ")
            yield Line(f"on {d.backend}, with {option}", kind="note")


def _others(story: Story) -> Iterator[Line]:
    """A namesake on another back end is in the block's head already."""
    backends = {d.entry: d.backend for d in story.divergences}
    names = short_names(backends)
    if others := sorted({name for name in names.values() if name != names[story.entry]}):
        yield Line(f"also in {listing(others, 2)}", kind="note")


def _details(story: Story) -> Iterator[Line]:
    for entry, own in grouped(story.divergences, lambda d: d.entry).items():
        ran = listing(where_it_ran(d) for d in own)
        oracles = listing(ORACLES[d.oracle] for d in own)
        yield Line(f"{ran}, judged against {oracles}", entry, kind="note")
        for d in own:
            facts = [f"{d.verdict}, {quantity(d)}: {d.case}"]
            if d.edge:
                facts.append(d.edge.summary)
            if d.allowance is not None:
                facts.append(f"allowance {number(d.allowance)}")
            if others := [case for case in d.cases if case != d.case]:
                facts.append(f"also {'; '.join(others)}")
            yield Line("; ".join(facts), d.dtype, figures(d), kind="note")
    causes = (cause for d in story.divergences for cause in (*d.causes, *d.cleared))
    yield from dict.fromkeys(cause_line(cause, {}) for cause in causes)
    notes = (note for d in story.divergences for note in d.notes)
    yield from (Line(note, kind="note") for note in dict.fromkeys(notes))
