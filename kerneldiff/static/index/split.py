"""Cut a file into its top-level definitions without parsing them."""

import re
from itertools import pairwise

from kerneldiff.static.index.outline import DECORATOR, Declaration, Scope, SourceLines
from kerneldiff.static.index.syntax import describe, parse

_STRING = (
    r'"(?:""(?:[^"\\]++|\\.|"(?!""))*+"""|(?:[^"\\\n]++|\\.)*+")'
    r"|'(?:''(?:[^'\\]++|\\.|'(?!''))*+'''|(?:[^'\\\n]++|\\.)*+')"
)
# Strings and comments are consumed whole, so that only code can start a piece.
_LEXEME = re.compile(_STRING + r"|#[^\n]*|\\\n|\n(?=[^\s#)\]}])", re.DOTALL)
_REMARK = re.compile(
    rf'(:\n[ \t]+)(?="{{3}})(?:{_STRING})(?=\n(?!\s*[^\w\s#@]))'  # A docstring.
    r"|\n[ \t]*(?:#[^\n]*)?(?=\n)"  # A line with no code.
    rf"|({_STRING}|#[^\n]*)",
    re.DOTALL,
)
_HEADER = re.compile(r"(?:async\s+)?(def|class)\s+(\w+)")


def without_remarks(text: str) -> str:
    """Equal results mean equal code. Much quicker than a parse, and much less thorough."""
    return _REMARK.sub(r"\1\2", text)


def outline(text: str) -> Scope:
    try:
        return _outline_lazily(text)
    except SyntaxError:
        scope = Scope()  # Either the file is broken, or its layout misled the split.
    try:
        scope.read(parse(text).body, SourceLines(text, 1))
    except SyntaxError as error:
        scope.error = describe(error)
    return scope


def _outline_lazily(text: str) -> Scope:
    scope = Scope()
    cuts = [m.end() for m in _LEXEME.finditer(text) if text[m.start()] == "\n"]
    begin, line = 0, 1  # Of the text that is not yet in the scope.
    decorators: list[tuple[int, str]] = []
    for first, last in pairwise([0, *cuts, len(text)]):
        if decorator := DECORATOR.match(text, first):
            decorators.append((first, decorator[1]))
        elif header := _HEADER.match(text, first):
            top = decorators[0][0] if decorators else first
            if plain := text[begin:top]:
                scope.read(parse(plain, line).body, SourceLines(plain, line))
            line += plain.count("\n")
            body = _without_trailing_comments(text[top:last])
            binding = Declaration(
                name="",
                kind="class" if header[1] == "class" else "function",
                text=body + "\n",
                start=line,
                line=line + text.count("\n", top, first),
                end_line=line + body.count("\n"),
                decorators=tuple(name for _, name in decorators),
            )
            scope.bind(header[2], binding)
            begin, line, decorators = last, line + text.count("\n", top, last), []
    scope.read(parse(text[begin:], line).body, SourceLines(text[begin:], line))
    return scope


def _without_trailing_comments(text: str) -> str:
    while True:
        text = text.rstrip()
        head, _, last = text.rpartition("\n")
        if not last.lstrip().startswith("#") or '"""' in last or "'''" in last:
            return text
        text = head
