"""A history's grid of releases by kernels, and what follows from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from kerneldiff.judging import number
from kerneldiff.model import Cell, Divergence, Health, Report, Verdict
from kerneldiff.report.folding import grouped, stories
from kerneldiff.report.outline import Grid, Item, Line, Section, Stretch
from kerneldiff.report.sections.verdicts import compact
from kerneldiff.report.wording import count, listing, short_names, span, version


def _columns(report: Report) -> dict[str, tuple[Cell, ...]]:
    """For each kernel's name, one cell for each release. Entries that fare alike share one."""
    backends = {d.entry: d.backend for d in report.divergences}
    backends |= {checked.entry: checked.backend for checked in report.checked}
    cells = {(cell.entry, cell.release): cell for cell in report.timeline}
    columns = {
        entry: tuple(
            cells.get((entry, r.version))
            or Cell(entry=entry, release=r.version, health=Health.UNKNOWN)
            for r in report.releases
        )
        for entry in sorted({cell.entry for cell in report.timeline})
    }
    names = short_names({entry: backends.get(entry) for entry in columns})
    alike = grouped(columns, lambda e: (backends.get(e), _look(columns[e]), *_by_dtype(columns[e])))
    named = {}
    for (backend, *_), entries in alike.items():
        name = listing((names[entry] for entry in entries), 2)
        named[f"{name} · {backend}" if backend else name] = columns[entries[0]]
    return named


def _look(cells: Iterable[Cell]) -> tuple[str, ...]:
    return tuple(
        number(c.error) if c.health is Health.WRONG and c.error is not None else c.health
        for c in cells
    )


def grid(report: Report) -> Section:
    columns = _columns(report)
    rows = zip(report.releases, zip(*columns.values(), strict=True), strict=False)
    stretches = []
    for (yanked, _), run in groupby(rows, lambda row: (row[0].yanked, _look(row[1]))):
        releases, cells = zip(*run, strict=True)
        name = span([release.version for release in releases])
        stretches.append(Stretch(releases=name + " (yanked)" * yanked, cells=cells[0]))
    found = Grid(kernels=tuple(columns), stretches=tuple(stretches))
    return Section(
        title="Timeline",
        lead="each wrong kernel with its worst error, if that is finite",
        grid=found if stretches else None,
    )


def clean_releases(report: Report) -> Section:
    yanked = {release.version for release in report.releases if release.yanked}
    items = []
    for name, cells in _columns(report).items():
        clean = _spans(cells, lambda cell: cell.health is Health.CLEAN)
        unknown = _spans(cells, lambda cell: cell.health is Health.UNKNOWN)
        lines = [Line(clean or ("none of those that ran" if unknown else "none"))]
        lines += map(Line, _by_dtype(cells))
        if gone := [c.release for c in cells if c.health is Health.CLEAN and c.release in yanked]:
            lines.append(Line(f"yanked: {listing(map(version, gone))}", kind="note"))
        if unknown:
            lines.append(Line(f"not run or not judged: {unknown}", kind="note"))
        wrong = any(cell.health is Health.WRONG for cell in cells)
        items.append(Item(head=name, lines=tuple(lines), weight=float(wrong)))
    return Section(title="Clean releases", items=tuple(items), limit=12)


def _by_dtype(cells: Sequence[Cell]) -> Iterator[str]:
    """For the dtypes in which some release is right although it is not clean."""
    spared = {dtype for c in cells if c.health is Health.WRONG for dtype in c.clean_dtypes}
    alike = grouped(sorted(spared), lambda dtype: _spans(cells, lambda c: dtype in c.clean_dtypes))
    return (f"in {' and '.join(dtypes)}: {releases}" for releases, dtypes in alike.items())


def _spans(cells: Iterable[Cell], is_wanted: Callable[[Cell], bool]) -> str:
    runs = groupby(cells, is_wanted)
    return ", ".join(span([cell.release for cell in run]) for wanted, run in runs if wanted)


def _without_fixed_cases(
    fault: Divergence, report: Report, position: Mapping[str, int]
) -> Divergence:
    """A fault can remain in some cases after its witness was fixed; that figure is then stale."""
    fixed = {
        case
        for d in report.divergences
        if d.verdict is Verdict.FIXED
        and (d.entry, d.dtype, d.pass_) == (fault.entry, fault.dtype, fault.pass_)
        and position.get(d.release, 0) > position.get(fault.release, 0)
        for case in (d.case, *d.cases)
    }
    if fault.case not in fixed:
        return fault
    rest = tuple(case for case in fault.cases if case not in fixed) or ("another case",)
    unmeasured = replace(fault, error_new=None, state_new="finite", edge=None)
    return replace(unmeasured, verdict=Verdict.PRESENT, case=rest[0], cases=rest)


def still_wrong(report: Report) -> Section:
    newest = report.releases[-1].version
    position = {release.version: index for index, release in enumerate(report.releases)}
    right = (Verdict.FIXED, Verdict.GAINED, Verdict.CHANGED)
    standing = [d for d in report.divergences if d.remains and d.verdict not in right]
    standing.sort(key=lambda d: position.get(d.release, 0))
    latest = {(d.entry, d.dtype, d.pass_, d.valid_input): d for d in standing}
    current = (_without_fixed_cases(d, report, position) for d in latest.values())
    items = compact(stories(current), dated=True)

    told = {d.entry for d in standing}
    cells = [cell for cell in report.timeline if cell.release == newest]
    items += tuple(
        Item(label="WRONG", tone="warn", head=cell.entry)
        for cell in cells
        if cell.health is Health.WRONG and cell.entry not in told
    )
    unknown = sum(cell.health is Health.UNKNOWN for cell in cells)
    lead = f"{count(unknown, 'entry point')} not judged there" if unknown else ""
    if not items:
        ran = any(cell.health is Health.CLEAN for cell in cells)
        items = (
            Item(head="nothing that ran" if ran else "unknown", tone="good" if ran else "warn"),
        )
    return Section(title=f"Still wrong in {version(newest)}", lead=lead, items=items, limit=12)
