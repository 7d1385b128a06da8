"""Simple statements, read with LibCST: assignments, returns, guards and calls."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import partial

import libcst as cst

from kerneldiff.static.expressions.conversion import Expressions, Local, Meaning
from kerneldiff.static.expressions.fragments import Fragments
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.index.facts import NameUse
from kerneldiff.static.index.outline import Declaration, imported_names

_CHECKS = re.compile(r"_?(assert|static_assert|device_assert|check)(_\w+)?")
_TALKS = re.compile(
    r"builtins\.print|\w*print|debug|info|warn\w*|error|exception|critical|v?log_\w*(once|rank\w*)"
)


class Steps(Expressions):
    def __init__(
        self, meaning: Callable[[NameUse], Meaning], path: str, binding: Declaration
    ) -> None:
        super().__init__(meaning)
        self.path, self.binding, self.lines = path, binding, binding.text.split("\n")
        self.fragments = Fragments(binding)
        self.statements: list[Statement] = []
        self.parent: Statement | None = None
        self.in_else = False

    def begin(
        self, kind: str, first: ast.stmt | ast.expr | ast.ExceptHandler | ast.pattern, last: int = 0
    ) -> None:
        start = first.lineno - self.binding.start
        end = (last or first.end_lineno or first.lineno) - self.binding.start + 1
        source = self.lines[start:end]
        self.statement = Statement(kind, self.path, first.lineno, source, self.parent, self.in_else)

    def emit(self, term: Term, target: str = "") -> Statement:
        self.statement.term, self.statement.target = term, target
        self.statements.append(self.statement)
        return self.statement

    def simple(self, place: ast.stmt) -> None:
        self.begin("effect", place)
        parsed = self.fragments.expression
        match place:
            case ast.Assign():
                for target in place.targets:
                    self.assign(parsed(target), parsed(place.value), place)
            case ast.AnnAssign(value=ast.expr() as value):
                self.assign(parsed(place.target), parsed(value), place)
            case ast.AugAssign():
                node = self.fragments.augmented(place)
                result = self.operation(
                    node.operator, self.read(node.target), self.read(node.value)
                )
                result.node = node
                self.bind(node.target, result)
            case ast.Return():
                self.statement.kind = "return"
                self.emit(self.optional(parsed(place.value) if place.value else None))
            case ast.Assert():
                self.guard("assertion", self.read(parsed(place.test)))
            case ast.Raise(exc=ast.expr()):
                self.guard("refusal", self.make("literal", label="True"))
            case ast.Expr() if (term := self.read(parsed(place.value))).op != "literal":
                if term.is_call and _CHECKS.fullmatch(term.op):
                    self.guard("assertion", self.checked(term))
                elif not _TALKS.fullmatch(term.op):
                    self.emit(term)
            case ast.Break() | ast.Continue():
                self.emit(self.make(type(place).__name__))
            case ast.Import() | ast.ImportFrom():
                self.imports |= {
                    name: (module, what) for name, module, what in imported_names(place)
                }

    def checked(self, call: Term) -> Term:
        """What a call such as `static_assert` checks, without its message."""
        given = [arg for arg in call.args if not arg.label.startswith("'")]
        if call.op.endswith("assert") and given:
            return given[0]
        return self.make(call.op, *given, node=call.node)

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
        for one, term, self.statement in pending:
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
            yield from (partial(item, element.value) for element in elements)

    def bind(self, target: cst.BaseExpression, value: Term) -> None:
        if isinstance(target, cst.Name):
            self.statement.kind = "default" if self.statement.kind == "default" else "assign"
            self.emit(self.make("named", value, label=target.value), target.value)
            self.locals[target.value] = Local((self.statement,), value)
        elif isinstance(target, cst.Tuple | cst.List):
            names = (e.value.value for e in target.elements if isinstance(e.value, cst.Name))
            parts = (self.make("local", label=name) for name in names)
            self.emit(self.make("=", self.make("tuple", *parts, node=target), value))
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
