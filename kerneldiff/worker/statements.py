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


def first_lines(file: str, lines: set[int]) -> set[int]:
    """Of the innermost statement that holds each."""
    firsts = _first_lines(file)
    return {firsts.get(line, line) for line in lines}


@functools.cache
def _first_lines(file: str) -> dict[int, int]:
    try:
        waiting: list[ast.AST] = [parse(file)]
    except (OSError, SyntaxError, ValueError):
        return {}
    firsts = {}
    for node in waiting:  # Outer statements come first, and inner ones overwrite them.
        if isinstance(node, ast.stmt):
            firsts.update(
                dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node.lineno)
            )
        waiting += [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr)]
    return firsts
