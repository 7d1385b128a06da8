"""Follow statements from release to release, also into other functions and files."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kerneldiff.sources.release import Release
from kerneldiff.static.paths import is_test_path
from kerneldiff.static.syntax import is_docstring, parse

_TELLING_LENGTH = 24  # A shorter statement, such as `return x`, may turn up anywhere by chance.
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


@dataclass(frozen=True)
class Statement:
    """A simple statement, a compound one's header, or one name of an import."""

    function: str
    code: str
    line: int
    end_line: int


@dataclass(frozen=True)
class Followed:
    path: str
    function: str
    code: str
    copies: int  # How many like it the function holds, up to and including this one.
    line: int | None  # None while it is gone.


class Statements:
    """Files' statements, parsed once for each content."""

    def __init__(self) -> None:
        self._parsed: dict[str, list[Statement] | None] = {}

    def of(self, release: Release, path: str) -> list[Statement] | None:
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
                followed.append(
                    Followed(path, s.function, s.code, copies[s.function, s.code], s.line)
                )
                copies[s.function, s.code] -= 1
        return followed

    def follow(self, followed: list[Followed], old: Release, new: Release) -> list[Followed]:
        """Where they are in `new`, given where they were in `old`."""
        result = [self._in_place(item, new) for item in followed]
        lost = [n for n, item in enumerate(result) if followed[n].line and not item.line]
        homes: set[tuple[str, str]] = set()
        for n in sorted(lost, key=lambda n: -len(result[n].code)):
            if moved := self._moved(result[n], old, new, homes):
                result[n] = moved
                homes.add((moved.path, moved.function))
        return result

    def _in_place(self, item: Followed, release: Release) -> Followed:
        statements = self.of(release, item.path)
        if statements is None:  # A file that does not parse says nothing either way.
            return item
        same = [s for s in statements if (s.function, s.code) == (item.function, item.code)]
        return replace(item, line=same[-item.copies].line if len(same) >= item.copies else None)

    def _moved(
        self, item: Followed, old: Release, new: Release, homes: Collection[tuple[str, str]]
    ) -> Followed | None:
        """It has moved if another function gained it in the release in which this one lost it."""
        word = max(re.findall(r"[A-Za-z_]\w*", item.code), key=len, default="").encode()
        former = set(old.files.values())
        for path, digest in new.files.items():
            renamed = digest == old.files.get(item.path) and path not in old.files
            if not path.endswith(".py") or (digest in former and not renamed):
                continue
            if is_test_path(path) != is_test_path(item.path) or word not in new.read(path):
                continue
            had = Counter(s.function for s in self.of(old, path) or () if s.code == item.code)
            for s in (s for s in self.of(new, path) or () if s.code == item.code):
                had[s.function] -= 1
                telling = len(s.code) >= _TELLING_LENGTH or (path, s.function) in homes
                if had[s.function] < 0 and (
                    telling or renamed or s.function == item.function != ""
                ):
                    return Followed(path, s.function, s.code, 1, s.line)
        return None


def _walk(parent: ast.AST, function: str) -> Iterator[Statement]:
    for node in (child for name in _BLOCKS for child in getattr(parent, name, ())):
        if is_docstring(node):
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            # By name alone: an import's path changes when either file moves.
            for alias in node.names:
                yield Statement(
                    function, f"import {ast.unparse(alias)}", alias.lineno, alias.lineno
                )
        elif not any(hasattr(node, name) for name in _BLOCKS):
            yield Statement(function, ast.unparse(node), node.lineno, node.end_lineno)
        else:
            inner = ".".join(filter(None, (function, _defined(node))))
            yield from _header(node, inner)
            yield from _walk(node, inner)


def _defined(node: ast.AST) -> str:
    return (
        node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else ""
    )


def _header(node: ast.AST, function: str) -> Iterator[Statement]:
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
    yield Statement(function, code, min(lines), max(lines))
