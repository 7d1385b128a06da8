"""Code as a flat list of statements as they are written, whatever their layout."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from kerneldiff.static.index.facts import NameUse
from kerneldiff.static.index.outline import Declaration, imported_names
from kerneldiff.static.index.syntax import dotted_name, is_docstring, nodes_in
from kerneldiff.static.matching.aligning import Skeleton

LOCAL = "$"  # In a shape, where a local stands.
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_UNSAID = {"ctx", "type_comment", "kind", "type_params", "returns", "annotation", "simple"}
_NO_PARTS = {*_BLOCKS, *_UNSAID, "decorator_list"}

Token = str | NameUse


class Locals:
    """The names that a function binds, with those of the functions in it."""

    def __init__(self, function: ast.AST | None = None) -> None:
        self._function = function

    @cached_property
    def origins(self) -> dict[str, tuple[str, str] | None]:
        """For an imported name, the module and what is taken from it."""
        found: dict[str, tuple[str, str] | None] = {}
        shared: list[str] = []
        for node in nodes_in(self._function) if self._function else ():
            if type(node) is ast.Name:
                if type(node.ctx) is not ast.Load:
                    found[node.id] = None
            elif type(node) is ast.arg:
                found[node.arg] = None
            elif isinstance(node, FUNCTIONS) and node is not self._function:
                found[node.name] = None
            elif isinstance(node, ast.Import | ast.ImportFrom):
                found |= {name: (module, what) for name, module, what in imported_names(node)}
            elif isinstance(node, ast.Global):
                shared += node.names
        return {name: origin for name, origin in found.items() if name not in shared}


@dataclass(eq=False)
class Written:
    """A simple statement, a compound one's header, a decorator, or a parameter's default."""

    role: str  # `decorator`, `default`, or the name of the statement's class in `ast`.
    node: ast.AST
    parts: Sequence[object]  # What it says, in order: nodes, and plain values.
    first: int
    last: int
    function: str  # Qualified; a header belongs to what it defines.
    scope: Locals
    parent: "Written | None" = None
    block: str = ""  # Which of its parent's it is in.
    children: list["Written"] = field(default_factory=list)

    @property
    def is_header(self) -> bool:
        return self.role not in ("decorator", "default") and _has_blocks(self.node)

    @cached_property
    def skeleton(self) -> Skeleton:
        """Its shape is a tuple of tokens."""
        return Skeleton(self.tokens, self._spelling.names)

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        return (self.role, *self._spelling.tokens)

    @cached_property
    def _spelling(self) -> "_Spelling":
        spelling = _Spelling(self.scope)
        spelling.add(list(self.parts))
        return spelling


class _Spelling:
    def __init__(self, scope: Locals) -> None:
        self.origins = scope.origins
        self.tokens: list[Token] = []
        self.names: list[str] = []

    def add(self, value: object) -> None:
        if isinstance(value, list):
            for item in value:
                self.add(item)
            self.tokens.append("]")
        elif isinstance(value, ast.Constant):
            self.tokens.append(repr(value.value))
        elif not isinstance(value, ast.AST):
            self.tokens.append(str(value))
        elif name := dotted_name(value):
            self.name(name)
        elif isinstance(value, ast.arg):
            self.name(value.arg)
            # Triton compiles differently for this one annotation.
            if value.annotation and "constexpr" in (dotted_name(value.annotation) or ""):
                self.tokens.append("constexpr")
        else:
            self.tokens.append(type(value).__name__)
            for name in value._fields:
                if name not in _UNSAID:
                    self.add(getattr(value, name))

    def name(self, dotted: str) -> None:
        root, dot, rest = dotted.partition(".")
        if root not in self.origins:
            self.tokens.append(NameUse("", dotted))
        elif origin := self.origins[root]:
            self.tokens.append(NameUse(origin[0], (origin[1] + dot + rest).lstrip(".")))
        else:
            self.tokens.append(LOCAL + dot + rest)
            self.names.append(root)


@lru_cache(maxsize=4)
def statements_of(binding: Declaration) -> list[Written]:
    """Shared: do not alter it. Raises SyntaxError."""
    return written_statements([binding.node])


def written_statements(nodes: Sequence[ast.AST]) -> list[Written]:
    """In the order of the source, without docstrings."""
    return list(_walk(nodes, "", None, None, ""))


def _walk(
    nodes: Sequence[ast.AST],
    function: str,
    scope: Locals | None,
    parent: Written | None,
    block: str,
) -> Iterator[Written]:
    for node in nodes:
        if is_docstring(node):
            continue
        inner, within = function, scope
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            inner = f"{function}.{node.name}" if function else node.name
        if within is None and isinstance(node, FUNCTIONS):
            within = Locals(node)
        names = within or Locals()
        pieces = [
            Written(role, place, parts, first, last, inner, names, parent, block)
            for role, place, parts, (first, last) in _pieces(node)
        ]
        if parent:
            parent.children += pieces
        yield from pieces
        for name in _BLOCKS if _has_blocks(node) else ():
            if children := getattr(node, name, None):
                yield from _walk(children, inner, within, pieces[-1], name)


def _pieces(node: ast.AST) -> Iterator[tuple[str, ast.AST, Sequence[object], tuple[int, int]]]:
    """The statement itself comes last."""
    role = type(node).__name__
    for decorator in getattr(node, "decorator_list", ()):
        yield "decorator", decorator, [decorator], _span([decorator])
    if isinstance(node, FUNCTIONS):
        given = node.args
        positional = [*given.posonlyargs, *given.args]
        defaults = [
            *zip(positional[len(positional) - len(given.defaults) :], given.defaults, strict=True),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        for parameter, value in defaults:
            if value:
                yield "default", value, [parameter, value], _span([parameter, value])
        groups = [positional, given.vararg, given.kwonlyargs, given.kwarg]
        lines = node.lineno, max(node.lineno, _span([node.args])[1])
        yield role, node, [ast.Name(node.name), *groups], lines
    elif isinstance(node, ast.AnnAssign) and node.value:
        yield "Assign", node, [[node.target], node.value], _lines(node)
    elif isinstance(node, ast.Assert):
        yield role, node, [node.test], _lines(node)
    elif isinstance(node, ast.Raise):
        yield role, node, [getattr(node.exc, "func", node.exc)], _lines(node)
    else:
        parts = [getattr(node, name) for name in node._fields if name not in _NO_PARTS]
        if not _has_blocks(node):
            yield role, node, parts, _lines(node)
        else:
            first, last = _span([p for part in parts for p in _listed(part)])
            first = getattr(node, "lineno", first)
            yield role, node, parts, (first, max(first, last))


def _has_blocks(node: ast.AST) -> bool:
    return hasattr(node, "body") or hasattr(node, "cases")


def _listed(part: object) -> list[ast.AST]:
    return [one for one in (part if isinstance(part, list) else [part]) if isinstance(one, ast.AST)]


def _lines(node: Any) -> tuple[int, int]:
    return node.lineno, node.end_lineno or node.lineno


def _span(nodes: Sequence[ast.AST]) -> tuple[int, int]:
    """(0, 0) for no code."""
    lines: list[int] = []
    for node in nodes:
        if hasattr(node, "lineno"):
            lines += _lines(node)
        else:
            lines += filter(None, _span(list(ast.iter_child_nodes(node))))
    return min(lines, default=0), max(lines, default=0)
