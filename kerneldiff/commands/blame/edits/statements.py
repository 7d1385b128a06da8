"""A file as a tree of statements, each with its whole lines."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from kerneldiff.commands.blame.edits.wording import Wording, read_wording
from kerneldiff.sources import Release
from kerneldiff.static import imported_names, is_docstring, parse

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPOUND = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.With, ast.AsyncWith, ast.Match)
_COMPOUND_OR_TRY = (*_COMPOUND, ast.Try, ast.TryStar)


@dataclass(eq=False)
class SourceStatement:
    """A `compound` has no lines of its own: its body is its clauses, such as `if` and `else`.

    Spans count lines from 0 and exclude their end; `line` counts from 1.
    """

    kind: str  # module, def, class, compound, import, simple, or a clause's keyword.
    node: ast.AST
    start: int  # With the comments just above it.
    line: int
    end: int
    wording: Wording  # Of the header alone, where there is a body.
    body: list["SourceStatement"] = field(default_factory=list)
    header_end: int = 0
    parent: "SourceStatement | None" = None
    imported: tuple[str, str, str] | None = None  # Each name of a module's import is a statement.
    shares_lines: bool = False

    def walk(self, into_definitions: bool = True) -> Iterator["SourceStatement"]:
        yield self
        if into_definitions or self.kind not in ("def", "class"):
            for child in self.body:
                yield from child.walk(into_definitions)

    def lineage(self) -> Iterator["SourceStatement"]:
        """Itself, then what encloses it."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, _DEFINITIONS) else ""

    @property
    def scope(self) -> "SourceStatement":
        """The function, class or module whose names its body binds."""
        return next(one for one in self.lineage() if one.kind in ("def", "class", "module"))

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        inner = (token for child in self.body for token in child.tokens)
        return (*self.wording.tokens, *inner, "<end")

    @cached_property
    def binds(self) -> frozenset[str]:
        """In the scope that it stands in."""
        if self.name:
            return frozenset([self.name])
        return self.wording.binds.union(*(child.binds for child in self.body))

    @cached_property
    def locals(self) -> frozenset[str]:
        """Of a function."""
        return self.wording.binds.union(*(one.binds for one in self.body))


