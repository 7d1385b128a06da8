"""tree-sitter's expressions to terms."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tree_sitter import Node

from kerneldiff.static.expressions.conversion import Local
from kerneldiff.static.expressions.predicates import is_number_type
from kerneldiff.static.expressions.terms import Statement, Term, tightened
from kerneldiff.static.native import vocabulary
from kerneldiff.static.native.spelling import call_term

_NAMES = ("identifier", "type_identifier", "field_identifier", "namespace_identifier", "this")
_WORDS = {*_NAMES, "true", "false", "null"}
_TYPES = ("primitive_type", "sized_type_specifier")
_TEMPLATES = ("template_type", "template_function", "template_method")
_BLOCKS = ("lambda_expression", "compound_statement")
_VALUE_CASTS = ("static_cast", "to", "convert", "cast", "saturate_cast")


@dataclass(eq=False)
class NativeTerm(Term):
    written: str = ""
    row: int = 0

    @property
    def text(self) -> str:
        return one_line(self.written) or super().text

    @property
    def line(self) -> int:
        return self.row or self.statement.line


def one_line(text: str) -> str:
    return tightened(" ".join(text.split()))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def part(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


class NativeExpressions:
    statement: Statement  # The one being read.

    def __init__(self, first_line: int, constant: Callable[[str], Term | None]) -> None:
        self.first_line, self.constant = first_line, constant
        self.locals: dict[str, Local] = {}
        self.integral: dict[str, bool] = {}  # Of the locals whose type says.
        self.aliases: dict[str, Term] = {}
        self.blocks: list[Node] = []  # Lambdas, which are read after their statement.

    def make(self, op: str, *args: Term, label: str = "", written: str = "") -> Term:
        return NativeTerm(op, args, self.statement, label, written=written)

    def read(self, node: Node | None) -> Term:
        if node is None:
            return self.make("literal", label="None")
        text = text_of(node)
        term = self.name(text) if node.type in _WORDS else self._read(node, text)
        if isinstance(term, NativeTerm) and not term.row:
            term.row = self.first_line + node.start_point.row
            term.written = "…" if node.type in _BLOCKS else text
        return term

    def _read(self, node: Node, text: str) -> Term:
        inner = node.named_children
        match node.type:
            case kind if kind in _TYPES:
                return self.name(vocabulary.type_name(text))
            case kind if kind in _BLOCKS:
                self.blocks.append(node)
                return self.make("lambda")
            case kind if kind in _TEMPLATES:
                name = text_of(part(node, "name"))
                return self.make(name, *self.template_arguments(node, name))
            case "number_literal":
                number = self.make("literal", label=_number(text.lstrip("+-")))
                if re.search(r"(?i)^(0x[0-9a-f]+|\d+)u?l+u?$", text.lstrip("+-")):
                    number = self.call("cast", [number, self.make("dtype", label="int64")])
                return self.make("neg", number) if text.startswith("-") else number
            case "string_literal" | "concatenated_string" | "raw_string_literal":
                return self.make("literal", label="'text'")
            case "parenthesized_expression" | "dependent_name" | "dependent_type" if inner:
                return self.read(inner[-1])
            case "condition_clause" | "compound_literal_expression":
                return self.read(part(node, "value"))
            case "type_descriptor":
                return self.read(part(node, "type"))
            case "qualified_identifier":
                return self._qualified(node)
            case "binary_expression":
                sides = self.read(part(node, "left")), self.read(part(node, "right"))
                return self.operation(text_of(part(node, "operator")), *sides)
            case "unary_expression" | "pointer_expression":
                return self._unary(text_of(part(node, "operator")), self.read(inner[-1]))
            case "conditional_expression":
                return self.call("where", [self.read(child) for child in inner])
            case "subscript_expression":
                return self.make(
                    "[]", self.read(inner[0]), *map(self.read, inner[1].named_children)
                )
            case "field_expression":
                return self._field(node)
            case "cast_expression":
                return self.cast(self.read(part(node, "value")), part(node, "type"))
            case "call_expression":
                return self._call(node)
            case "initializer_list" | "argument_list":
                return self.make("tuple", *map(self.read, inner))
            case "gnu_asm_expression":
                code = re.sub(r'\\[nt]|["\s]', "", text_of(part(node, "assembly_code")))
                operands = (self.read(one) for group in inner[1:] for one in group.named_children)
                return self.call("asm", [self.make("literal", label=code), *operands])
        if not inner or node.is_error:
            return self.make("literal", label="".join(text.split()))
        signs = "".join(text_of(child) for child in node.children if not child.is_named)
        return self.make(node.type, *map(self.read, inner), label=signs)

    def name(self, name: str) -> Term:
        if name in self.locals:
            term = self.make("local", label=name)
            term.definitions = self.locals[name].definitions
            term.hold(self.locals[name].value)
            term.integral = self.integral.get(name)
            return term
        if name in vocabulary.LIMITS:
            return self.make("literal", label=vocabulary.LIMITS[name])
        if dtype := vocabulary.dtype_named(name):
            return self.make("dtype", label=dtype)
        term = self.make("global", label=name)
        term.hold(self.aliases.get(name) or self.constant(name))
        return term

    def operation(self, sign: str, *args: Term) -> Term:
        op = vocabulary.OPERATORS.get(sign, sign)
        if op in (">", ">="):
            return self.make(op.replace(">", "<"), *reversed(args))
        return self.make(op, *args)

    def call(self, name: str, args: list[Term]) -> Term:
        return call_term(self.make, name, args)

    def _unary(self, sign: str, operand: Term) -> Term:
        if sign == "*":
            zero = self.make("literal", label="0")
            return operand.args[0] if operand.op == "address" else self.make("[]", operand, zero)
        if sign == "+":
            return operand
        return self.operation({"-": "neg", "&": "address"}.get(sign, sign), operand)

    def _qualified(self, node: Node) -> Term:
        """A namespace is left out; a class is not."""
        scope, last = part(node, "scope"), part(node, "name")
        name = text_of(scope)
        if not scope or re.fullmatch(r"[a-z][a-z0-9_]*|\w*NAMESPACE", name):
            return self.read(last)
        member = self.read(last)
        if member.op == "dtype":
            return member
        label = vocabulary.type_name(text_of(last)).partition("<")[0]
        return self.make(".", self.read(scope), *member.args, label=label)

    def _field(self, node: Node) -> Term:
        owner, field = part(node, "argument"), text_of(part(node, "field"))
        if text_of(owner) in vocabulary.THREAD_POSITIONS:
            return self.make("program_id", label=f"{text_of(owner)}.{field}")
        if text_of(owner) == "this":
            return self.make("global", label=field)
        return self.make(".", self.read(owner), label=field)

    def cast(self, value: Term, kind: Node | None) -> Term:
        if re.match(r"(const )?void\b", text_of(kind)):
            return value
        if re.search(r"[*&]\s*$", text_of(kind)):
            return self.make("reinterpret", value, self.read(kind))
        return self.call("cast", [value, self.read(kind)])

    def template_arguments(self, node: Node, name: str) -> list[Term]:
        listed = part(node, "arguments")
        return [
            self.make(
                "argument",
                self.make("literal", label=f"argument {number} of {name}"),
                self.read(given),
                written=text_of(given),
            )
            for number, given in enumerate(listed.named_children if listed else (), 1)
        ]

    def _call(self, node: Node) -> Term:
        function, listed = part(node, "function"), part(node, "arguments")
        args = [self.read(child) for child in (listed.named_children if listed else ())]
        if limit := re.search(r"numeric_limits<(.*)>::(\w+)$", text_of(function)):
            return self._limit(limit[1], limit[2])
        scopes, last = [], function
        while last and last.type in ("qualified_identifier", "field_expression", "dependent_name"):
            scope = part(last, "argument") or part(last, "scope")
            if scope and not (scope.type == "namespace_identifier" and text_of(scope).islower()):
                scopes += [self.read(scope)] * (not text_of(scope).endswith("NAMESPACE"))
            last = last.named_children[-1]
        if last is None or last.type not in (*_NAMES, *_TYPES, *_TEMPLATES):
            return self.call("call", [self.read(function), *args])
        name, extras = text_of(part(last, "name") or last), []
        if last.type in _TEMPLATES:
            kinds = last.named_children[-1].named_children
            if len(args) == len(kinds) == 1 and (name in _VALUE_CASTS or name.endswith("_cast")):
                return self.cast(args[0], kinds[0])
            extras.append(("template", self.template_arguments(last, name)))
        elif name in self.locals:  # A tensor's element, or a lambda.
            return self.make("[]", self.name(name), *args)
        elif len(args) == 1 and is_number_type(kind := self.read(last)):
            return self.call("cast", [args[0], kind])
        for launch in (child for child in node.children if child.type == "kernel_call_syntax"):
            extras.append(("grid", [self.read(size) for size in launch.named_children[:2]]))
        named = [self.make("named", self.make("tuple", *of), label=key) for key, of in extras]
        return self.call(name, [*scopes, *args, *named])

    def _limit(self, kind: str, which: str) -> Term:
        if which == "infinity":
            return self.make("literal", label="inf")
        label = {"lowest": "min", "min": "tiny", "epsilon": "eps"}.get(which, which)
        return self.make(
            ".", self.make("finfo", self.name(vocabulary.type_name(kind))), label=label
        )


def _number(text: str) -> str:
    text = text.replace("'", "").lower()
    try:
        if re.fullmatch(r"(0x[0-9a-f]+|0b[01]+|[1-9]\d*|0)[ulz]*", text):
            return str(int(text.rstrip("ulz"), 0))
        digits = re.sub(r"(b?f\d*|l)$", "", text)
        return repr(float.fromhex(digits) if text.startswith("0x") else float(digits))
    except (ValueError, OverflowError):
        return text
