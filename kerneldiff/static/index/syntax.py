"""Parse Python with `ast`, also where the source is newer than the host."""

import ast
import re
import threading
import warnings

# `catch_warnings` is global, and some interpreters' `ast.parse` is not safe across threads.
_PARSING = threading.Lock()
_REWRITTEN: dict[str, str] = {}
_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+[ \t]+[^\s#]")


def parse(text: str, first_line: int = 1) -> ast.Module:
    """Whole statements, possibly indented, that begin at `first_line`. Raises SyntaxError."""
    prefix = _prefix(text, first_line)
    try:
        tree = _parse(prefix + text)
    except SyntaxError as error:
        from kerneldiff.static.index.newer_syntax import to_older_syntax

        if (older := to_older_syntax(prefix + text)) is None:
            raise error from None
        tree = _parse(older)
        _REWRITTEN[text] = older[len(prefix) :]
    if prefix.strip() and isinstance(block := tree.body[0], ast.If):
        tree.body[:1] = block.body
    return tree


def in_host_syntax(text: str) -> str:
    """The text that the columns of its parsed tree refer to."""
    return _REWRITTEN.get(text, text)


def _prefix(text: str, first_line: int) -> str:
    indented = _INDENTED.match(text)
    padding = "\n" * (first_line - 1)
    return f"if 1:{padding or chr(10)}" if indented else padding


def _parse(source: str) -> ast.Module:
    with _PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A release's invalid escapes are not our user's concern.
        try:
            return ast.parse(source)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from None


def describe(error: SyntaxError) -> str:
    return f"line {error.lineno}: {error.msg}" if error.lineno else error.msg


def dotted_name(node: ast.AST) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    rest = ""
    while isinstance(node, ast.Attribute):
        rest = f".{node.attr}{rest}"
        node = node.value
    return node.id + rest if isinstance(node, ast.Name) else None


def nodes_in(*roots: ast.AST) -> list[ast.AST]:
    """Like `ast.walk`, in a third of the time."""
    nodes = list(roots)
    for node in nodes:
        if type(node) is not ast.Name:
            for value in vars(node).values():
                if type(value) is list:
                    nodes += [item for item in value if isinstance(item, ast.AST)]
                elif isinstance(value, ast.AST):
                    nodes.append(value)
    return nodes


def is_docstring(node: ast.AST) -> bool:
    """Any statement that is only a literal."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
