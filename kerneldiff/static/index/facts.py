"""What one statement says, apart from its layout, its comments and the names of its locals."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from kerneldiff.static.index.outline import Declaration, imported_names
from kerneldiff.static.index.syntax import describe, dotted_name, is_docstring, nodes_in
from kerneldiff.support import Memo

SELF = "<self>"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_IGNORED_FIELDS = {"ctx", "type_comment", "kind", "type_params", "returns", "simple"}
_SAID = {ast.Name: "id", ast.Attribute: "attr", ast.Constant: "value"}


class NameUse(NamedTuple):
    origin: str  # Empty for a global, SELF for a member, else the module of a local import.
    name: str  # Dotted.


@dataclass(frozen=True, slots=True)
class Facts:
    shape: str  # A digest, in which each reference is only a number.
    references: tuple[NameUse, ...]  # By that number.
    words: tuple[str, ...] = ()  # Short string literals, which may be a registry's keys.
    methods: tuple[str, ...] = ()  # Attributes taken from locals and from results.
    bases: tuple[str, ...] = ()  # Of a class.
    signature: str = ""  # The names and annotations of a function's parameters.
    calculates: bool = False  # It has an arithmetic operator.
    size: int = 0
    annotations: tuple[str, ...] = ()  # The dotted names in those of its parameters, or its own.
    error: str | None = None


_name_use = lru_cache(maxsize=50_000)(NameUse)  # Most recur, and so are kept once.
_FACTS: Memo[tuple[str, str], Facts] = Memo(60_000)


def facts(binding: Declaration) -> Facts:
    """A class's facts leave out its members, which have their own."""
    return _FACTS.get((binding.kind, binding.text), lambda: _read(binding))


def digest(*parts: str) -> str:
    data = "\0".join(parts).encode(errors="backslashreplace")
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _read(binding: Declaration) -> Facts:
    if binding.kind == "class" and binding.members.error:
        return Facts(digest(binding.text), (), error=binding.members.error)
    try:
        return _FactReader().read(binding)
    except SyntaxError as error:
        return Facts(digest(binding.text), (), error=describe(error))
    except RecursionError:
        return Facts(digest(binding.text), (), error=f"line {binding.line}: too deeply nested")


def _base_name(base: ast.expr) -> str | None:
    return dotted_name(base.value if isinstance(base, ast.Subscript) else base)


def _signature(given: ast.arguments) -> str:
    parameters = (*given.posonlyargs, *given.args, *given.kwonlyargs)
    parts = nodes_in(*(one.annotation for one in parameters if one.annotation))
    said = (getattr(part, _SAID[type(part)]) for part in parts if type(part) in _SAID)
    words = [*(one.arg for one in parameters), *(s for s in said if isinstance(s, str))]
    return sys.intern(" ".join(words))


def _annotations(node: ast.stmt) -> tuple[str, ...]:
    typed = [*node.args.args, *node.args.kwonlyargs] if isinstance(node, _FUNCTIONS) else [node]
    pending = [getattr(one, "annotation", None) for one in typed]
    names = []
    for part in filter(None, pending):
        if name := dotted_name(part):
            names.append(name)
        elif isinstance(part, ast.Constant):
            names += re.findall(r"[A-Z]\w+", part.value) if isinstance(part.value, str) else []
        else:
            pending += ast.iter_child_nodes(part)
    return tuple(dict.fromkeys(map(sys.intern, names)))


@cache
def _heeded(fields: tuple[str, ...]) -> list[str]:
    return [name for name in fields if name not in _IGNORED_FIELDS]


@dataclass
class _Frame:
    bound: set[str] = field(default_factory=set)
    outer: set[str] = field(default_factory=set)  # Declared global or nonlocal.
    imports: dict[str, tuple[str, str]] = field(default_factory=dict)
    uses: list[tuple[int, str]] = field(default_factory=list)  # Token index, dotted name.


