"""Follow statements from release to release, also under other names and in other files."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from kerneldiff.commands.locate.renames import mark_locals, plain, renamed, renames, shape
from kerneldiff.sources import Release
from kerneldiff.static import is_docstring, is_test_path, parse

_TELLING_LENGTH = 24  # A shorter statement, such as `return x`, may turn up anywhere by chance.
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


@dataclass(frozen=True)
class TracedStatement:
    """A simple statement, a compound one's header, or one name of an import."""

    function: str
    marked: str  # Its code, with the locals marked.
    line: int
    end_line: int

    @cached_property
    def code(self) -> str:
        return plain(self.marked)

    @cached_property
    def shape(self) -> str:
        return shape(self.marked)


@dataclass(frozen=True)
class Followed:
    path: str
    function: str
    marked: str
    copies: int  # How many like it the function holds, up to and including this one.
    line: int | None  # None while it is gone.
    around: list[str]  # The statements that shared its locals when it was last seen.

    def spelt_as(self, around: list[str]) -> str:
        """Its code, with the names that these statements have for its locals."""
        if around == self.around:
            return self.marked
        return renamed(self.marked, renames(self.around, around))


class Statements:
    """Files' statements, parsed once for each content."""

    def __init__(self) -> None:
        self._parsed: dict[str, list[TracedStatement] | None] = {}

    def of(self, release: Release, path: str) -> list[TracedStatement] | None:
        """None if the file does not parse."""
        if (digest := release.files.get(path)) is None:
            return []
        if digest not in self._parsed:
            try:
                self._parsed[digest] = list(_walk(parse(release.text(path)), ""))
            except (SyntaxError, RecursionError):
                self._parsed[digest] = None
        return self._parsed[digest]

    def on_lines(self, release: Release, path: str, lines: Collection[int]) -> list[Followed]:
        statements = self.of(release, path) or []
        copies = Counter((s.function, s.code) for s in statements)
        followed = []
        for s in statements:
            if any(line in lines for line in range(s.line, s.end_line + 1)):
                count, around = copies[s.function, s.code], self._around(release, path, s.function)
                followed.append(Followed(path, s.function, s.marked, count, s.line, around))
                copies[s.function, s.code] -= 1
        return followed

    def follow(self, followed: list[Followed], old: Release, new: Release) -> list[Followed]:
        """Where they are in `new`, given where they were in `old`."""
        result = [self._in_place(item, new) for item in followed]
        lost = [n for n, item in enumerate(result) if followed[n].line and not item.line]
        homes: set[tuple[str, str]] = set()
        for n in sorted(lost, key=lambda n: -len(followed[n].marked)):
            if moved := self._moved(followed[n], old, new, homes):
                result[n] = moved
                homes.add((moved.path, moved.function))
        return result

    def _in_place(self, item: Followed, new: Release) -> Followed:
        statements = self.of(new, item.path)
        if statements is None:  # A file that does not parse says nothing either way.
            return item
        around = self._around(new, item.path, item.function)
        code = plain(item.spelt_as(around))
        same = [s for s in statements if s.function == item.function and s.code == code]
        if len(same) < item.copies:
            return replace(item, line=None)
        found = same[-item.copies]
        return replace(item, marked=found.marked, line=found.line, around=around)

    def _around(self, release: Release, path: str, function: str) -> list[str]:
        """The statements that can share locals with a function: its own, outer and inner ones."""
        own = f"{function}."
        return [
            s.marked
            for s in self.of(release, path) or ()
            if own.startswith(f"{s.function}.") or s.function.startswith(own)
        ]

    def _moved(
        self, item: Followed, old: Release, new: Release, homes: Collection[tuple[str, str]]
    ) -> Followed | None:
        """It has moved if another function gained it in the release in which this one lost it."""
        word = max(re.findall(r"[A-Za-z]\w*", shape(item.marked)), key=len, default="").encode()
        former = set(old.files.values())
        for path, digest in new.files.items():
            whole = digest == old.files.get(item.path) and path not in old.files
            if not path.endswith(".py") or (digest in former and not whole):
                continue
            if is_test_path(path) != is_test_path(item.path) or word not in new.read(path):
                continue
            for s, evidence in self._gained(item, old, new, path):
                telling = len(evidence) >= _TELLING_LENGTH or (path, s.function) in homes
                if telling or whole or s.function == item.function != "":
                    around = self._around(new, path, s.function)
                    return Followed(path, s.function, s.marked, 1, s.line, around)
        return None

    def _gained(
        self, item: Followed, old: Release, new: Release, path: str
    ) -> Iterator[tuple[TracedStatement, str]]:
        """Its new copies in a file, each with the text that the two have in common."""
        before, after = self.of(old, path) or [], self.of(new, path) or []
        code, form = plain(item.marked), shape(item.marked)
        had = Counter(s.function for s in before if s.code == code)
        for s in (s for s in after if s.code == code):
            had[s.function] -= 1
            if had[s.function] < 0:
                yield s, code
        alike = [s for s in after if s.shape == form]
        grown = Counter(s.function for s in alike)
        grown -= Counter(s.function for s in before if s.shape == form)
        for s in (s for s in alike if grown[s.function]):
            if s.marked == item.spelt_as(self._around(new, path, s.function)):
                yield s, form


def _walk(parent: ast.AST, function: str, marked: bool = False) -> Iterator[TracedStatement]:
    for node in (child for name in _BLOCKS for child in getattr(parent, name, ())):
        if is_docstring(node):
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            # By name alone: an import's path changes when either file moves.
            for alias in node.names:
                yield TracedStatement(
                    function, f"import {ast.unparse(alias)}", alias.lineno, alias.lineno
                )
        elif not any(hasattr(node, name) for name in _BLOCKS):
            yield TracedStatement(function, ast.unparse(node), node.lineno, node.end_lineno)
        else:
            inner = ".".join(filter(None, (function, _defined(node))))
            if outermost := not marked and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                mark_locals(node)
            yield from _header(node, inner)
            yield from _walk(node, inner, marked or outermost)


def _defined(node: ast.AST) -> str:
    return (
        node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else ""
    )


def _header(node: ast.AST, function: str) -> Iterator[TracedStatement]:
    parts = [
        part
        for name, value in ast.iter_fields(node)
        if name not in _BLOCKS
        for part in (value if isinstance(value, list) else [value])
        if isinstance(part, ast.AST)
    ]
    placed = [inner for part in parts for inner in ast.walk(part) if hasattr(inner, "lineno")]
    lines = [getattr(inner, name) for inner in placed for name in ("lineno", "end_lineno")]
    lines += [node.lineno] if hasattr(node, "lineno") else []
    code = " ".join((type(node).__name__, *map(ast.unparse, parts)))
    yield TracedStatement(function, code, min(lines), max(lines))
