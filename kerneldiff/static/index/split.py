"""Cut a file or a class into its definitions, and find its words, without parsing them."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

DECORATOR = re.compile(r"@\s*(?:(?:\w+\.)?partial\(\s*)?([\w.]+)")
_STRING = (
    r'"(?:""(?:[^"\\]++|\\.|"(?!""))*+"""|(?:[^"\\\n]++|\\.)*+")'
    r"|'(?:''(?:[^'\\]++|\\.|'(?!''))*+'''|(?:[^'\\\n]++|\\.)*+')"
)
# Where each alternative begins with a literal, a search skips quickly to the next candidate.
_REMARK = re.compile(
    rf':\n[ \t]++(?="{{3}})(?:{_STRING})(?=\n(?!\s*[^\w\s#@]))'  # A docstring.
    r"|\n[ \t]*+(?:#[^\n]*+)?(?=\n)"  # A line with no code.
    rf"|{_STRING}|#[^\n]*",
    re.DOTALL,
)
_KEPT = {":": ":", "\n": ""}  # Of each remark, by how it begins.
_HEADER = re.compile(r"(?:async\s+)?(def|class)\s+(\w+)")
_PUNCTUATION = re.compile(_STRING + r"|#[^\n]*|[()\[\]{}:]", re.DOTALL)
_BODY = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\n)+([ \t]+)")
_JOINED = re.compile(r"(?<=\w)\w")
_PROSE = re.compile(rf"#[^\n]*|{_STRING}", re.DOTALL)
_LEXEME = re.compile(rf"{_STRING}|#[^\n]*|\\\n|\n", re.DOTALL)
_GOES_ON = [re.compile(sign) for sign in ('"""', "'''", r"\\\n")]  # Apart, they are found faster.


class Piece(NamedTuple):
    """A definition with its decorators or, with no keyword, all that lies between two."""

    text: str
    start: int
    keyword: str = ""  # def or class.
    name: str = ""
    line: int = 0  # Of the keyword.
    decorators: tuple[str, ...] = ()


def without_remarks(text: str) -> str:
    """Equal results mean equal code. Much quicker than a parse, and much less thorough."""
    return _REMARK.sub(lambda found: _KEPT.get(found[0][0], found[0]), text)


def without_prose(text: str) -> str:
    """With no comments and no docstrings, so that a search finds only code."""

    def kept(found: re.Match[str]) -> str:
        is_formatted = text[found.start() - 1] == "f" and found[0][0] == '"'
        return "" if found[0].startswith(("#", '"""')) and not is_formatted else found[0]

    return _PROSE.sub(kept, text)


def holds_word(text: str, word: str) -> bool:
    """Not as a part of a longer one. A pattern for each word would take longer to compile."""
    at = -1
    while word and (at := text.find(word, at + 1)) >= 0:
        if not _JOINED.match(text, at) and not _JOINED.match(text, at + len(word)):
            return True
    return False


@cache
def _line_start(indent: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?={indent}[^\s#)\]}}])")


def _cuts(text: str, indent: str) -> Iterator[int]:
    """Where a line with this indentation begins outside any string, and continues no other."""
    hidden = _hidden_newlines(text)
    start = end = 0
    for found in _line_start(indent).finditer(text):
        at = found.end()
        while end < at:
            start, end = next(hidden, (len(text), len(text)))
        if at <= start:
            yield at


def _hidden_newlines(text: str) -> Iterator[tuple[int, int]]:
    """The spans of long strings and escaped newlines. Only lines that may open one are lexed."""
    signs = sorted(found.start() for sign in _GOES_ON for found in sign.finditer(text))
    at = 0
    for sign in signs:
        while at <= sign:
            at = text.rfind("\n", at, sign) + 1 or at
            if not (found := _LEXEME.search(text, at)):
                return
            at = found.end()
            if found[0] != "\n":
                yield found.span()


def pieces(text: str, line: int = 1, indent: str = "") -> Iterator[Piece]:
    """An odd layout can mislead it, and then a piece between two definitions does not parse."""
    begin = 0  # Of the text that is in no piece yet, and starts at `line`.
    decorators: list[tuple[int, str]] = []
    for first, last in pairwise([0, *_cuts(text, indent), len(text)]):
        if decorator := DECORATOR.match(text, first + len(indent)):
            decorators.append((first, decorator[1]))
        elif header := _HEADER.match(text, first + len(indent)):
            top = decorators[0][0] if decorators else first
            if (plain := text[begin:top]).strip():
                yield Piece(plain, line)
            line += plain.count("\n")
            body = sys.intern(_without_trailing_comments(text[top:last]) + "\n")
            names = tuple(name for _, name in decorators)
            yield Piece(
                body, line, header[1], header[2], line + text.count("\n", top, first), names
            )
            begin, line, decorators = last, line + text.count("\n", top, last), []
    if text[begin:].strip():
        yield Piece(text[begin:], line)


def class_parts(text: str) -> tuple[str, str, str] | None:
    """Its header up to the colon, its body, and the body's indentation. None for one line."""
    depth = 0
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == ":" and not depth:
            body = _BODY.match(text, mark.end())
            return (text[: mark.end()], text[body.start(1) :], body[1]) if body else None
    return None


def _without_trailing_comments(text: str) -> str:
    while True:
        text = text.rstrip()
        head, _, last = text.rpartition("\n")
        if not last.lstrip().startswith("#") or '"""' in last or "'''" in last:
            return text
        text = head
