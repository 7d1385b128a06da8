"""Counts as Markdown. Of the measured half, nothing but totals is ever shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from accuracy.scoring import Outcome, Score
from accuracy.trial import Half, Sort

Column = Callable[[Score], float]


def _is(outcome: Outcome) -> Column:
    return lambda score: score.outcome is outcome


_FOUND: dict[str, Column] = {
    "Found": _is(Outcome.FOUND),
    "(only `changed`)": lambda score: score.only_changed,
}
_SILENT: dict[str, Column] = {
    "Silent": _is(Outcome.SILENT),
    '("No change")': lambda score: score.says_no_change,
    "(`unchecked`)": lambda score: score.admits_unchecked,
}
_COLUMNS: dict[Sort, dict[str, Column]] = {
    Sort.HARMFUL: _FOUND | {"(right suspect)": lambda score: score.right_suspect} | _SILENT,
    Sort.HARMLESS: {"Quiet": _is(Outcome.QUIET), "False alarms": _is(Outcome.FALSE_ALARM)},
    Sort.FIX: _FOUND | _SILENT | {"Reversed": _is(Outcome.REVERSED)},
}
_TITLES = {Sort.HARMFUL: "Harmful edits", Sort.HARMLESS: "Harmless edits", Sort.FIX: "Real fixes"}


def scorecard(scores: Sequence[Score]) -> str:
    by_sort = ([score for score in scores if score.trial.sort is sort] for sort in Sort)
    return "\n\n".join(_table(group[0].trial.sort, _groups(group)) for group in by_sort if group)


def comparison(labels: tuple[str, str], pairs: Sequence[tuple[Score, Score]]) -> str:
    """Totals over the trials that both versions ran, then each tuning trial that moved."""
    parts = []
    for sort in Sort:
        groups = [
            (f"{half}, {label}", members)
            for half in Half
            for side, label in enumerate(labels)
            if (
                members := [
                    p[side] for p in pairs if (p[0].trial.sort, p[0].trial.half) == (sort, half)
                ]
            )
        ]
        if groups:
            parts.append(_table(sort, groups))
    moved = [
        f"{old.trial.id}  {brief(old)} -> {brief(new)}  {old.trial.summary}"
        for old, new in pairs
        if old.trial.half is Half.TUNING and brief(old) != brief(new)
    ]
    return "\n\n".join([*parts, "\n".join(moved) or "No trial of the tuning half moved."])


def brief(score: Score) -> str:
    if score.outcome is Outcome.FOUND and score.trial.path and not score.right_suspect:
        return "found, wrong suspect"
    return 'silent, "No change"' if score.says_no_change else score.outcome


def _groups(scores: Sequence[Score]) -> Iterator[tuple[str, Sequence[Score]]]:
    halves = {half: [score for score in scores if score.trial.half is half] for half in Half}
    yield from ((f"{half} half", members) for half, members in halves.items() if members)
    tuning = halves[Half.TUNING]
    aspects: list[Callable[[Score], Iterable[str]]] = [
        lambda score: [f"{score.trial.package} ({score.trial.framework})"],
        lambda score: score.trial.places,
        lambda score: [score.trial.kind] if score.trial.patch else [],
    ]
    for aspect in aspects:
        for name in sorted({name for score in tuning for name in aspect(score)}):
            yield f"- tuning: {name}", [score for score in tuning if name in aspect(score)]


def _table(sort: Sort, groups: Iterable[tuple[str, Sequence[Score]]]) -> str:
    columns: dict[str, Column] = {
        "Trials": lambda _: 1,
        **_COLUMNS[sort],
        "Could not run": _is(Outcome.NOT_RUN),
        "CPU s": lambda score: score.cpu_seconds,
    }
    rows = [[_TITLES[sort], *columns]]
    for name, members in groups:
        rows.append([name, *(f"{sum(map(column, members)):.0f}" for column in columns.values())])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |"
        for row in rows
    )