class _FactReader:
    def __init__(self) -> None:
        self.tokens: list[str] = []
        self.frame = _Frame()
        self.references: dict[NameUse, int] = {}
        self.locals: dict[tuple[int, str], int] = {}
        self.closed = 0
        self.words: set[str] = set()
        self.methods: set[str] = set()

    def read(self, binding: Declaration) -> Facts:
        node = binding.header
        if isinstance(node, _FUNCTIONS):
            # Callers may pass these by keyword, so their names are behaviour.
            self.tokens += [a.arg for a in (*node.args.args, *node.args.kwonlyargs)]
            self.function(node, is_method=binding.kind == "method")
        elif isinstance(node, ast.ClassDef):
            self.all([*node.decorator_list, *node.bases, *node.keywords])
        elif binding.kind == "value" and isinstance(node, ast.Assign | ast.AnnAssign):
            unpacked = [t for t in getattr(node, "targets", ()) if not isinstance(t, ast.Name)]
            self.tokens += [ast.unparse(target) for target in unpacked]
            self.all([node.value])
        else:
            self.visit(node)
        for index, name in self.frame.uses:
            self.refer(index, _name_use("", name))
        return Facts(
            digest(*self.tokens),
            tuple(self.references),
            tuple(map(sys.intern, self.words)),
            tuple(map(sys.intern, self.methods)),
            tuple(filter(None, map(_base_name, getattr(node, "bases", ())))),
            _signature(node.args) if isinstance(node, _FUNCTIONS) else "",
            "BinOp" in self.tokens or "AugAssign" in self.tokens,
            len(self.tokens),
            _annotations(node),
        )

    def refer(self, index: int, reference: NameUse) -> None:
        self.tokens[index] = f"@{self.references.setdefault(reference, len(self.references))}"

    def use(self, name: str, *, binds: bool = False) -> None:
        if binds:
            self.frame.bound.add(name)
        self.frame.uses.append((len(self.tokens), name))
        self.tokens.append("")

    def close(self, parent: _Frame, receiver: str = "") -> None:
        frame, self.frame = self.frame, parent
        self.closed += 1
        settled: dict[str, str] = {}  # Most names recur.
        for index, name in frame.uses:
            if name in settled:
                self.tokens[index] = settled[name]
                continue
            root, dot, rest = name.partition(".")
            if root in frame.imports:
                source, imported = frame.imports[root]
                self.refer(index, NameUse(source, (imported + dot + rest).lstrip(".")))
            elif root == receiver and rest:
                self.refer(index, _name_use(SELF, rest))
            elif root in frame.bound and root not in frame.outer:
                number = self.locals.setdefault((self.closed, root), len(self.locals))
                self.tokens[index] = f"${number}{dot}{rest}"
                if rest:
                    self.methods.add(rest.rpartition(".")[2])
            else:
                parent.uses.append((index, name))
                continue
            settled[name] = self.tokens[index]

    def function(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, is_method: bool = False
    ) -> None:
        given = node.args
        self.all([*getattr(node, "decorator_list", ()), *given.defaults, *given.kw_defaults])
        parent, self.frame = self.frame, _Frame()
        positional = [*given.posonlyargs, *given.args]
        for group in (positional, [given.vararg], given.kwonlyargs, [given.kwarg]):
            for parameter in filter(None, group):
                self.use(parameter.arg, binds=True)
                # Triton compiles differently for this one annotation.
                if parameter.annotation and "constexpr" in (
                    dotted_name(parameter.annotation) or ""
                ):
                    self.tokens.append("constexpr")
            self.tokens.append(",")
        self.all([node.body] if isinstance(node, ast.Lambda) else node.body)
        first = positional[0].arg if is_method and positional else ""
        self.close(parent, first if first in ("self", "cls") else "")

    def all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if isinstance(node, ast.AST):
                self.visit(node)
            else:
                self.tokens.append(str(node))
        self.tokens.append("]")

    def visit(self, node: ast.AST) -> None:
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Load:
                self.frame.bound.add(node.id)
            self.frame.uses.append((len(self.tokens), node.id))  # `use`, without its call.
            self.tokens.append("")
        elif type(node) is ast.Constant:
            self.tokens.append(repr(node.value))
            if isinstance(node.value, str) and len(node.value) < 64:
                self.words.add(node.value)
        elif type(node) is ast.Attribute:
            self.attribute(node)
        elif type(node) in _SPECIAL:
            self.special(node)
        else:
            self.generic(node)

    def attribute(self, node: ast.Attribute) -> None:
        if name := dotted_name(node):
            self.use(name)
        elif isinstance(node.value, ast.Call) and dotted_name(node.value.func) == "super":
            self.tokens += ["super", ""]
            self.refer(len(self.tokens) - 1, NameUse(SELF, f"super.{node.attr}"))
        else:
            self.methods.add(node.attr)
            self.tokens.append(f".{node.attr}")
            self.visit(node.value)

    def generic(self, node: ast.AST) -> None:
        self.tokens.append(type(node).__name__)
        for name in _heeded(node._fields):
            value = getattr(node, name)
            if type(value) is list:
                self.all(value)
            elif isinstance(value, ast.AST):
                self.visit(value)
            else:
                self.tokens.append(str(value))

    def special(self, node: ast.AST) -> None:
        if isinstance(node, ast.Expr | ast.Pass):
            if isinstance(node, ast.Expr) and not is_docstring(node):
                self.generic(node)
        elif isinstance(node, _FUNCTIONS):
            self.use(node.name, binds=True)
            self.function(node)
        elif isinstance(node, ast.Lambda):
            self.function(node)
        elif isinstance(node, ast.AnnAssign):
            if node.value:
                self.generic(ast.Assign([node.target], node.value))
        elif isinstance(node, _COMPREHENSIONS):
            self.visit(node.generators[0].iter)  # It is evaluated in the enclosing scope.
            parent, self.frame = self.frame, _Frame()
            self.generic(node)
            self.close(parent)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            self.frame.outer.update(node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, source, imported in imported_names(node):
                self.frame.imports[name] = source, imported


_SPECIAL = {
    *_FUNCTIONS,
    *_COMPREHENSIONS,
    *(ast.Expr, ast.Pass, ast.Lambda, ast.AnnAssign),
    *(ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
}
