"""The form in which rules see code: expressions in one vocabulary, linked to their inputs."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import libcst as cst

STEPS = ("assign", "store", "return", "effect")  # The kinds of statement that do something.

_PRINTER = cst.Module([])
_FOLDED: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "**": math.pow,
    "<<": lambda value, bits: value * math.pow(2, bits),
    "neg": operator.neg,
    "builtins.float": float,
}
_NUMBERS = {"literal", "cast", *_FOLDED}


@dataclass(eq=False, slots=True)
class Statement:
    """One step of a function. The header of a block is a step, and so is a default value."""

    kind: str  # assign, store, default, return, effect, guard, decorator, if, loop or handler.
    path: str
    line: int
    source: list[str]  # The lines from `line` on.
    parent: "Statement | None" = None  # The header of the block that holds it.
    in_else: bool = False
    target: str = ""  # The local that it assigns.
    term: "Term" = field(init=False)

    @property
    def text(self) -> str:
        if self.kind == "default" and not self.source:
            return f"{self.target}={self.term.text}"
        return one_line(self.source)

    @property
    def lines(self) -> range:
        return range(self.line, self.line + max(len(self.source), 1))

    @property
    def value(self) -> "Term":
        """Without the name that it is given."""
        return self.term.args[0] if self.target else self.term

    @property
    def accumulates(self) -> bool:
        """To run it twice is not as to run it once."""
        reads = (term.label for term in self.term.walk() if term.op == "local")
        return not self.target or self.target in reads


@dataclass(eq=False, slots=True)
class Term:
    """`op` is an operator, a function's canonical name, or one of these:

    local, global: `label` is its name, and `value` what it holds where only one thing can.
    literal, unread: `label` is its text.
    named: a keyword, dictionary entry, default or assignment; `label` is the name.
    """

    op: str
    args: tuple["Term", ...]
    statement: Statement
    label: str = ""
    node: cst.CSTNode | None = None
    value: "Term | None" = None  # Set it with `hold`.
    definitions: tuple[Statement, ...] = ()  # Those of a local that may reach this use.
    is_call: bool = False
    on_arrays: bool = False  # A call into an array library, or an array's method.
    integral: bool | None = None  # Of a local whose declared type says.
    number: float | None = field(init=False)  # Its value, where that is known.
    _parts: list["Term"] | None = field(init=False)

    def __post_init__(self) -> None:
        may_be_known = self.op in _NUMBERS or self.value is not None
        self.number, self._parts = self._folded() if may_be_known else None, None

    def hold(self, value: "Term | None") -> None:
        self.value, self.number = value, value.number if value else None

    def _folded(self) -> float | None:
        if self.op == "literal":
            return _as_number(self.label)
        if self.value is not None:
            return self.value.number
        if self.op == "cast" and self.args:
            return self.args[0].number
        if self.op in _FOLDED and self.args and None not in (n := [a.number for a in self.args]):
            # A default shows what a parameter is like, but is no ground for working things out.
            if self.op != "neg" and any(arg.is_default for arg in self.args):
                return None
            try:
                return _FOLDED[self.op](*n)
            except (ArithmeticError, ValueError, TypeError):
                return None
        return None

    @property
    def resolved(self) -> "Term":
        """What a name holds."""
        term = self
        while term.value is not None:
            term = term.value
        return term

    @property
    def is_default(self) -> bool:
        """A parameter's default value, which a caller can override."""
        if self.op in ("neg", "cast") and self.args:
            return self.args[0].is_default
        source = self.value
        return source is not None and (source.statement.kind == "default" or source.is_default)

    @property
    def is_none(self) -> bool:
        return self.op == "literal" and self.label == "None"

    @property
    def text(self) -> str:
        if self.node is None:
            return self.args[0].text if self.op == "named" else self.label or self.op
        return _text(self.node)

    @property
    def line(self) -> int:
        source = self.statement.source
        if self.node is not None and len(source) > 1 and not self._is_whole:
            first = _PRINTER.code_for_node(self.node).strip().split("\n")[0]
            offset = next((i for i, line in enumerate(source) if first in line), 0)
            return self.statement.line + offset
        return self.statement.line

    @property
    def _is_whole(self) -> bool:
        """All of its statement's value, which begins with any bracket around it."""
        value = self.statement.term
        while value.node is None and value.args:
            value = value.args[-1]
        return value.node is self.node

    @property
    def positional(self) -> list["Term"]:
        return [arg for arg in self.args if arg.op != "named"]

    def keyword(self, name: str) -> "Term | None":
        return next((a.args[0] for a in self.args if a.op == "named" and a.label == name), None)

    def walk(self) -> list["Term"]:
        """The term and its parts, as written. Shared: do not alter it."""
        if self._parts is None:
            parts, pending = [], [self]
            while pending:
                parts.append(term := pending.pop())
                if term.args:
                    pending += term.args[::-1]
            self._parts = parts
        return self._parts

    def ancestry(self, depth: int = 2) -> Iterator["Term"]:
        """Its parts, and those of what its names hold, `depth` assignments back."""
        for term in self.walk():
            yield term
            if term.value is not None and depth:
                yield from term.value.ancestry(depth - 1)


@lru_cache(maxsize=64)
def _text(node: cst.CSTNode) -> str:
    if getattr(node, "lpar", None) and not isinstance(node, cst.Tuple | cst.GeneratorExp):
        node = node.with_changes(lpar=(), rpar=())
    return one_line(_PRINTER.code_for_node(node).split("\n")).rstrip(",")


def one_line(lines: list[str]) -> str:
    text = " ".join(" ".join(map(_uncommented, lines)).split())
    return tightened(text.replace(", )", " )").replace(", ]", " ]"))


def tightened(text: str) -> str:
    """With no space just inside a bracket."""
    return text.replace("( ", "(").replace("[ ", "[").replace(" )", ")").replace(" ]", "]")


def _uncommented(line: str) -> str:
    code, _, comment = line.partition("#")
    inside_string = comment and (code.count('"') % 2 or code.count("'") % 2)
    return (line if inside_string else code).rstrip("\\")


@lru_cache(maxsize=1_000)
def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