class Source:
    """Raises SyntaxError or RecursionError for a file that cannot be read."""

    def __init__(self, release: Release, path: str) -> None:
        self.path = path
        self.lines = release.read(path).splitlines(keepends=True)
        tree = parse(release.text(path))
        self.root = SourceStatement("module", tree, 0, 1, len(self.lines), read_wording([]))
        if tree.body:
            first = tree.body[0]
            self.root.header_end = _end(first) if is_docstring(first) else _start(first)
        self._fill(self.root, tree.body)

    @cached_property
    def globals(self) -> frozenset[str]:
        return self.root.binds

    @cached_property
    def providers(self) -> dict[str, list[SourceStatement]]:
        """For each global name, the statements that bind it or set it up."""
        found = defaultdict(list)
        for one in self.root.walk(into_definitions=False):
            if one.parent and (one.name or not one.body):
                for name in self.subjects(one):
                    found[name].append(one)
        return found

    def subjects(self, statement: SourceStatement) -> frozenset[str]:
        """The global names that a statement binds or, like `f.defvjp(...)`, sets up."""
        if bound := frozenset(name for name in statement.binds if name[0] != "."):
            return bound
        first = statement.body[0].body[:1] if statement.body else [statement]
        names = [name for one in first for _, _, name in sorted(one.wording.places)]
        return frozenset([name for name in names if name in self._defined][:1])

    @cached_property
    def _defined(self) -> frozenset[str]:
        return self.globals - {one.imported[0] for one in self.root.walk(False) if one.imported}

    def at(self, line: int) -> SourceStatement | None:
        return next((one for one in self.root.walk() if one.line == line and one.parent), None)

    def indent(self, statement: SourceStatement) -> bytes:
        text = self.lines[statement.line - 1]
        return text[: len(text) - len(text.lstrip())]

    def _fill(self, parent: SourceStatement, nodes: Sequence[ast.stmt]) -> None:
        floor = parent.header_end
        for group in _by_line(nodes):
            made = [] if all(map(is_docstring, group)) else self._statements(group, parent)
            for statement in made:
                statement.parent = parent
                while group[0].col_offset and statement.start > floor:
                    if not self.lines[statement.start - 1].lstrip().startswith(b"#"):
                        break
                    statement.start -= 1
            parent.body += made
            floor = _end(group[-1])

    def _statements(self, group: list[ast.stmt], parent: SourceStatement) -> list[SourceStatement]:
        node = group[0]
        start, end = _start(node), _end(group[-1])
        if isinstance(node, _DEFINITIONS):
            kind = "class" if isinstance(node, ast.ClassDef) else "def"
            made = self._clause(kind, node, start, [node], node.body, parent)
            made.line = node.lineno
            return [made]
        if isinstance(node, _COMPOUND_OR_TRY):
            made = SourceStatement("compound", node, start, start + 1, end, read_wording([]))
            made.header_end, made.parent = start, parent
            for header, body in self._clauses(node):
                start = next(n for n in range(start, end) if self._is_code(n))
                keyword = self.lines[start].split()[0].partition(b":")[0].partition(b"(")[0]
                clause = self._clause(keyword.decode(), node, start, header, body, made)
                made.body.append(clause)
                start = clause.end
            return [made]
        is_import = len(group) == 1 and parent.scope.kind == "module"
        if is_import and isinstance(node, ast.Import | ast.ImportFrom):
            return [
                SourceStatement(
                    "import",
                    node,
                    start,
                    node.lineno,
                    end,
                    Wording(("<import", *names, alias.name), binds=frozenset(names[:1])),
                    imported=(names[0], names[1] if names[2] else alias.name, names[2]),
                    shares_lines=len(node.names) > 1,
                )
                for alias, names in zip(node.names, imported_names(node), strict=True)
            ]
        return [SourceStatement("simple", node, start, node.lineno, end, read_wording(group))]

    def _clauses(self, node: ast.stmt) -> Iterator[tuple[list[ast.AST], list[ast.stmt]]]:
        """A `match` is one clause, and each `case` another."""
        if isinstance(node, ast.Match):
            first, *others = node.cases
            yield [node, first], first.body
            for case in others:
                yield [case], case.body
            return
        yield [node], getattr(node, "body", [])
        yield from (([handler], handler.body) for handler in getattr(node, "handlers", ()))
        rest = getattr(node, "orelse", [])
        if rest and self.lines[rest[0].lineno - 1].lstrip().startswith(b"elif"):
            yield from self._clauses(rest[0])
        elif rest:
            yield [], rest
        if last := getattr(node, "finalbody", None):
            yield [], last

    def _clause(
        self,
        kind: str,
        node: ast.AST,
        start: int,
        header: list[ast.AST],
        body: list[ast.stmt],
        parent: SourceStatement,
    ) -> SourceStatement:
        first = body[0]
        inline = self.lines[first.lineno - 1][: first.col_offset].strip()
        wording = read_wording(body if inline else [], header, kind)
        made = SourceStatement(kind, node, start, start + 1, _end(body[-1]), wording, parent=parent)
        if not inline:
            made.header_end = 1 + next(n for n in range(_start(first))[::-1] if self._is_code(n))
            self._fill(made, body)
        return made

    def _is_code(self, index: int) -> bool:
        return self.lines[index].lstrip()[:1] not in (b"", b"#")


def _start(node: ast.stmt) -> int:
    first: ast.stmt | ast.expr = (getattr(node, "decorator_list", None) or [node])[0]
    return first.lineno - 1


def _end(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def _by_line(nodes: Sequence[ast.stmt]) -> list[list[ast.stmt]]:
    """Statements that share a line count as one."""
    groups = [list(nodes[:1])] if nodes else []
    for before, node in pairwise(nodes):
        if node.lineno > _end(before):
            groups.append([])
        groups[-1].append(node)
    return groups
