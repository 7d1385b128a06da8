"""A definition, read into a flat list of statements: here its blocks and their headers."""

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from kerneldiff.static.expressions.conversion import Local, Meaning
from kerneldiff.static.expressions.steps import Steps
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.index.facts import NameUse
from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.index.syntax import is_docstring, nodes_in

_STEPS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Assert)


class Distant(NamedTuple):
    """Lines that are too far from an edit to bear on it."""

    unread: frozenset[int] = frozenset()  # Their code is kept as text.
    omitted: frozenset[int] = frozenset()  # These of them leave no statement, nor do their blocks.


def read_body(
    path: str, binding: Declaration, meaning: Callable[[NameUse], Meaning], distant: Distant
) -> list[Statement]:
    """Raises SyntaxError. A class gives nothing."""
    reader = _BodyReader(meaning, path, binding, distant)
    try:
        reader.block([reader.fragments.top])
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, ValueError) as error:
        raise SyntaxError(f"line {binding.line}: LibCST cannot read {binding.name}") from error
    return reader.statements


def _stored(*nodes: ast.AST) -> set[str]:
    return {n.id for n in nodes_in(*nodes) if type(n) is ast.Name and type(n.ctx) is ast.Store}


def _targets(node: ast.AST) -> Iterator[ast.AST]:
    """What a statement and those in its blocks assign to, found without reading their values."""
    for field in ("targets", "items"):
        yield from getattr(node, field, ())
    if target := getattr(node, "target", None):
        yield target
    for field in ("body", "orelse", "handlers", "finalbody", "cases"):
        for inner in getattr(node, field, ()):
            yield from _targets(inner)


