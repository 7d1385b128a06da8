"""Follow statements from release to release, also under other names and in other files."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kerneldiff.sources import Release
from kerneldiff.static import (
    NameUse,
    Skeleton,
    Written,
    is_test_path,
    parse,
    renamed_locals,
    written_statements,
)

_TELLING_LENGTH = 24  # A shorter statement, such as `return x`, may turn up anywhere by chance.


@dataclass(frozen=True)
class TracedStatement:
    """A simple statement, a compound one's header, or one name of an import."""

    function: str
    code: Skeleton
    text: str
    line: int
    end_line: int


@dataclass(frozen=True)
class Followed:
    path: str
    function: str
    code: Skeleton
    text: str
    copies: int  # How many like it the function holds, up to and including this one.
    line: int | None  # None while it is gone.
    around: list[Skeleton]  # The statements that shared its locals when it was last seen.

    def spelt_as(self, around: list[Skeleton]) -> Skeleton:
        """Its code, with the names that these statements have for its locals."""
        names = {} if around == self.around else renamed_locals(self.around, around)
        return Skeleton(self.code.shape, tuple(names.get(n, n) for n in self.code.names))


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
                written = written_statements(parse(release.text(path)).body)
                self._parsed[digest] = [traced for one in written for traced in _traced(one)]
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
                followed.append(Followed(path, s.function, s.code, s.text, count, s.line, around))
                copies[s.function, s.code] -= 1
        return followed

    def follow(self, followed: list[Followed], old: Release, new: Release) -> list[Followed]:
        """Where they are in `new`, given where they were in `old`."""
        result = [self._in_place(item, new) for item in followed]
        lost = [n for n, item in enumerate(result) if followed[n].line and not item.line]
        homes: set[tuple[str, str]] = set()
        for n in sorted(lost, key=lambda n: -len(followed[n].text)):
            if moved := self._moved(followed[n], old, new, homes):
                result[n] = moved
                homes.add((moved.path, moved.function))
        return result

    def _in_place(self, item: Followed, new: Release) -> Followed:
        statements = self.of(new, item.path)
        if statements is None:  # A file that does not parse says nothing either way.
            return item
        around = self._around(new, item.path, item.function)
        code = item.spelt_as(around)
        same = [s for s in statements if s.function == item.function and s.code == code]
        if len(same) < item.copies:
            return replace(item, line=None)
        found = same[-item.copies]
        return replace(item, code=code, line=found.line, around=around)

    def _around(self, release: Release, path: str, function: str) -> list[Skeleton]:
        """The statements that can share locals with a function: its own, outer and inner ones."""
        own = f"{function}."
        return [
            s.code
            for s in self.of(release, path) or ()
            if own.startswith(f"{s.function}.") or s.function.startswith(own)
        ]

    def _moved(
        self, item: Followed, old: Release, new: Release, homes: Collection[tuple[str, str]]
    ) -> Followed | None:
        """It has moved if another function gained it in the release in which this one lost it."""
        words = {*re.findall(r"\b[A-Za-z]\w*", item.text)} - {*item.code.names}
        word = max(sorted(words), key=len, default="").encode()
        former = set(old.files.values())
        for path, digest in new.files.items():
            whole = digest == old.files.get(item.path) and path not in old.files
            if not path.endswith(".py") or (digest in former and not whole):
                continue
            if is_test_path(path) != is_test_path(item.path) or word not in new.read(path):
                continue
            for s, evidence in self._gained(item, old, new, path):
                telling = evidence >= _TELLING_LENGTH or (path, s.function) in homes
                if telling or whole or s.function == item.function != "":
                    around = self._around(new, path, s.function)
                    return Followed(path, s.function, s.code, s.text, 1, s.line, around)
        return None

    def _gained(
        self, item: Followed, old: Release, new: Release, path: str
    ) -> Iterator[tuple[TracedStatement, int]]:
        """Its new copies in a file, each with how many characters the two have in common."""
        before, after = self.of(old, path) or [], self.of(new, path) or []
        code, form = item.code, item.code.shape
        had = Counter(s.function for s in before if s.code == code)
        for s in (s for s in after if s.code == code):
            had[s.function] -= 1
            if had[s.function] < 0:
                yield s, len(item.text)
        alike = [s for s in after if s.code.shape == form]
        grown = Counter(s.function for s in alike)
        grown -= Counter(s.function for s in before if s.code.shape == form)
        for s in (s for s in alike if grown[s.function]):
            if s.code == item.spelt_as(self._around(new, path, s.function)):
                yield s, len(item.text) - sum(len(name) - 1 for name in code.names)


def _traced(one: Written) -> Iterator[TracedStatement]:
    """Unlike a run, a patch cares about messages, and not about where a name is imported from."""
    node = one.node
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            text, line = f"import {ast.unparse(alias)}", alias.lineno
            yield TracedStatement(one.function, Skeleton(text, ()), text, line, line)
    elif one.role != "default":
        parts = [node] if isinstance(node, ast.stmt) and not one.is_header else one.parts
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            parts = [getattr(node, "args", None), *getattr(node, "bases", ())]  # Not its name.
        spelt = replace(one, parts=parts)
        shape = tuple(t.name if isinstance(t, NameUse) else t for t in spelt.tokens)
        text = " ".join(ast.unparse(part) for part in parts if isinstance(part, ast.AST))
        code = Skeleton(shape, tuple(spelt.skeleton.names))
        yield TracedStatement(one.function, code, text, one.first, one.last)
