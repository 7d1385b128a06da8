"""Reads a changelog in Markdown, reStructuredText or plain text into its entries."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

UNRELEASED = "unreleased"

_VERSION = r"v?(?!\d\d?\.\d\d?\.\d{4}\b)(\d+(?:\.\d+)+(?:[._-]?(?:a|b|rc|post|dev)\.?\d*\b)*)"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}"
# Such as "1.2", "[1.2] - 2024-05-01", "name 1.2 (May 1)" and "What's new in v1.2: a title".
_VERSION_TITLE = re.compile(
    rf"\W*(?:(?:{_DATE})\W+)?(?P<lead>(?:[^\W\d][\w'’-]*[ :-]+){{0,5}}?)[\[(]?{_VERSION}"
    rf"(?:-\d+)?[\])]?(?P<rest>\s*(?:$|[-–—:,(/|~].*|"
    rf"(?:{_DATE}|release|final|unstable|on |\w+ \d).*|\W+))",
    re.IGNORECASE,
)
_UNRELEASED_TITLE = re.compile(
    r"\W*(unreleased|upcoming|next (release|version)|in development|main|master)\b.{0,30}",
    re.IGNORECASE,
)
_BULLET = re.compile(r"(\s*)(?:[-*+•–·]|\d{1,3}[.)]|#\.)\s+(.*)")
_HASHES = re.compile(r" {0,3}(#{1,6})(?:\s+|(?<=##)|(?=[^\W\d]))([^\s#].*)")
_UNDERLINE = re.compile(r"\s*([-=~^\"'*+#_`])\1{2,}\s*")
_FENCE = re.compile(r"\s*(```|~~~)[^`]*")
_ASIDE = re.compile(r"\s*(\[[^\]]+\]:\s|\.\. (?!note|warning|important|version)|\|?[\s:|-]+$)")
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # As in a saved `git log --color`.
_LONGEST_LINE = 2_000
_LONGEST_TITLE = 120
_INLINE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"!?\[([^\[\]]*)\]\([^()]*\)", r"\1"),  # A Markdown link.
        (r"`([^`<]*?) ?<[^`<>]*>`_*", r"\1"),  # A reStructuredText link.
        (r"(?:\{[\w:-]+\}|:[\w:-]+:)`~?", "`"),  # A Sphinx role.
        (r"``", "`"),
        (r"\*\*|</?(?:b|i|em|strong|code|details|summary|br|p|img|a|h\d)\b[^<>]*>", ""),
        (r"\\([_*])", r"\1"),
        (r"(?: by @[\w-]+)?(?: in)? ?\(?https?://[^\s)]+\)?", ""),
    )
]


@dataclass(frozen=True)
class ChangelogItem:
    text: str
    line: int
    version: str | None  # As its heading has it, UNRELEASED, or None before any such heading.
    context: str  # The heading and the list items that it stands under.


def read_changelog(text: str) -> list[ChangelogItem]:
    reader = _ChangelogReader()
    for block in _blocks(unicodedata.normalize("NFC", _COLOUR.sub("", text))):
        reader.read(block)
    return reader.entries


def plain(text: str) -> str:
    """Without links and emphasis. Backquotes stay: they mark the names of code."""
    text = " ".join(text.split())
    for pattern, replacement in _INLINE:
        text = pattern.sub(replacement, text)
    return text.strip()


@dataclass
class _Block:
    kind: str  # heading, item or paragraph.
    depth: int  # A heading's level, or an item's indent.
    line: int
    lines: list[str]


def _blocks(text: str) -> Iterator[_Block]:
    underlines: list[str] = []  # reStructuredText ranks them by first use.
    block = None
    for number, line in _prose_lines(text):
        if rule := _UNDERLINE.fullmatch(line):
            if block and block.kind != "item" and len(block.lines) == 1:
                underlines += [] if rule[1] in underlines else [rule[1]]
                block.kind, block.depth = "heading", underlines.index(rule[1]) + 1
            following = None
        elif not line.strip() or _ASIDE.match(line):
            following = None
        elif heading := _HASHES.fullmatch(line):
            following = _Block("heading", len(heading[1]), number, [heading[2].rstrip("# ")])
        elif bullet := _BULLET.fullmatch(line):
            following = _Block("item", len(bullet[1]), number, [bullet[2]])
        elif _bare_version(line) and not (block and block.kind == "item" and line[0] == " "):
            following = _Block("title", 0, number, [line])
        elif block and _continues(block, line):
            block.lines.append(line)
            continue
        else:
            following = _Block("paragraph", len(line) - len(line.lstrip()), number, [line])
        if block:
            yield block
        block = following
    if block:
        yield block


def _prose_lines(text: str) -> Iterator[tuple[int, str]]:
    """Code blocks and comments become empty lines."""
    uncommented = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    fence, previous = None, ""
    for number, raw in enumerate(uncommented.split("\n"), 1):
        line = raw[:_LONGEST_LINE].expandtabs(4).replace("\xa0", " ").rstrip()
        mark = _FENCE.fullmatch(line)
        is_underline = _UNDERLINE.fullmatch(line) and len(line) > 3 and previous
        if fence:
            fence = None if mark and mark[1] == fence else fence
            line = ""
        elif mark and not is_underline:
            fence, line = mark[1], ""
        previous = line
        yield number, line


def _continues(block: _Block, line: str) -> bool:
    """Without bullets, a line that follows a full stop or a label is an entry of its own."""
    if block.kind not in ("item", "paragraph") or line.lstrip().startswith("|"):
        return False
    if block.kind == "item" and line[0] == " ":
        return True
    return not (line.lstrip()[0].isupper() or block.lines[-1].endswith(":"))


def _bare_version(line: str) -> bool:
    """A line that names a release without a heading's marks."""
    text = plain(line)
    if _UNRELEASED_TITLE.fullmatch(text):
        return len(text.split()) <= 2
    title = _VERSION_TITLE.fullmatch(text[:_LONGEST_TITLE])
    if not title:
        return False
    lead = title["lead"].lower().split()
    labelled = not lead or lead[-1].rstrip(":") in ("version", "release", "in")
    dated = re.search(r"\d{4}|unstable", title["rest"]) or f"({title[2]}" in text
    return bool(
        (labelled and len(lead) <= 3 and lead[:1] != ["fixed"]) or (len(lead) == 1 and dated)
    )


