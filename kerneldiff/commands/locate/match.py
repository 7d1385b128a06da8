"""Whether a file holds a hunk, however it has been formatted since.

A hunk is a fragment and does not parse, so both sides are cut into tokens line by line. The hunk's
lines, those removed as well as those added, are then laid along the file in the order that covers
most tokens, and the ones that found a place say which side of the hunk the file is on.
"""

import bisect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from kerneldiff.sources import PatchHunk
from kerneldiff.static import differing_runs

_CODE = re.compile(r"""(?:[^#'"]+|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|['"])*""")
_STRING_PREFIX = re.compile(r"""\b[rRbBfFuU]{1,2}(?=['"])""")
_TOKEN = re.compile(r"(\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?(?!\w)|(?<!\w)\.\d+(?:[eE][-+]?\d+)?)|\w+|\S")
_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
_VERSION = re.compile(
    r"""\s*['"]?_*version_*['"]?\s*(?::\s*str\s*)?[=:]\s*"""
    r"""(?:(['"])v?\d+\.\d[\w.+-]*\1|\d+\.\d+\.\d[\w.+-]*),?\s*(?:#.*)?""",
    re.IGNORECASE,
)
_LONGEST_GAP = 200  # Tokens of other code between two lines of a hunk.
_GAP_COST = 0.05
_CONTEXT_WEIGHT = 2  # Context says where the hunk is; its edits could be a twin function's.
_SECTION_WEIGHT = 10
_ANCHORED = 0.6  # The share of one side that must be found, for the place to count.

Tokens = tuple[str, ...]
Lexer = Callable[[str], Tokens]


def sets_version(line: str) -> bool:
    return _VERSION.fullmatch(line) is not None


def _code_tokens(line: str, layout: str) -> Tokens:
    code = _STRING_PREFIX.sub("", line[: match.end()] if (match := _CODE.match(line)) else line)
    tokens = (_number(m[1]) if m[1] else m[0] for m in _TOKEN.finditer(code))
    return tuple(token for token in tokens if token not in layout)


def _number(text: str) -> str:
    digits = text.replace("_", "")
    return digits if digits.isdigit() else repr(float(digits))


def _verbatim_tokens(line: str) -> Tokens:
    return (f"indent={len(line) - len(line.lstrip())}", *line.split()) if line.strip() else ()


# From most forgiving to least. A hunk is read with the first that still sees its edit.
_LEXERS: tuple[Lexer, ...] = (
    partial(_code_tokens, layout="(),'\"\\"),
    partial(_code_tokens, layout=",'\"\\"),
    _verbatim_tokens,
)


class Lexed:
    """A file's tokens, with the line of each."""

    def __init__(self, text: str, lexer: Lexer) -> None:
        self.source = text.split("\n")
        rows = [lexer(line) for line in self.source]
        self.tokens = tuple(token for row in rows for token in row)
        self.lines = [number for number, row in enumerate(rows, 1) for _ in row]
        self._starts: dict[str, list[int]] = {}
        for at, token in enumerate(self.tokens):
            self._starts.setdefault(token, []).append(at)

    def occurrences(self, wanted: Tokens) -> list[int]:
        shift = min(range(len(wanted)), key=lambda n: len(self._starts.get(wanted[n], ())))
        starts = (at - shift for at in self._starts.get(wanted[shift], ()) if at >= shift)
        return [at for at in starts if self.tokens[at : at + len(wanted)] == wanted]

    def breaks_at(self, at: int) -> bool:
        return at in (0, len(self.tokens)) or self.lines[at - 1] != self.lines[at]

    def lies_under(self, at: int, name: str) -> bool:
        """As git chooses a hunk's section: the nearest unindented definition above."""
        for line in reversed(self.source[: self.lines[at]]):
            if definition := _DEFINITION.match(line):
                if definition[1] == name:
                    return True
                if not line[0].isspace():
                    break
        return False


@dataclass(frozen=True)
class HunkMatch:
    added: int  # How many of the hunk's added lines are there.
    removed: int  # How many of its removed lines still are.
    anchored: bool  # The place that the hunk is about was found.
    holds: bool
    lines: tuple[int, ...]  # Those of the added code; for a removal, one line beside it.
    lasting: int = 0  # Like `added`, without those that set a version number.


NOWHERE = HunkMatch(0, 0, anchored=False, holds=False, lines=())


@dataclass(frozen=True)
class _Placed:
    start: int
    end: int
    index: int
    score: float
    previous: "_Placed | None"


