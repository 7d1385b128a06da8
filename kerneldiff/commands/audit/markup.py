"""The headings, items and paragraphs of a text. Other markup is first respelt as Markdown."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

# Plain text indents its entries, and `__init__` is a name.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable(["code", "emphasis", "lheading"])
_LONGEST_LINE = 2_000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # As in a saved `git log --color`.
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_UNDERLINE = re.compile(r"\s*([-=~^\"'*+#_`])\1{2,}")
_ITEM = re.compile(r"\s*[-*+] ")
_LINES = [
    (r"^(\s*)(?:[•–·]|#\.|\d{1,3}[.)])\s", r"\1- "),
    (r"^( {0,3}(?:#{2,6}(?=\d)|#{1,6}(?=[^\W\d])))", r"\1 "),
    (r"^\s*\.\. (?!note|warning|important|version).*|^\s*\|[\s:|-]+$", ""),
]
_SPANS = [
    (r"`([^`<]*?) ?<[^`<>]*>`_*", r"\1"),  # A reStructuredText link.
    (r"(?:\{[\w:-]+\}|:[\w:-]+:)`~?", "`"),  # A Sphinx role.
    (r"(?<!\w)\*\*(?=\S)|(?<=\S)\*\*(?!\w)", ""),
    (r"</?(?:b|i|em|strong|code|details|summary|br|p|img|a|h\d)\b[^<>]*>", ""),
]
_ADDRESS = re.compile(r"(?: by @[\w-]+)?(?: in)? ?\(?https?://[^\s)]+\)?")


@dataclass(frozen=True)
class TextBlock:
    kind: Literal["heading", "label", "item", "paragraph"]
    depth: int  # A heading's level (0 if it has no marks), or else how many lists are open.
    line: int
    text: str


def blocks(text: str, is_title: Callable[[str], bool], is_wrapped: bool) -> Iterator[TextBlock]:
    """`is_title` tells a heading that has no marks from a line of prose."""
    lines = _as_markdown(text)
    tokens = _MARKDOWN.parse("\n".join(lines))
    depth = 0
    for at, token in enumerate(tokens):
        depth += token.nesting if token.tag == "li" else 0
        if token.type != "inline" or not token.map:
            continue
        if tokens[at - 1].type == "heading_open":
            level = int(tokens[at - 1].tag[1])
            yield TextBlock("heading", level, token.map[0] + 1, _plain(token.content))
            continue
        is_item = tokens[at - 2].type == "list_item_open"
        rows = enumerate(token.content.split("\n"), token.map[0])
        own = [(row + 1, line.strip(), lines[row].startswith(" ")) for row, line in rows]
        if is_wrapped:  # A line break means nothing, even before a capital.
            own = [(own[0][0], " ".join(line for _, line, _ in own), False)]
        yield from (block for block in _split(own, depth, is_item, is_title) if block.text)


def _split(
    lines: list[tuple[int, str, bool]], depth: int, is_item: bool, is_title: Callable[[str], bool]
) -> Iterator[TextBlock]:
    """Without bullets, a line that follows a label or begins a sentence is an entry of its own."""
    groups: list[tuple[int, list[str]]] = []
    for number, line, is_indented in lines:
        before = groups[-1][1][-1] if groups else ":"
        if groups and is_item and is_indented and len(groups) == 1:
            groups[-1][1].append(line)
        elif (
            line[:1].isupper()
            or line.startswith("|")
            or before.endswith(":")
            or is_title(_plain(line))
            or is_title(_plain(before))
        ):
            groups.append((number, [line]))
        else:
            groups[-1][1].append(line)
    for number, group in groups:
        raw = " ".join(group)[:_LONGEST_LINE]
        text = _plain(raw).strip("| ")
        if is_item and number == lines[0][0]:
            yield TextBlock("item", depth, number, text)
        elif is_title(_plain(raw)):
            yield TextBlock("heading", 0, number, text)
        elif len(text.split()) <= 3 and (text.endswith(":") or raw[:2] == raw[-2:] == "**"):
            yield TextBlock("label", depth, number, text)
        else:
            yield TextBlock("paragraph", depth + 1 if depth else 0, number, text)


def _as_markdown(text: str) -> list[str]:
    """Each line keeps its number."""
    text = unicodedata.normalize("NFC", _COLOUR.sub("", text)).replace("\xa0", " ")
    text = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    underlines: dict[str, int] = {}  # reStructuredText ranks them by first use.
    lines: list[str] = []
    indents: list[int] = []  # Of the open lists.
    for raw in text.split("\n"):
        line = raw[:_LONGEST_LINE].expandtabs(4).rstrip().replace("\r", " ")
        title = lines[-1].strip() if lines else ""
        rule = _UNDERLINE.fullmatch(line)
        is_fence = rule and rule[1] in "`~" and not (title and len(line) >= max(len(title), 4))
        if rule and not is_fence:
            if title and not title.startswith("#") and not _ITEM.match(title):
                level = underlines.setdefault(rule[1], min(len(underlines) + 1, 6))
                lines[-1] = f"{'#' * level} {title}"
            line = ""
        for pattern, replacement in _LINES:
            line = re.sub(pattern, replacement, line)
        if _ITEM.match(line):  # Markdown takes an item that is indented far for prose.
            indent = len(line) - len(line.lstrip())
            indents = [*(outer for outer in indents if outer < indent), indent]
            line = "  " * (len(indents) - 1) + "- " + line[indent + 1 :].lstrip()
        elif line[:1].strip():
            indents = []
        lines.append(line)
    return lines


def _plain(text: str) -> str:
    """Without links and emphasis. Backquotes stay: they mark the names of code."""
    text = " ".join(text.split())
    for pattern, replacement in _SPANS:
        text = re.sub(pattern, replacement, text)
    spans = _MARKDOWN.parseInline(text)[0].children or []
    parts = (f"`{span.content}`" if span.type == "code_inline" else span.content for span in spans)
    return _ADDRESS.sub("", "".join(parts)).strip()
