"""Reads a changelog in Markdown, reStructuredText or plain text into its entries."""

import re
from dataclasses import dataclass, field

from kerneldiff.commands.audit.markup import TextBlock, blocks

UNRELEASED = "unreleased"

_LONGEST_TITLE = 120
_VERSION = r"v?(?!\d\d?\.\d\d?\.\d{4}\b)(\d+(?:\.\d+)+(?:[._-]?(?:a|b|rc|post|dev)\.?\d*\b)*)"
_DATE = r"\d{4}[-/]\d\d?(?:[-/]\d\d?)?|\d\d?[./]\d\d?[./]\d{4}"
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


@dataclass(frozen=True)
class ChangelogItem:
    text: str
    line: int
    version: str | None  # As its heading has it, UNRELEASED, or None before any such heading.
    context: str  # The heading and the list items that it stands under.


def read_changelog(text: str, *, is_wrapped: bool = False) -> list[ChangelogItem]:
    reader = _ChangelogReader()
    for block in blocks(text, _bare_version, is_wrapped):
        reader.read(block)
    return reader.entries


def _bare_version(text: str) -> bool:
    """A line that names a release without a heading's marks."""
    if _UNRELEASED_TITLE.fullmatch(text):
        return len(text.split()) <= 2
    title = _VERSION_TITLE.fullmatch(text[:_LONGEST_TITLE])
    if not title:
        return False
    lead = title["lead"].lower().split()
    labelled = not lead or lead[-1].rstrip(":") in ("version", "release", "released", "in")
    dated = re.search(r"\d{4}|unstable", title["rest"]) or f"({title[2]}" in text
    return bool(
        (labelled and len(lead) <= 3 and lead[:1] != ["fixed"]) or (len(lead) == 1 and dated)
    )


@dataclass
class _ChangelogReader:
    entries: list[ChangelogItem] = field(default_factory=list)
    version: str | None = None
    version_depth: int | None = None  # Of its heading.
    heading: str = ""
    parents: list[tuple[int, str]] = field(default_factory=list)
    # A list item that names a release: its depth, and the version that held before it.
    listed: tuple[int, str | None] | None = None
    listed_has_entries: bool = False

    def read(self, block: TextBlock) -> None:
        if self.listed and block.kind == "item" and block.depth <= self.listed[0]:
            # A list of news goes on to other things. A flat one lists the release's entries next.
            self.version = self.listed[1] if self.listed_has_entries else self.version
            self.listed = None
        may_name_release = block.depth == 1 or not (self.listed or self.version_depth)
        if block.kind == "item" and may_name_release and _bare_version(block.text):
            self.listed, self.listed_has_entries = (block.depth, self.version), False
            self._heading(block.text, 0, block.line)
        elif block.kind == "heading":
            self.listed = None
            self._heading(block.text, block.depth, block.line)
        elif block.kind == "label":
            self.heading, self.parents = block.text, []
        else:
            self.parents = [parent for parent in self.parents if parent[0] < block.depth]
            self._add(block.text, block.line)
            if block.kind == "item":
                self.parents.append((block.depth, block.text))

    def _heading(self, text: str, depth: int, line: int) -> None:
        self.parents = []
        title = _VERSION_TITLE.fullmatch(text[:_LONGEST_TITLE])
        # "### Python 3.12" under "## 1.2" names no release.
        nested = self.version_depth and depth > self.version_depth
        if title and not (nested and not _bare_version(text)):
            self.version, self.version_depth, self.heading = title[2], depth, ""
            remark = re.sub(rf"\([^()]*\)|{_DATE}", "", text[title.start("rest") :])
            if sum(any(map(str.isalpha, word)) for word in remark.split()) >= 3:
                self._add(remark.strip(" -–—:,|"), line)
        elif _UNRELEASED_TITLE.fullmatch(text) and not nested:
            self.version, self.version_depth, self.heading = UNRELEASED, depth, ""
        else:
            self.heading = text

    def _add(self, text: str, line: int) -> None:
        self.listed_has_entries = True
        context = [self.heading, *(parent for _, parent in self.parents)]
        self.entries.append(
            ChangelogItem(text, line, self.version, "; ".join(filter(None, context)))
        )
