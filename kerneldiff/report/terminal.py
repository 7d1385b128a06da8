"""The report for a terminal."""

import io
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from kerneldiff.model import Report
from kerneldiff.report.compose import compose
from kerneldiff.report.outline import Item, Line, Outline, Section, Tone
from kerneldiff.report.text_grid import grid_rows
from kerneldiff.report.untrusted import one_line, visible, without_commands
from kerneldiff.report.wording import count

_TONES: dict[Tone, str] = {
    "bad": "bold red",
    "good": "bold green",
    "warn": "bold yellow",
    "plain": "bold",
    "faint": "dim",
}
_CODE = {"removed": ("- ", "red"), "added": ("+ ", "green"), "code": ("  ", "cyan")}
_PATCH_STYLES = {"-": "red", "+": "green", "@": "cyan"}
_LONGEST_TEXT = 400
_LONGEST_PATCH = 16  # Lines. A longer one waits for --verbose.
_LONGEST_DIFF = 40  # Lines of a file that was not analysed.


def draw(report: Report, *, verbose: bool, width: int, colour: bool) -> str:
    return draw_outline(compose(report), verbose=verbose, width=width, colour=colour)


def draw_outline(outline: Outline, *, verbose: bool, width: int, colour: bool) -> str:
    buffer = io.StringIO()
    console = Console(
        file=buffer,
        width=width,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        legacy_windows=False,
        no_color=False,
    )
    for row in _Page(console, width, verbose).outline(outline):
        row.rstrip()
        if (safe := without_commands(row.plain)) != row.plain:
            row = Text(safe)
        console.print(row, soft_wrap=True)
    return buffer.getvalue()


class _Page:
    """Lays an outline out as rows that fit the width."""

    def __init__(self, console: Console, width: int, verbose: bool) -> None:
        self._console = console
        self._width = width
        self._verbose = verbose
        self._limit = None if verbose else _LONGEST_TEXT

    def outline(self, outline: Outline) -> Iterator[Text]:
        yield from self._row(self._text(outline.title, "bold"), self._text(outline.context, "dim"))
        yield from self._row(self._text(outline.summary, _TONES[outline.tone]))
        for note in outline.notes:
            yield from self._row(self._text(note))
        for section in outline.sections:
            yield Text()
            yield from self._section(section)
        for part in outline.parts:
            yield Text()
            yield Text("-" * self._width, "dim")
            yield from self.outline(part)

    def _section(self, section: Section) -> Iterator[Text]:
        if not section.headless:
            title = self._text(section.title, "bold underline")
            yield from self._row(_spaced(title, self._text(section.lead, "dim")))
        if section.grid:
            yield from (Text("  ") + row for row in grid_rows(section.grid, self._width - 2))
        items = section.shown(None if self._verbose else section.limit)
        longest = max((len(one_line(item.label, 20)) for item in items), default=0)
        for item in items:
            yield from self._item(item, max(longest + 2, 12) if longest else 0)
        if hidden := len(section.items) - len(items):
            yield from self._row(Text(f"and {hidden:,} more: --verbose shows all", "dim"), indent=2)

    def _item(self, item: Item, gutter: int) -> Iterator[Text]:
        label = Text(one_line(item.label, 20), _TONES[item.tone])
        style = "dim" if item.tone == "faint" else "bold" if gutter or item.lines else ""
        head = _spaced(self._text(item.head, style), self._text(item.tags, "dim"))
        yield from self._row(head, self._text(item.aside), indent=gutter or 2, label=label)
        indent = gutter or 4
        for line in () if self._verbose and item.summarises else item.lines:
            yield from self._line(line, indent)
        if self._verbose:
            for line in item.details:
                yield from self._line(line, indent + 2)
        for patch in item.patches:
            yield from self._patch(patch, indent, inline=bool(gutter))

    def _line(self, line: Line, indent: int) -> Iterable[Text]:
        if line.kind in _CODE:
            mark, style = _CODE[line.kind]
            room = None if self._verbose else self._width - indent - len(mark)
            return self._row(Text(mark + one_line(line.text, room), style), indent=indent)
        text = self._text(line.text, "dim" if line.kind == "note" else "")
        body = _spaced(self._text(line.lead, "cyan"), text)
        return self._row(body, self._text(line.aside, "bold"), indent=indent)

    def _patch(self, patch: str, indent: int, *, inline: bool) -> Iterator[Text]:
        rows = visible(patch).splitlines()
        if not self._verbose:
            rows = [row for row in rows if row[:1] in "+-" and row[:4] not in ("+++ ", "--- ", "")]
            if not inline:
                return
            if len(rows) > _LONGEST_PATCH:
                hint = f"a patch of {count(len(rows), 'line')}: --patches FOLDER saves it"
                yield from self._row(Text(hint, "dim"), indent=indent)
                return
            yield from self._row(Text("patch (--patches FOLDER saves it):", "dim"), indent=indent)
        elif not inline and len(rows) > _LONGEST_DIFF:
            more = f"… and {count(len(rows) - _LONGEST_DIFF, 'more line')}, in the HTML report"
            rows[_LONGEST_DIFF:] = [more]
        for row in rows:
            shown = (
                row if self._verbose else f"{row[0]} {one_line(row[1:], self._width - indent - 2)}"
            )
            yield Text.assemble(" " * indent, (shown, _PATCH_STYLES.get(row[:1], "dim")))

    def _text(self, text: str, style: str = "") -> Text:
        return Text.assemble((one_line(text, self._limit), style))

    def _row(
        self, body: Text, aside: Text | None = None, *, indent: int = 0, label: Text | None = None
    ) -> list[Text]:
        """The body wrapped beside the label; the aside at the right of its last row, or below."""
        room = self._width - indent
        rows = self._wrap(body, room)
        if aside:
            gap = room - rows[-1].cell_len - aside.cell_len
            if gap >= 2:
                rows[-1] = Text.assemble(rows[-1], " " * gap, aside)
            else:
                parts = self._wrap(aside, room)
                rows += [Text.assemble(" " * (room - p.cell_len), p) for p in parts]
        first = label or Text()
        margins = [Text.assemble(first, " " * (indent - first.cell_len))]
        margins += [Text(" " * indent)] * (len(rows) - 1)
        return [Text.assemble(margin, row) for margin, row in zip(margins, rows, strict=True)]

    def _wrap(self, text: Text, room: int) -> list[Text]:
        """Rows after the first hang by two columns."""
        if text.cell_len <= room:
            return [text]
        first, *rest = text.wrap(self._console, room - 2, overflow="fold")
        rows = [first, *(Text.assemble("  ", row) for row in rest)]
        for row in rows:
            row.rstrip()
        return rows


def _spaced(*parts: Text) -> Text:
    return Text("  ").join(part for part in parts if part)
