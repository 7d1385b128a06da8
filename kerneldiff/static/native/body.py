"""A unit, read into the flat list of statements that the rules take."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from tree_sitter import Language, Node, Parser

from kerneldiff.static.expressions.conversion import Local
from kerneldiff.static.expressions.predicates import dtype_of, is_constant, is_index, is_number_type
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.native import vocabulary
from kerneldiff.static.native.expressions import NativeExpressions, one_line, part, text_of
from kerneldiff.static.native.preprocessing import parsable
from kerneldiff.static.native.units import Unit

_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_COMPOUND = (*_LOOPS, "if_statement", "compound_statement", "function_definition")
_DECLARATIONS = ("declaration", "field_declaration", "parameter_declaration")
_EXITS = re.compile(r"\{?\s*(return|continue|break)\s*;\s*\}?")
_ASSIGNED = re.compile(r"\b(\w++)\s*+(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)(\w+)")
_LAMBDA_BODY = re.compile(r"\]\s*(?:\([^()]*\))?\s*\{")


@cache
def _language() -> Language:
    import tree_sitter_cuda

    return Language(tree_sitter_cuda.language())


class NativeBody(NativeExpressions):
    """Raises RecursionError. A type is a `declaration` of its own, beside the assignment."""

    def __init__(self, unit: Unit, constant: Callable[[str], Term | None]) -> None:
        super().__init__(unit.line, constant)
        self.unit = unit
        self.statements: list[Statement] = []
        self.unparsed: list[Statement] = []  # These are among the others, as far as they were read.
        self.parameters: list[str] = []
        self.parent: Statement | None = None
        self.in_else = False
        self.step(Parser(_language()).parse(parsable(unit.text).encode()).root_node)

    def begin(self, kind: str, node: Node, until: Node | None = None) -> None:
        text = _opening(text_of(node)[: until.start_byte - node.start_byte if until else None])
        line = self.first_line + node.start_point.row
        self.statement = Statement(kind, self.unit.path, line, [text], self.parent, self.in_else)

    def emit(self, term: Term, target: str = "") -> Statement:
        self.statement.term, self.statement.target = term, target
        self.statements.append(self.statement)
        return self.statement

    def step(self, node: Node | None) -> None:
        if node is None:
            return
        count = len(self.statements)
        if node.type not in _COMPOUND and self._simple(node):
            if _is_broken(node):
                self.unparsed += self.statements[count:][-1:]
        else:
            self._compound(node)
        while self.blocks:
            pending, self.blocks = self.blocks, []
            for block in pending:
                self.step(block)

    def _simple(self, node: Node) -> bool:
        self.begin("effect", node)
        match node.type:
            case "expression_statement":
                for expression in node.named_children:
                    self.effect(expression)
            case kind if kind in _DECLARATIONS or kind == "optional_parameter_declaration":
                self.declaration(node)
            case "alias_declaration" | "type_definition":
                name = part(node, "name") or part(node, "declarator")
                self.alias(node, text_of(name), self.read(part(node, "type")))
            case "optional_type_parameter_declaration":
                self.declare(
                    node, text_of(part(node, "name")), self.read(part(node, "default_type"))
                )
            case "enumerator" if value := part(node, "value"):
                self.bind(text_of(part(node, "name")), self.read(value))
            case "return_statement":
                self.statement.kind = "return"
                self.emit(self.read(next(iter(node.named_children), None)))
            case "break_statement" | "continue_statement" | "goto_statement":
                self.emit(self.make(node.type))
            case "field_initializer" | "base_class_clause":
                self.emit(self.read(node))
            case "ERROR" if not any(c.type.endswith("statement") for c in node.children):
                if not _is_plumbing(text_of(node)) and re.search(r"\w", text_of(node)):
                    self.emit(self.read(node))
            case "static_assert_declaration" | "throw_statement" | "using_declaration":
                pass
            case _:
                return False
        return True

    def _compound(self, node: Node) -> None:
        body = part(node, "body")
        if node.type == "if_statement":
            self.conditional(node)
        elif node.type in _LOOPS:
            self.loop(node, body)
        elif node.type in ("switch_statement", "case_statement"):
            test = part(node, "condition") or part(node, "value")
            steps = [child for child in node.named_children if child != test]
            self.begin("if", node, next(iter(steps), None))
            self.merge(self.locals, self.branch(self.emit(self.read(test)), steps))
        elif node.type.endswith(("_expression", "identifier")) and node.type != "lambda_expression":
            return  # A function's name, or a lambda's captures.
        else:
            for child in node.named_children:
                self.step(child)

    def branch(
        self, header: Statement, nodes: list[Node], in_else: bool = False
    ) -> dict[str, Local]:
        saved = self.locals, self.parent, self.in_else
        self.locals, self.parent, self.in_else = dict(self.locals), header, in_else
        for node in nodes:
            self.step(node)
        after = self.locals
        self.locals, self.parent, self.in_else = saved
        return after

    def merge(self, first: dict[str, Local], second: dict[str, Local]) -> None:
        """What a block declares ends with it."""
        for name in self.locals:
            if first[name] is not second[name]:
                both = dict.fromkeys((*first[name].definitions, *second[name].definitions))
                self.locals[name] = Local(tuple(both))

    def conditional(self, node: Node) -> None:
        then, otherwise = part(node, "consequence"), part(node, "alternative")
        self.begin("if", node, then)
        test = self.read(part(node, "condition"))
        if not otherwise and re.match(r"\{?\s*throw\b", text_of(then)):
            self.statement.kind = "guard"
            self.emit(self.make("refusal", test))
        elif not otherwise and _EXITS.fullmatch(text_of(then)):
            self.emit(self.make("early_exit", test))
        else:
            compares = (t for t in test.ancestry(1) if t.op in ("<", "<="))
            if self.unit.on_device and any(is_index(side) for t in compares for side in t.args):
                test = self.make("bounds", test, written=test.text)
            header, count = self.emit(test), len(self.statements)
            taken = self.branch(header, [then] if then else [])
            self.merge(taken, self.branch(header, [otherwise] if otherwise else [], True))
            if len(self.statements) == count:  # It only guards plumbing.
                self.statements.pop()

    def loop(self, node: Node, body: Node | None) -> None:
        first = part(node, "initializer")
        if first and first.type == "declaration":
            self.step(first)
        elif first:
            self.begin("effect", first)
            self.effect(first)
        for found in _ASSIGNED.findall(text_of(node)):  # An earlier round may have set them.
            if (name := "".join(found)) in self.locals:
                self.locals[name] = Local(self.locals[name].definitions)
        self.begin("loop", node, None if node.type == "do_statement" else body)
        parts = [self.read(part(node, "condition") or part(node, "right"))]
        if update := part(node, "update"):
            parts.append((self.assignment(update) or (update, self.read(update)))[1])
        header = self.emit(self.make("loop", *parts, written=self.statement.text))
        if name := _declared_name(part(node, "declarator")):
            self.locals[name] = Local((header,))
        self.merge(self.locals, self.branch(header, [body] if body else []))

    def assignment(self, node: Node) -> tuple[Node | None, Term] | None:
        """The place and its new value."""
        sign = text_of(part(node, "operator"))
        if node.type == "update_expression":
            place, one = part(node, "argument"), self.make("literal", label="1")
            return place, self.make(sign[0], self.read(place), one, written=text_of(node))
        if node.type == "assignment_expression":
            place, value = part(node, "left"), self.read(part(node, "right"))
            if sign != "=":
                value = self.make(sign[:-1], self.read(place), value, written=text_of(node))
            return place, value
        return None

    def effect(self, node: Node) -> None:
        if found := self.assignment(node):
            place, value = found
            if text_of(place) in self.locals:
                self.bind(text_of(place), self.guarded(self.read(place), value))
            else:
                self.store(target := self.read(place), self.guarded(target, value))
        elif not vocabulary.TALKS.search(text_of(node).partition("{")[0]):
            self.action(self.read(node))

    def guarded(self, place: Term, value: Term) -> Term:
        """A constant that is written under a condition is a mask's fill."""
        masks = self.parent and self.parent.kind == "if" and self.parent.term.op == "bounds"
        if masks and is_constant(value) and not is_index(place):
            return self.make("filled", place, value, written=value.text)
        return value

    def action(self, term: Term) -> None:
        atomic = vocabulary.ATOMIC.fullmatch(term.op)
        if vocabulary.PLUMBING.fullmatch(term.op) or term.op in ("local", "global", "literal"):
            return
        if vocabulary.ASSERTION.fullmatch(term.op) and term.args:
            self.statement.kind = "guard"
            if re.match(r"(false|0)\b(?! *[<>=!])", term.args[0].text):
                self.emit(self.make("refusal", self.make("literal", label="True")))
            elif len(term.args) > 1 and (sign := vocabulary.COMPARED.get(term.op[-3:])):
                self.emit(self.make("assertion", self.operation(sign, *term.args[:2])))
            else:
                self.emit(self.make("assertion", term.args[0]))
        elif vocabulary.STATUS_CHECK.fullmatch(term.op) and term.is_call:
            for inner in term.args[:1]:
                if inner.is_call and "check" not in inner.op.lower():
                    self.action(inner)
        elif atomic and len(term.args) == 2:
            place = self._unary("*", term.args[0])
            total = self.call(atomic[1].lower(), [place, term.args[1]])
            self.store(place, self.make("atomic", total, written=term.text))
        else:
            self.emit(term)

    def store(self, place: Term, value: Term) -> None:
        self.statement.kind = "store"
        self.emit(self.make("=", place, self.make("named", value, label=place.label)))

    def bind(self, name: str, value: Term, kind: str = "assign") -> None:
        self.statement.kind = kind
        self.emit(self.make("named", value, label=name), name)
        self.locals[name] = Local((self.statement,), value)

    def declare(self, node: Node, name: str, kind: Term) -> None:
        if name and is_number_type(kind):
            self.begin("declaration", node)
            for term in kind.walk():
                term.statement = self.statement
            self.emit(self.make("declare", self.make("local", label=name), kind))

    def alias(self, node: Node, name: str, kind: Term) -> None:
        if is_number_type(kind):
            self.declare(node, name, kind)
            self.aliases[name] = kind
        else:
            self.bind(name, kind)

    def declaration(self, node: Node) -> None:
        written = part(node, "type")
        if written and part(written, "body"):
            self.step(written)
        elif _is_plumbing(text_of(node).partition("{")[0]):
            return
        for declarator in node.children_by_field_name("declarator"):
            name = _declared_name(declarator)
            self.parameters += [name] if "parameter" in node.type else []
            self.declare(node, name, self.read(written))
            self.begin("assign", node)
            kind, value = (
                self.read(written),
                part(declarator, "value") or part(node, "default_value"),
            )
            if is_number_type(kind) and not re.match(r"[^=]*[*\[]", text_of(declarator)):
                known = dtype_of(kind) or ""
                self.integral[name] = bool(re.search("int|index|idx", known or kind.label))
            parts = [self.read(size) for size in _sizes(declarator)]
            parts += [kind] if kind.args and not is_number_type(kind) else []
            given = self.read(value) if value else None
            if given and given.op == "tuple" and len(given.args) == 1:
                given = given.args[0]
            parts += [given] if given else []
            if not parts:
                self.locals[name] = Local()
                continue
            term = (
                parts[0] if parts == [given] else self.make("object", *parts, written=text_of(node))
            )
            self.bind(name, term, "default" if "parameter" in node.type else "assign")
            if term is not given or not re.match(r"[^=]*[=({]", text_of(node)):
                self.locals[name] = Local((self.statement,))
            if "[" in name:  # A structured binding.
                self.locals |= dict.fromkeys(re.findall(r"\w+", name), Local((self.statement,)))


@lru_cache(maxsize=1_000)
def _opening(text: str) -> str:
    """A statement on one line, up to the body of any lambda in it."""
    return one_line(_LAMBDA_BODY.split(text, 1)[0]).removesuffix(";")


def _declared_name(node: Node | None) -> str:
    while node and node.named_children and node.type != "structured_binding_declarator":
        node = part(node, "declarator") or node.named_children[-1]
    return text_of(node)


def _sizes(node: Node | None) -> Iterator[Node]:
    while node:
        if size := part(node, "size"):
            yield size
        node = part(node, "declarator")


@lru_cache(maxsize=1_000)
def _is_plumbing(text: str) -> bool:
    names = re.findall(r"\b(\w++)(?:\s++\w++)?\s*+\(", text) if "(" in text else ()
    return bool(vocabulary.TALKS.search(text)) or any(map(vocabulary.PLUMBING.fullmatch, names))


def _is_broken(node: Node) -> bool:
    """Outside the blocks that it holds, whose statements answer for themselves."""
    if node.is_error:
        return True
    inner = (child for child in node.children if child.type != "compound_statement")
    return node.has_error and any(map(_is_broken, inner))
