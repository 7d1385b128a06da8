"""The source behind a frame's file and line."""

from __future__ import annotations

import ast
import functools
import tokenize


@functools.cache
def parse(file: str) -> ast.Module:
    with tokenize.open(file) as source:
        return ast.parse(source.read(), file)


def statements_at(file: str, line: int) -> list[ast.stmt]:
    """Those that hold the line, outermost first; none if the file cannot be read."""
    try:
        nodes = ast.walk(parse(file))
    except (OSError, SyntaxError, ValueError):
        return []
    return [n for n in nodes if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)]
