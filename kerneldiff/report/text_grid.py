"""A timeline as rows of text, for the terminal and for Markdown."""

from collections.abc import Iterator

from rich.text import Text

from kerneldiff.judging import number
from kerneldiff.model import Cell, Health
from kerneldiff.report.outline import HEALTH_WORDS, Grid
from kerneldiff.report.untrusted import one_line

_STYLES = {
    Health.CLEAN: "green",
    Health.WRONG: "bold red",
    Health.ABSENT: "dim",
    Health.UNKNOWN: "yellow",
}
_MARKS = {Health.CLEAN: "o", Health.WRONG: "X", Health.ABSENT: "-", Health.UNKNOWN: "?"}
_WIDE, _NARROW = 9, 4


def grid_rows(grid: Grid, width: int) -> Iterator[Text]:
    """Kernels are numbered columns, so that long names cost no width."""
    names = [one_line(stretch.releases, width // 2) for stretch in grid.stretches]
    margin = max(map(len, names)) + 1
    wide = margin + _WIDE * len(grid.kernels) <= width
    step = _WIDE if wide else _NARROW
    across = max(1, (width - margin) // step)
    for start in range(0, len(grid.kernels), across):
        columns = range(len(grid.kernels))[start : start + across]
        if start:
            yield Text()
        for column in columns:
            kernel = one_line(grid.kernels[column], width - 6)
            yield Text.assemble((f"[{column + 1}] ", "bold"), kernel)
        heads = (f"[{column + 1}]" if wide else str(column + 1) for column in columns)
        yield Text(" " * margin + "".join(head.rjust(step) for head in heads), "bold")
        for name, stretch in zip(names, grid.stretches, strict=True):
            cells = (stretch.cells[column] for column in columns)
            marks = ((_mark(cell, wide).rjust(step), _STYLES[cell.health]) for cell in cells)
            yield Text.assemble(name.ljust(margin), *marks)
    if not wide:
        yield Text("   ".join(f"{_MARKS[h]} {HEALTH_WORDS[h]}" for h in Health), "dim")


def _mark(cell: Cell, wide: bool) -> str:
    if not wide:
        return _MARKS[cell.health]
    if cell.health is Health.WRONG and cell.error is not None:
        return number(cell.error)
    return HEALTH_WORDS[cell.health]
