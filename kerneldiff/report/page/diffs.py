"""Changed files side by side, with the proven, suspected and unchecked lines marked."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, zip_longest

from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from kerneldiff.model import FileChange, Report
from kerneldiff.report.sections.coverage import unchecked
from kerneldiff.report.untrusted import visible

# A whole history's diffs would make a page that no browser opens quickly.
MOST_ROWS = 6_000
_LONGEST_LINE = 400
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_LEXER = PythonLexer(stripnl=False, ensurenl=False)
_FORMATTER = HtmlFormatter(nowrap=True, lineseparator="")


@dataclass(frozen=True)
class DiffSide:
    line: int
    code: str  # Markup for Python, else plain text.
    sign: str  # "-", "+" or " "


@dataclass(frozen=True)
class Row:
    """With neither side, the gap between two hunks."""

    old: DiffSide | None = None
    new: DiffSide | None = None
    mark: str = ""
    anchor: str = ""


@dataclass(frozen=True)
class FileDiff:
    file: FileChange
    rows: tuple[Row, ...]
    mark: str  # The strongest among its rows.


class Diffs:
    """The diffs that the page has room for, those that hold causes first."""

    def __init__(self, report: Report, name: str) -> None:
        self._name = name  # Sets its anchors apart from those of the page's other reports.
        self.anchors: dict[tuple[str, int], str] = {}
        self.files: list[FileDiff] = []
        marks = _marks(report)
        files = [file for file in report.files if file.diff]
        files.sort(key=lambda file: _strength(marks.get((file.release, file.path), {})))
        room = MOST_ROWS
        for file in files:
            if room <= 0:
                break
            own = marks.get((file.release, file.path), {})
            rows = tuple(self._marked(file, list(_pairs(file)), own))
            room -= len(rows)
            self.files.append(FileDiff(file, rows, _STRENGTHS[_strength(own)]))
        self.left_out = len(files) - len(self.files)

    def _marked(self, file: FileChange, rows: list[Row], marks: Mapping[int, str]) -> Iterator[Row]:
        # A line counts in the new release, or in the old one for removed code.
        where = {row.new.line: i for i, row in enumerate(rows) if row.new}
        where |= {row.old.line: i for i, row in enumerate(rows) if row.old and row.old.sign == "-"}
        where |= {row.new.line: i for i, row in enumerate(rows) if row.new and row.new.sign == "+"}
        lines = {where[line]: line for line in marks if line in where}
        for index, row in enumerate(rows):
            if (line := lines.get(index)) is not None:
                anchor = f"{self._name}-{len(self.files)}-{line}"
                self.anchors.setdefault((file.path, line), anchor)
                row = Row(row.old, row.new, marks[line], anchor)
            yield row


_STRENGTHS = ("proven", "suspect", "unchecked", "innocent", "edit", "")


def _strength(marks: Mapping[int, str]) -> int:
    return min(map(_STRENGTHS.index, [*marks.values(), ""]))


def _marks(report: Report) -> dict[tuple[str, str], dict[int, str]]:
    found = [("edit", c.release, c.path, c.line) for c in report.changes]
    found += [("unchecked", c.release, c.path, c.line) for c in unchecked(report)]
    for d in report.divergences:
        found += [("innocent", d.release, c.path, c.line) for c in d.cleared]
        found += [
            ("proven" if c.proven else "suspect", d.release, c.path, c.line) for c in d.causes
        ]
    marks: dict[tuple[str, str], dict[int, str]] = {}
    for mark, release, path, line in sorted(found, key=lambda item: _STRENGTHS.index(item[0])):
        marks.setdefault((release, path), {}).setdefault(line, mark)
    return marks


def _pairs(file: FileChange) -> Iterator[Row]:
    """A diff may have been cut short, which a patch reader would refuse."""
    numbers: dict[str, int] = {}

    def side(counter: str, text: str) -> DiffSide:
        numbers[counter] += 1
        return DiffSide(numbers[counter] - 1, _code(text[1:], file.path), text[0])

    lines = (line for line in file.diff.split("\n") if line[:1] in ("@", " ", "+", "-"))
    for kind, run in groupby(lines, lambda line: "+" if line[0] == "-" else line[0]):
        texts = list(run)
        if kind == "@" and (header := _HUNK.match(texts[-1])):
            if numbers:
                yield Row()
            numbers = {"-": int(header[1]), "+": int(header[2])}
        elif numbers and kind == " ":
            yield from (Row(side("-", text), side("+", text)) for text in texts)
        elif numbers and kind == "+":
            old, new = ([side(sign, t) for t in texts if t[0] == sign] for sign in "-+")
            yield from (Row(*sides) for sides in zip_longest(old, new))


def _code(text: str, path: str) -> str:
    shown = visible(text[:_LONGEST_LINE].rstrip()) + "…" * (len(text) > _LONGEST_LINE)
    # Pygments escapes what it formats.
    return Markup(highlight(shown, _LEXER, _FORMATTER)) if path.endswith(".py") else shown