class _BodyReader(Steps):
    def __init__(
        self,
        meaning: Callable[[NameUse], Meaning],
        path: str,
        binding: Declaration,
        distant: Distant,
    ) -> None:
        super().__init__(meaning, path, binding)
        self.unread, self.omitted = distant

    def term(self, place: ast.expr | None) -> Term:
        if place and place.lineno in self.unread:
            return self.make("unread", label=self.fragments.text(place))
        return self.optional(self.fragments.expression(place) if place else None)

    def define(self, target: ast.expr | None) -> None:
        for name in _stored(target) if target else ():
            self.locals[name] = Local((self.statement,))

    def block(self, places: Sequence[ast.stmt]) -> None:
        for place in places:
            if place.lineno in self.omitted:
                continue
            if hasattr(place, "body") or isinstance(place, ast.Match):
                self.compound(place)
            elif place.lineno in self.unread and isinstance(place, _STEPS):
                self.begin("effect", place)
                self.emit(self.make("unread", label=self.fragments.text(place)))
                for target in (*getattr(place, "targets", ()), getattr(place, "target", None)):
                    self.define(target)
            elif not is_docstring(place):
                self.simple(place)

    def branch(
        self, header: Statement | None, places: list[ast.stmt], *, in_else: bool = False
    ) -> dict[str, Local] | None:
        """The locals after a block that may not run; None if control never leaves its end."""
        saved = self.locals, self.parent, self.in_else
        self.locals = dict(self.locals)
        if header:
            self.parent, self.in_else = header, in_else
        self.block(places)
        after = self.locals
        self.locals, self.parent, self.in_else = saved
        return None if places and isinstance(places[-1], ast.Return | ast.Raise) else after

    def merge(self, *outcomes: dict[str, Local] | None) -> None:
        merged: dict[str, Local] = {}
        for outcome in filter(None, outcomes):
            for name, local in outcome.items():
                if (other := merged.setdefault(name, local)) is not local:
                    merged[name] = Local(tuple({*other.definitions, *local.definitions}))
        self.locals = self.locals | merged

    def compound(self, place: ast.stmt) -> None:
        match place:
            case ast.If():
                self.conditional(place)
            case ast.For() | ast.While():
                self.loop(place)
            case ast.Try() | ast.TryStar():
                self.attempt(place)
            case ast.With() | ast.AsyncWith():
                for item in place.items:
                    self.begin("effect", item.context_expr)
                    self.emit(self.term(item.context_expr))
                    self.define(item.optional_vars)
                self.block(place.body)
            case ast.Match():
                self.merge(self.locals, *(self.case(place, case) for case in place.cases))
            case ast.ClassDef():
                self.branch(None, place.body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.function(place)

    def conditional(self, place: ast.If) -> None:
        self.begin("if", place, place.test.end_lineno or 0)
        test = self.term(place.test)
        if isinstance(place.body[-1], ast.Raise):
            self.guard("refusal", test)
            self.block(place.orelse)
            return
        header = self.emit(test)
        self.merge(self.branch(header, place.body), self.branch(header, place.orelse, in_else=True))

    def case(self, place: ast.Match, case: ast.match_case) -> dict[str, Local] | None:
        self.begin("if", case.pattern)
        pattern = self.make("unread", label=ast.unparse(case.pattern))
        test = self.make("case", self.term(place.subject), pattern, self.term(case.guard))
        return self.branch(self.emit(test), case.body)

    def loop(self, place: ast.For | ast.While) -> None:
        head = place.iter if isinstance(place, ast.For) else place.test
        self.begin("loop", place, head.end_lineno or 0)
        if isinstance(place, ast.For):
            source = self.term(head)
            if isinstance(place.target, ast.Tuple) and place.lineno not in self.unread:
                names = (n.id for n in ast.walk(place.target) if isinstance(n, ast.Name))
                source = self.make("in", source, *(self.make("local", label=n) for n in names))
            header = self.emit(source)
            self.define(place.target)
        assigned = _stored(place) if ":=" in self.binding.text else _stored(*_targets(place))
        for name in assigned & self.locals.keys():  # An earlier round may have set them.
            self.locals[name] = Local(self.locals[name].definitions)
        if isinstance(place, ast.While):
            header = self.emit(self.term(head))
        self.merge(self.locals, self.branch(header, place.body))
        self.block(place.orelse)

    def attempt(self, place: ast.Try | ast.TryStar) -> None:
        self.block(place.body)
        outcomes = [self.branch(None, place.orelse)]
        for handler in place.handlers:
            if not isinstance(handler.body[-1], ast.Raise):
                self.begin("handler", handler, handler.lineno)
                tried = self.make("literal", label=ast.unparse(place.body[0]).split("\n")[0])
                header = self.emit(self.make("handler", self.term(handler.type), tried))
                outcomes.append(self.branch(header, handler.body))
        self.merge(*outcomes)
        self.block(place.finalbody)

    def function(self, place: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        for decorator in place.decorator_list:
            self.begin("decorator", decorator)
            term = self.term(decorator)
            if term.op == "global":  # `@skip` is `@skip()`.
                term.op, term.label, term.is_call = term.label.rpartition(".")[2], "", True
            self.emit(term)
        if self.locals:
            self.locals[place.name] = Local()
        outer = self.locals
        self.locals = dict(outer)
        self.parameters(place.args)
        count = len(self.statements)
        self.block(place.body)
        self.mark_stub(place, self.statements[count:])
        self.locals = outer

    def parameters(self, given: ast.arguments) -> None:
        positional = [*given.posonlyargs, *given.args]
        defaults = dict(zip(positional[::-1], given.defaults[::-1], strict=False))
        by_keyword = dict(zip(given.kwonlyargs, given.kw_defaults, strict=True))
        for parameter in filter(None, (*positional, given.vararg, *by_keyword, given.kwarg)):
            if written := defaults.get(parameter) or by_keyword.get(parameter):
                self.begin("default", written)
                self.statement.source = []
                self.bind(cst.Name(parameter.arg), default := self.term(written))
                if default.number is None:  # Such as None, which stands for another value.
                    self.locals[parameter.arg] = Local((self.statement,))
            else:
                self.locals[parameter.arg] = Local()

    def mark_stub(
        self, place: ast.FunctionDef | ast.AsyncFunctionDef, body: list[Statement]
    ) -> None:
        last = place.body[-1]
        if len(body) == 1 and isinstance(last, ast.Raise) and "NotImplemented" in ast.unparse(last):
            body[0].term = Term("stub", (), body[0], "raises NotImplementedError")
        elif place is self.fragments.top and all(
            s.kind == "return" and s.term.is_none for s in body
        ):
            self.begin("guard", place, place.lineno)
            self.emit(self.make("stub", label="does nothing"))
