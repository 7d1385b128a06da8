"""A definition, read with LibCST into a flat list of statements.

LibCST's own positions cost three times its parse, so lines come from the `ast` of the same text.
"""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache

import libcst as cst

from kerneldiff.static.expressions import Local, Meaning, parameters
from kerneldiff.static.facts import Reference
from kerneldiff.static.outline import Binding
from kerneldiff.static.steps import Steps
from kerneldiff.static.terms import Statement, Term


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


class _Reader(Steps):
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
