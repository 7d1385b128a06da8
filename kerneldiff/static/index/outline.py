"""The names that a file binds. A function's body is not parsed until something asks for it."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

from kerneldiff.static.index.lambdas import as_function
from kerneldiff.static.index.split import DECORATOR, class_parts, holds_word, pieces, without_prose
from kerneldiff.static.index.syntax import describe, dotted_name, is_docstring, parse

DEFINITIONS = ("function", "class", "method")


@dataclass(eq=False, kw_only=True, slots=True)
class Declaration:
    """One statement at the level of a module or a class."""

    name: str  # Qualified within the module; empty for an effect.
    kind: str  # function, class, method, value, import or effect.
    text: str
    start: int  # The line on which `text` begins.
    line: int
    end_line: int
    conditions: tuple[str, ...] = ()  # The tests of the `if` and `try` blocks around it.
    decorators: tuple[str, ...] = ()
    source: str = ""  # For an import, the module as written; for `a = b.c`, "b.c".
    imported: str = ""  # For `from source import imported`.
    wraps: tuple[str, ...] = ()  # For `a = wrapper(b)`, "b".
    owner: "Declaration | None" = None
    amendments: tuple["Declaration", ...] = ()  # Such as `name.defvjp(...)`.
    shadow: "Declaration | None" = None  # The later statement that rebinds the name.
    _members: "Scope | None" = None

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def node(self) -> ast.stmt:
        """Raises SyntaxError."""
        node = _statement(self.text, self.start)
        return (self.kind == "function" and as_function(node)) or node

    @property
    def header(self) -> ast.stmt:
        """Like `node`, but a class comes without its members, which is far less to parse."""
        parts = class_parts(self.text) if self.kind == "class" else None
        return _statement(f"{parts[0]} pass", self.start) if parts else self.node

    @property
    def code(self) -> str:
        """Its text and its conditions, for a search."""
        return " ".join((_without_prose(self.text), *self.conditions))

    def spells(self, word: str) -> bool:
        """In its code. The first test spares taking the comments out of most."""
        likely = bool(self.conditions) or holds_word(self.text, word)
        return likely and holds_word(self.code, word)

    @property
    def members(self) -> "Scope":
        if self._members is None:
            self._members = self._read_members() if self.kind == "class" else _NO_MEMBERS
        return self._members

    def _read_members(self) -> "Scope":
        if parts := class_parts(self.text):
            _, body, indent = parts
            with suppress(SyntaxError):
                return Scope(self).read_lazily(
                    body, self.start + self.text.count("\n", 0, -len(body)), indent
                )
        scope = Scope(self)
        try:
            scope.read(getattr(self.node, "body", []), SourceLines(self.text, self.start))
        except SyntaxError as error:
            scope.error = describe(error)
        return scope


def outline(text: str) -> "Scope":
    with suppress(SyntaxError):  # Either the file is broken, or its layout misled the split.
        return Scope().read_lazily(text)
    scope = Scope()
    try:
        scope.read(parse(text).body, SourceLines(text, 1))
    except SyntaxError as error:
        scope.error = describe(error)
    return scope


_without_prose = lru_cache(maxsize=500)(without_prose)


@lru_cache(maxsize=32)
def _statement(text: str, start: int) -> ast.stmt:
    return parse(text, start).body[0]


class SourceLines:
    def __init__(self, text: str, start: int) -> None:
        self.lines, self.start = text.split("\n"), start

    def whole(self, first: int, last: int) -> str:
        return "\n".join(self.lines[first - self.start : last - self.start + 1]) + "\n"

    def of(self, node: ast.stmt) -> str:
        """A simple statement, which may share its line."""
        text = self.whole(node.lineno, node.end_lineno or node.lineno)
        if ";" in text or text[: node.col_offset].strip():
            return ast.unparse(node) + "\n"
        return text[node.col_offset :]


class Scope:
    """The statements of a module or a class, in order."""

    def __init__(self, owner: Declaration | None = None) -> None:
        self.owner = owner
        self.bindings: list[Declaration] = []
        self.by_name: dict[str, tuple[Declaration, ...]] = {}
        self.effects: list[Declaration] = []  # Statements that belong to no name.
        self.attempts: list[Declaration] = []  # Whole `try` statements.
        self.error: str | None = None

    def in_force(self, name: str, line: int | None = None) -> list[Declaration]:
        """What `name` may mean when `line` runs, or once the whole scope has."""
        if not (found := self.by_name.get(name)):
            return []
        if line is None:
            return [b for b in found if b.shadow is None]
        return [b for b in found if b.start < line and (not b.shadow or b.shadow.start >= line)]

    @cached_property
    def statements(self) -> list[Declaration]:
        """All but imports, once the scope has been read."""
        amendments = (a for b in self.bindings for a in b.amendments if a.kind == "effect")
        return [*(b for b in self.bindings if b.kind != "import"), *self.effects, *amendments]

    @cached_property
    def aliases(self) -> list[tuple[str, str]]:
        """For each `a = b.c`, "a" and "c"."""
        values = (b for b in self.bindings if b.kind == "value" and b.source)
        return [(b.name, b.source.rpartition(".")[2]) for b in values]

    def bind(self, name: str, binding: Declaration) -> None:
        extended = set()
        for decorator in binding.decorators:
            if decorator.endswith("overload"):
                return
            extended.add(decorator.rpartition(".")[0])
        for subject in extended:
            for earlier in self.in_force(subject):
                if earlier.kind != "import":
                    earlier.amendments += (binding,)
        if name in self.by_name and name not in extended and name not in ("*", "_"):
            for earlier in self.in_force(name):
                if earlier.conditions[: len(binding.conditions)] == binding.conditions:
                    earlier.shadow = binding
        binding.owner = self.owner
        binding.name = sys.intern(f"{self.owner.name}.{name}") if self.owner else name
        self.bindings.append(binding)
        self.by_name[name] = (*self.by_name.get(name, ()), binding)

    def read_lazily(self, text: str, start: int = 1, indent: str = "") -> "Scope":
        """Parses only what lies between the definitions. Raises SyntaxError."""
        for piece in pieces(text, start, indent):
            if not piece.keyword:
                self.read(parse(piece.text, piece.start).body, SourceLines(piece.text, piece.start))
                continue
            function = "method" if self.owner else "function"
            binding = Declaration(
                name="",
                kind="class" if piece.keyword == "class" else function,
                text=piece.text,
                start=piece.start,
                line=piece.line,
                end_line=piece.start + piece.text.count("\n") - 1,
                decorators=piece.decorators,
            )
            self.bind(piece.name, binding)
        return self

    def read(
        self, body: list[ast.stmt], lines: SourceLines, conditions: tuple[str, ...] = ()
    ) -> None:
        for node in body:
            match node:
                case ast.If() if "__name__" in (test := ast.unparse(node.test)):
                    pass
                case ast.If():
                    self.read(node.body, lines, (*conditions, test))
                    self.read(node.orelse, lines, (*conditions, f"not ({test})"))
                case ast.Try() | ast.TryStar():
                    start, end = node.lineno, node.end_lineno or node.lineno
                    text = lines.whole(start, end)
                    self.attempts.append(
                        Declaration(
                            name="", kind="effect", text=text, start=start, line=start, end_line=end
                        )
                    )
                    self.read(node.body + node.orelse, lines, (*conditions, "'try'"))
                    for handler in node.handlers:
                        caught = ast.unparse(handler.type) if handler.type else ""
                        self.read(handler.body, lines, (*conditions, repr(f"except {caught}")))
                    self.read(node.finalbody, lines, conditions)
                case ast.With():
                    self.read(node.body, lines, conditions)
                case _ if not is_docstring(node) and not isinstance(node, ast.Pass):
                    self._add(node, lines, conditions)

    def _add(self, node: ast.stmt, lines: SourceLines, conditions: tuple[str, ...]) -> None:
        decorators = getattr(node, "decorator_list", [])
        start, end = (decorators or [node])[0].lineno, node.end_lineno or node.lineno
        text = sys.intern(lines.whole(start, end) if hasattr(node, "body") else lines.of(node))

        def binding(kind: str) -> Declaration:
            return Declaration(
                name="",
                kind=kind,
                text=text,
                start=start,
                line=node.lineno,
                end_line=end,
                conditions=conditions,
            )

        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            function = "method" if self.owner else "function"
            made = binding("class" if isinstance(node, ast.ClassDef) else function)
            written = (lines.whole(d.lineno, d.end_lineno).lstrip() for d in decorators)
            made.decorators = tuple(m[1] for d in written if (m := DECORATOR.match(d)))
            self.bind(node.name, made)
        elif not self.owner and (named := as_function(node)):
            self.bind(named.name, binding("function"))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, source, imported in imported_names(node):
                made = binding("import")
                made.source, made.imported = source, imported
                self.bind(name, made)
        elif (names := _assigned(node)) and not self._rewraps(node, names):
            for name in names:
                made = binding("value")
                if len(names) == 1 and (value := getattr(node, "value", None)):
                    made.source, made.wraps = dotted_name(value) or "", tuple(_wrapped(value))
                self.bind(name, made)
        else:
            self._amend(binding("effect"), names or list(_subjects(node)))

    def _rewraps(self, node: ast.stmt, names: list[str]) -> bool:
        """`f = jit(f)` leaves `f` the function that it was."""
        value = getattr(node, "value", None)
        defined = any(b.kind in DEFINITIONS for b in self.in_force(names[0]))
        return defined and value is not None and names[0] in _wrapped(value)

    def _amend(self, effect: Declaration, names: list[str]) -> None:
        effect.owner = self.owner
        for name in names:
            if subjects := [b for b in self.in_force(name) if b.kind != "import"]:
                for subject in subjects:
                    subject.amendments += (effect,)
                if name == names[0]:
                    return
                break
        self.effects.append(effect)


_NO_MEMBERS = Scope()


def imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """The name bound, the module as written, and the name taken from it."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, "." * node.level + (node.module or ""), alias.name
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, ""


def _assigned(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.AnnAssign):
        return [node.target.id] if isinstance(node.target, ast.Name) else []
    targets = node.targets if isinstance(node, ast.Assign) else []
    flat = (part for target in targets for part in getattr(target, "elts", [target]))
    return [part.id for part in flat if isinstance(part, ast.Name)]


def _wrapped(value: ast.expr) -> Iterator[str]:
    if isinstance(value, ast.Call):
        for argument in value.args[:2] or [keyword.value for keyword in value.keywords[:1]]:
            if name := dotted_name(argument):
                yield name
            yield from _wrapped(argument)


def _subjects(node: ast.stmt) -> Iterator[str]:
    """The names that a statement may alter: `f.defvjp(...)`, `table[p] = f`, `register(p, f)`."""
    for part in ast.walk(node):
        named: list[ast.expr] = []
        if isinstance(part, ast.Call):
            named = [part.func, *part.args[:1]]
        elif isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
            named = [part.value, part.slice]
        elif isinstance(part, ast.Attribute | ast.Name) and isinstance(part.ctx, ast.Store):
            named = [part]
        yield from (name.partition(".")[0] for one in named if (name := dotted_name(one)))
