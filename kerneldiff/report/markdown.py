"""The report as a pull-request comment: the verdicts, with the rest folded."""

import html
import re
from collections.abc import Iterator
from itertools import groupby

from kerneldiff.model import Report
from kerneldiff.report.compose import compose
from kerneldiff.report.outline import Item, Line, Outline, Section
from kerneldiff.report.text_grid import grid_rows
from kerneldiff.report.untrusted import one_line, visible, without_commands

# GitHub refuses a comment of more than 65,536 characters.
LONGEST_COMMENT = 60_000
_LIMITS = (100, 40, 15, 5, 1, 0)  # Items in a section, tried until the comment fits.
_LONGEST_TEXT = 400
_LONGEST_PATCH = 4_000
_MARKS = {"removed": "- ", "added": "+ ", "code": "  "}

# A backslash does not stop a forge from linking a mention, an issue or an address. A code span
# does, so only plain words and numbers stand outside one.
_PLAIN_WORD = re.compile(
    r"\(?(?!gh-\d)(?:[^\W_]+(?:['-][^\W_]+)*|[-+−±]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?%?|[→·…×])[),.;:…]*",
    re.IGNORECASE,
)
_WORD = re.compile(r"`[^`]+`[),.;:]*(?!\S)|\S+")


def draw(report: Report) -> str:
    outline = compose(report)
    for limit in _LIMITS:
        text = without_commands("\n".join(_outline(outline, limit, depth=2)).rstrip() + "\n")
        if len(text.encode()) <= LONGEST_COMMENT:
            return text
    return f"## {_prose(outline.title)}\n\n{_prose(outline.summary)}\n\n{_more('The rest')}\n"


def _more(what: str) -> str:
    return f"_{what}: see the HTML or JSON report._"


def _outline(outline: Outline, limit: int, depth: int) -> Iterator[str]:
    yield f"{'#' * depth} {_prose(outline.title)}\n"
    yield f"**{_prose(outline.summary)}**\n"
    for text in filter(None, (outline.context, *outline.notes[: limit + 5])):
        yield f"{_prose(text)}\n"
    for section in outline.sections:
        yield from _section(section, limit, depth + 1)
    for part in outline.parts:
        yield from _outline(part, limit, depth + 1)


def _section(section: Section, limit: int, depth: int) -> Iterator[str]:
    if section.folded:  # These titles and leads are our own words and counts.
        lead = f": {html.escape(section.lead)}" if section.lead else ""
        yield f"<details><summary><b>{html.escape(section.title)}</b>{lead}</summary>\n"
    elif not section.headless:
        yield f"{'#' * depth} {_prose(section.title)}\n"
        if section.lead:
            yield f"{_prose(section.lead)}\n"
    if section.grid and limit:
        yield from _fenced("\n".join(row.plain for row in grid_rows(section.grid, 100)), "text")
    items = section.shown(limit)
    for item in items:
        yield from _item(item, limit)
    yield ""
    if hidden := len(section.items) - len(items):
        yield f"{_more(f'{hidden:,} more')}\n"
    if section.folded:
        yield "</details>\n"


def _item(item: Item, limit: int) -> Iterator[str]:
    label = f"**{_prose(item.label)}** " if item.label else ""
    yield f"- {label}{' · '.join(_prose(t) for t in (item.head, item.tags, item.aside) if t)}"
    yield from _lines(item.lines)
    for patch in item.patches[:limit]:
        if len(patch) <= _LONGEST_PATCH:
            yield "\n  <details><summary>Patch</summary>\n"
            yield from _fenced(patch, "diff", indent="  ")
            yield "\n  </details>\n"


def _lines(lines: tuple[Line, ...]) -> Iterator[str]:
    for is_code, run in groupby(lines, lambda line: line.kind in _MARKS):
        if is_code:
            code = (_MARKS[line.kind] + one_line(line.text, _LONGEST_TEXT) for line in run)
            yield from _fenced("\n".join(code), "diff", indent="  ")
            continue
        for line in run:
            lead = f"{_code(one_line(line.lead, _LONGEST_TEXT))} " if line.lead.strip() else ""
            aside = f": **{_prose(line.aside)}**" if line.aside else ""
            yield f"  - {lead}{_prose(line.text)}{aside}"


def _fenced(text: str, language: str, indent: str = "") -> Iterator[str]:
    fence = _fence(text, 3)
    for row in (fence + language, *visible(text).splitlines(), fence):
        yield indent + row


def _fence(text: str, shortest: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest + 1)


def _code(text: str) -> str:
    fence = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _prose(text: str) -> str:
    words = _WORD.findall(one_line(text, _LONGEST_TEXT))
    opens_a_list = bool(words and re.fullmatch(r"\d+[.)]", words[0]))
    plain = [_PLAIN_WORD.fullmatch(word) is not None for word in words]
    plain[:opens_a_list] = [False] * opens_a_list
    runs = groupby(zip(plain, words, strict=True), lambda pair: pair[0])
    phrases = ((is_plain, " ".join(word for _, word in run)) for is_plain, run in runs)
    return " ".join(phrase if is_plain else _quoted(phrase) for is_plain, phrase in phrases)


def _quoted(phrase: str) -> str:
    body = phrase.rstrip(",.;:") or phrase
    already = re.fullmatch(r"`([^`]*[^`\s][^`]*)`", body)
    return _code(already[1] if already else body) + phrase[len(body) :]