class Pattern:
    def __init__(self, hunk: PatchHunk) -> None:
        self._section = found[1] if (found := _DEFINITION.match(hunk.section)) else None
        for self.lexer in _LEXERS:
            sides = [[self.lexer(_as_text(line)) for line in hunk.side(sign)] for sign in "-+"]
            before, after = ([row for row in side if row] for side in sides)
            if _joined(before) != _joined(after):
                break
        self._pieces = _edit_script(before, after)
        self.added, self.removed = (sum(s == sign for s, _ in self._pieces) for sign in "+-")
        # Every release replaces the version number, and that undoes nothing.
        bumps = {self.lexer(text) for text in map(_as_text, hunk.side("+")) if sets_version(text)}
        self._lasting = [sign == "+" and row not in bumps for sign, row in self._pieces]
        self.lasting = sum(self._lasting)

    @cached_property
    def words(self) -> list[bytes]:
        """The longest names in the new side: a file with few of them cannot hold the hunk."""
        names = {t for sign, row in self._pieces if sign != "-" for t in row if t.isidentifier()}
        return [name.encode() for name in sorted(names, key=lambda n: (-len(n), n))[:6]]

    def match(self, file: Lexed) -> HunkMatch:
        chain = self._best_chain(file)
        edges = {0, *(placed.end for placed in chain)}, {placed.start for placed in chain}
        found = [
            placed
            for placed in chain
            # `x = a` is not found in `x = a + b`.
            if (placed.start in edges[0] or file.breaks_at(placed.start))
            and (placed.end in edges[1] or file.breaks_at(placed.end))
        ]
        added, removed = ([p for p in found if self._pieces[p.index][0] == s] for s in "+-")
        anchored = any(self._share(found, sign) >= _ANCHORED for sign in "+-")
        holds = anchored and len(added) == self.added and not removed
        lines = {line for placed in added for line in file.lines[placed.start : placed.end]}
        if found and not lines:
            edit = next((n for n, (sign, _) in enumerate(self._pieces) if sign != " "), 0)
            before = [placed for placed in found if placed.index < edit]
            lines = {file.lines[(before[-1] if before else found[0]).start]}
        lasting = sum(self._lasting[placed.index] for placed in added)
        return HunkMatch(len(added), len(removed), anchored, holds, tuple(sorted(lines)), lasting)

    def _share(self, found: Sequence[_Placed], side: str) -> float:
        sizes = [len(row) if sign in (" ", side) else 0 for sign, row in self._pieces]
        return sum(sizes[placed.index] for placed in found) / max(sum(sizes), 1)

    def _best_chain(self, file: Lexed) -> list[_Placed]:
        candidates = sorted(
            (at, index)
            for index, (_, row) in enumerate(self._pieces)
            for at in file.occurrences(row)
        )
        placed: list[_Placed] = []  # By where they end.
        for start, index in candidates:
            sign, row = self._pieces[index]
            named = self._section is not None and file.lies_under(start, self._section)
            score, previous = float(_SECTION_WEIGHT * named), None
            for earlier in placed[bisect.bisect_left(placed, start - _LONGEST_GAP, key=_end) :]:
                gained = earlier.score - _GAP_COST * (start - earlier.end)
                if earlier.end <= start and earlier.index < index and gained > score:
                    score, previous = gained, earlier
            score += len(row) * (_CONTEXT_WEIGHT if sign == " " else 1)
            bisect.insort(
                placed, _Placed(start, start + len(row), index, score, previous), key=_end
            )
        chain = []
        link = max(placed, key=lambda candidate: candidate.score, default=None)
        while link:
            chain.append(link)
            link = link.previous
        return chain[::-1]


def _end(placed: _Placed) -> int:
    return placed.end


def _as_text(line: str) -> str:
    return line.encode(errors="surrogateescape").decode(errors="replace").lstrip("\ufeff").rstrip()


def _joined(rows: Sequence[Tokens]) -> Tokens:
    return tuple(token for row in rows for token in row)


def _edit_script(before: list[Tokens], after: list[Tokens]) -> list[tuple[str, Tokens]]:
    """The hunk's lines, in which those that it only indents or wraps count as context."""
    pieces, done = [], 0
    for gone, come in differing_runs(before, after):
        old, new = before[gone.start : gone.stop], after[come.start : come.stop]
        if _joined(old) != _joined(new):
            pieces += [(" ", row) for row in after[done : come.start]]
            pieces += [*(("-", row) for row in old), *(("+", row) for row in new)]
            done = come.stop
    return pieces + [(" ", row) for row in after[done:]]
