"""A definition, read with LibCST into a flat list of statements.

LibCST's own positions cost three times its parse, so lines come from the `ast` of the same text.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import libcst as cst

from kerneldiff.static.expressions import Expressions, Local, Meaning, parameters
from kerneldiff.static.facts import Reference
from kerneldiff.static.outline import Binding, imported_names
from kerneldiff.static.terms import Statement, Term

_CHECKS = re.compile(r"_?(assert|static_assert|device_assert|check)(_\w+)?")
_TALKS = re.compile(
    r"builtins\.print|\w*print|debug|info|warn\w*|error|exception|critical|v?log_\w*(once|rank\w*)"
)


def read_body(
    path: str, binding: Binding, meaning: Callable[[Reference], Meaning]
) -> list[Statement]:
    """Raises SyntaxError. A class gives only its decorators."""
    reader = _Reader(meaning, path, binding)
    try:
        reader.block([_parse(binding.text)], [binding.node])
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, ValueError) as error:
        raise SyntaxError(f"line {binding.line}: LibCST cannot read {binding.name}") from error
    return reader.statements


@lru_cache(maxsize=64)
def _parse(text: str) -> cst.CSTNode:
    if text[:1] in " \t":
        return _statements(cst.ensure_type(_parse(f"if 1:\n{text}"), cst.If).body)[0]
    return _statements(cst.parse_module(text))[0]


def _statements(block: cst.CSTNode | None) -> list[cst.CSTNode]:
    if isinstance(block, cst.Else | cst.Finally):
        return _statements(block.body)
    if isinstance(block, cst.If):  # An `elif`.
        return [block]
    lines = getattr(block, "body", ())
    nested = (s.body if isinstance(s, cst.SimpleStatementLine) else [s] for s in lines)
    return [statement for group in nested for statement in group]


def _stored(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if type(n) is ast.Name and type(n.ctx) is ast.Store}


class _Reader(Expressions):
    def __init__(
        self, meaning: Callable[[Reference], Meaning], path: str, binding: Binding
    ) -> None:
        super().__init__(meaning)
        self.path, self.binding, self.lines = path, binding, binding.text.split("\n")
        self.statements: list[Statement] = []
        self.parent: Statement | None = None
        self.in_else = False

    def begin(
        self, kind: str, first: ast.stmt | ast.expr | ast.ExceptHandler, last: int = 0
    ) -> None:
        start = first.lineno - self.binding.start
        end = (last or first.end_lineno or first.lineno) - self.binding.start + 1
        source = self.lines[start:end]
        self.statement = Statement(kind, self.path, first.lineno, source, self.parent, self.in_else)

    def emit(self, term: Term, target: str = "") -> Statement:
        self.statement.term, self.statement.target = term, target
        self.statements.append(self.statement)
        return self.statement

    def block(self, nodes: Sequence[cst.CSTNode], places: Sequence[ast.stmt]) -> None:
        for node, place in zip(nodes, places, strict=True):
            if hasattr(place, "body") or isinstance(place, ast.Match):
                self.compound(node, place)
            else:
                self.simple(node, place)

    def branch(
        self,
        header: Statement | None,
        suite: cst.CSTNode | None,
        places: list[ast.stmt],
        other: bool,
    ) -> dict[str, Local] | None:
        """The locals after a block that may not run; None if control never leaves its end."""
        saved = self.locals, self.parent, self.in_else
        self.locals = dict(self.locals)
        if header:
            self.parent, self.in_else = header, other
        self.block(_statements(suite), places)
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

    def simple(self, node: cst.CSTNode, place: ast.stmt) -> None:
        self.begin("effect", place)
        match node:
            case cst.Assign():
                for target in node.targets:
                    self.assign(target.target, node.value, place)
            case cst.AnnAssign(value=cst.BaseExpression() as value):
                self.assign(node.target, value, place)
            case cst.AugAssign():
                sides = self.read(node.target), self.read(node.value)
                result = self.operation(node.operator, *sides)
                result.node = node
                self.bind(node.target, result)
            case cst.Return():
                self.statement.kind = "return"
                self.emit(self.optional(node.value))
            case cst.Assert():
                self.guard("assertion", self.read(node.test))
            case cst.Raise(exc=cst.BaseExpression()):
                self.guard("refusal", self.make("literal", label="True"))
            case cst.Expr() if (term := self.read(node.value)).op != "literal":
                if term.is_call and _CHECKS.fullmatch(term.op):
                    checked = (a for a in term.args if not a.label.startswith("'"))
                    self.guard("assertion", self.make(term.op, *checked, node=term.node))
                elif not _TALKS.fullmatch(term.op):
                    self.emit(term)
            case cst.Break() | cst.Continue():
                self.emit(self.make(type(node).__name__))
            case _ if isinstance(place, ast.Import | ast.ImportFrom):
                self.imports |= {
                    name: (module, what) for name, module, what in imported_names(place)
                }

    def guard(self, op: str, condition: Term) -> None:
        self.statement.kind = "guard"
        self.emit(self.make(op, condition, node=condition.node))

    def assign(
        self, target: cst.BaseExpression, value: cst.BaseExpression, place: ast.stmt
    ) -> None:
        targets = [element.value for element in getattr(target, "elements", ())]
        pending = []
        for one, read in zip(targets, self.spread(value, len(targets)), strict=False):
            self.begin("assign", place)
            pending.append((one, read(), self.statement))
        if not pending:
            self.begin("assign", place)
            pending.append((target, self.read(value), self.statement))
        for one, term, self.statement in pending:  # noqa: B020
            self.bind(one, term)

    def spread(self, value: cst.BaseExpression, count: int) -> Iterator[Callable[[], Term]]:
        """A reader for each item of `a, b` or of `[f(x) for x in (a, b)]`."""

        def item(element: cst.BaseExpression) -> Term:
            if not isinstance(value, cst.ListComp | cst.GeneratorExp):
                return self.read(element)
            outer = self.inlined
            self.inlined = outer | {getattr(value.for_in.target, "value", ""): self.read(element)}
            term, self.inlined = self.read(value.elt), outer
            return term

        source = value
        if isinstance(value, cst.ListComp | cst.GeneratorExp):
            loop = value.for_in
            if isinstance(loop.target, cst.Name) and not loop.ifs and not loop.inner_for_in:
                source = loop.iter
        elements = getattr(source, "elements", ())
        if len(elements) == count and all(isinstance(e, cst.Element) for e in elements):
            yield from (lambda e=element: item(e.value) for element in elements)  # type: ignore[misc]

    def bind(self, target: cst.BaseExpression, value: Term) -> None:
        if isinstance(target, cst.Name):
            self.statement.kind = "default" if self.statement.kind == "default" else "assign"
            self.emit(self.make("named", value, label=target.value), target.value)
            self.locals[target.value] = Local((self.statement,), value)
        elif isinstance(target, cst.Tuple | cst.List):
            self.emit(value)
            self.unpack(target)
        else:
            self.statement.kind = "store"
            place = self.read(target)
            name = place.args[-1].label.strip("'") if place.op == "[]" else place.label
            self.emit(
                self.make("=", place, self.make("named", value, label=name.rpartition(".")[2]))
            )

    def unpack(self, target: cst.CSTNode) -> None:
        if isinstance(target, cst.Name):
            self.locals[target.value] = Local((self.statement,))
        for element in getattr(target, "elements", ()):
            self.unpack(element.value)

    def compound(self, node: cst.CSTNode, place: ast.stmt) -> None:
        match node, place:
            case cst.If() as node, ast.If() as place:
                self.conditional(node, place)
            case (cst.For() | cst.While()) as node, (ast.For() | ast.While()) as place:
                self.loop(node, place)
            case (cst.Try() | cst.TryStar()) as node, (ast.Try() | ast.TryStar()) as place:
                self.attempt(node, place)
            case cst.With() as node, (ast.With() | ast.AsyncWith()) as place:
                for item, where in zip(node.items, place.items, strict=False):
                    self.begin("effect", where.context_expr)
                    self.emit(self.read(item.item))
                    self.unpack(item.asname.name if item.asname else item)
                self.block(_statements(node.body), place.body)
            case cst.Match() as node, ast.Match() as place:
                self.begin("if", place.subject)
                header = self.emit(self.read(node.subject))
                cases = zip(node.cases, place.cases, strict=True)
                self.merge(
                    self.locals, *(self.branch(header, a.body, b.body, False) for a, b in cases)
                )
            case cst.FunctionDef() as node, (ast.FunctionDef() | ast.AsyncFunctionDef()) as place:
                self.function(node, place)

    def conditional(self, node: cst.If, place: ast.If) -> None:
        self.begin("if", place, place.test.end_lineno or 0)
        test = self.read(node.test)
        if isinstance(place.body[-1], ast.Raise):
            self.guard("refusal", test)
            self.block(_statements(node.orelse), place.orelse)
            return
        header = self.emit(test)
        taken = self.branch(header, node.body, place.body, False)
        self.merge(taken, self.branch(header, node.orelse, place.orelse, True))

    def loop(self, node: cst.For | cst.While, place: ast.For | ast.While) -> None:
        head = place.iter if isinstance(place, ast.For) else place.test
        self.begin("loop", place, head.end_lineno or 0)
        if isinstance(node, cst.For):
            header = self.emit(self.read(node.iter))
            self.unpack(node.target)
        for name in _stored(place) & self.locals.keys():  # An earlier round may have set them.
            self.locals[name] = Local(self.locals[name].definitions)
        if isinstance(node, cst.While):
            header = self.emit(self.read(node.test))
        self.merge(self.locals, self.branch(header, node.body, place.body, False))
        self.block(_statements(node.orelse), place.orelse)

    def attempt(self, node: cst.Try | cst.TryStar, place: ast.Try | ast.TryStar) -> None:
        self.block(_statements(node.body), place.body)
        outcomes = [self.branch(None, node.orelse, place.orelse, False)]
        for handler, where in zip(node.handlers, place.handlers, strict=True):
            if not isinstance(where.body[-1], ast.Raise):
                self.begin("handler", where, where.lineno)
                tried = self.make("literal", label=ast.unparse(place.body[0]).split("\n")[0])
                header = self.emit(self.make("handler", self.optional(handler.type), tried))
                outcomes.append(self.branch(header, handler.body, where.body, False))
        self.merge(*outcomes)
        self.block(_statements(node.finalbody), place.finalbody)

    def function(
        self, node: cst.FunctionDef, place: ast.FunctionDef | ast.AsyncFunctionDef
    ) -> None:
        for decorator, where in zip(node.decorators, place.decorator_list, strict=True):
            self.begin("decorator", where)
            term = self.read(decorator.decorator)
            if term.op == "global":  # `@skip` is `@skip()`.
                term.op, term.label, term.is_call = term.label.rpartition(".")[2], "", True
            self.emit(term)
        if self.locals:
            self.locals[place.name] = Local()
        outer = self.locals
        self.locals = dict(outer)
        defaults = iter([*place.args.defaults, *filter(None, place.args.kw_defaults)])
        for parameter in parameters(node.params):
            if parameter.default:
                self.begin("default", next(defaults))
                self.statement.source = []
                self.bind(parameter.name, default := self.read(parameter.default))
                if default.number is None:  # Such as None, which stands for another value.
                    self.locals[parameter.name.value] = Local((self.statement,))
            else:
                self.locals[parameter.name.value] = Local()
        count = len(self.statements)
        self.block(_statements(node.body), place.body)
        self.mark_stub(place, self.statements[count:])
        self.locals = outer

    def mark_stub(
        self, place: ast.FunctionDef | ast.AsyncFunctionDef, body: list[Statement]
    ) -> None:
        last = place.body[-1]
        if len(body) == 1 and isinstance(last, ast.Raise) and "NotImplemented" in ast.unparse(last):
            body[0].term = Term("stub", (), body[0], "raises NotImplementedError")
        elif (
            all(s.kind == "return" and s.term.is_none for s in body) and place is self.binding.node
        ):
            self.begin("guard", place, place.lineno)
            self.emit(self.make("stub", label="does nothing"))