@dataclass
class _ChangelogReader:
    entries: list[ChangelogItem] = field(default_factory=list)
    version: str | None = None
    version_depth: int | None = None
    heading: str = ""
    parents: list[tuple[int, str]] = field(default_factory=list)

    def read(self, block: _Block) -> None:
        text = plain(" ".join(block.lines)[:_LONGEST_LINE]).strip("| ")
        if block.kind == "item" and block.depth == 0 and _bare_version(text):
            block.kind = "title"
        if block.kind in ("heading", "title"):
            self._heading(block, text)
        elif block.kind == "paragraph" and _is_label(block, text):
            self.heading, self.parents = text, []
        elif text:
            self.parents = [parent for parent in self.parents if parent[0] < block.depth]
            self._add(text, block.line)
            if block.kind == "item":
                self.parents.append((block.depth, text))

    def _heading(self, block: _Block, text: str) -> None:
        self.parents = []
        title = _VERSION_TITLE.fullmatch(text[:_LONGEST_TITLE])
        # "### Python 3.12" under "## 1.2" names no release.
        nested = self.version_depth and block.depth > self.version_depth
        if title and not (nested and not _bare_version(text)):
            self.version, self.version_depth, self.heading = title[2], block.depth, ""
            remark = re.sub(rf"\([^()]*\)|{_DATE}", "", text[title.start("rest") :])
            if sum(any(map(str.isalpha, word)) for word in remark.split()) >= 3:
                self._add(remark.strip(" -–—:,|"), block.line)
        elif _UNRELEASED_TITLE.fullmatch(text) and not nested:
            self.version, self.version_depth, self.heading = UNRELEASED, block.depth, ""
        else:
            self.heading = text

    def _add(self, text: str, line: int) -> None:
        context = [self.heading, *(parent for _, parent in self.parents)]
        self.entries.append(
            ChangelogItem(text, line, self.version, "; ".join(filter(None, context)))
        )


def _is_label(block: _Block, text: str) -> bool:
    """Such as "Bug fixes:" or "**Fixed**"."""
    raw = block.lines[0].strip()
    marked = text.endswith(":") or (raw.startswith("**") and raw.endswith("**"))
    return len(block.lines) == 1 and marked and len(text.split()) <= 3
