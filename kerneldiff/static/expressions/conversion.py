"""LibCST expressions to terms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import libcst as cst

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.spelling import canonical
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.index.facts import NameUse

_OPERATORS = {
    **{"Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//"},
    **{"Modulo": "%", "Power": "**", "MatrixMultiply": "@", "LeftShift": "<<", "RightShift": ">>"},
    **{"BitAnd": "&", "BitOr": "|", "BitXor": "^", "Minus": "neg", "Equal": "==", "NotEqual": "!="},
    **{"LessThan": "<", "LessThanEqual": "<=", "GreaterThan": ">", "GreaterThanEqual": ">="},
}


class Meaning(NamedTuple):
    """What a global name stands for."""

    name: str  # In full, and the same in both releases.
    own: bool = False  # The release defines it.
    value: Term | None = None  # Of a constant.
    rest: str = ""  # The attributes taken from that constant.


class Local(NamedTuple):
    definitions: tuple[Statement, ...] = ()
    value: Term | None = None


def dotted(node: cst.CSTNode) -> str | None:
    if type(node) is cst.Attribute:
        base = dotted(node.value)
        return base and f"{base}.{node.attr.value}"
    return node.value if type(node) is cst.Name else None


class Expressions:
    statement: Statement  # The one being read.

    def __init__(self, meaning: Callable[[NameUse], Meaning]) -> None:
        self.meaning = meaning
        self.locals: dict[str, Local] = {}
        self.inlined: dict[str, Term] = {}  # The variables of comprehensions and lambdas.
        self.imports: dict[str, tuple[str, str]] = {}

    def make(self, op: str, *args: Term, label: str = "", node: cst.CSTNode | None = None) -> Term:
        return Term(op, args, self.statement, label, node)

    def optional(self, node: cst.CSTNode | None) -> Term:
        return self.read(node) if node else self.make("literal", label="None")

    def read(self, node: cst.CSTNode) -> Term:
        # LibCST's classes are abstract, which makes `isinstance` and `match` slow.
        if type(node) is cst.Name or type(node) is cst.Attribute:
            term = self._name(node)
        else:
            term = self._call(node) if type(node) is cst.Call else self._read(node)
        term.node = term.node or node
        return term

    def _read(self, node: cst.CSTNode) -> Term:
        match node:
            case cst.Integer() | cst.Float() | cst.SimpleString():
                return self.make("literal", label=_literal(node))
            case cst.BinaryOperation() | cst.BooleanOperation():
                return self.operation(node.operator, self.read(node.left), self.read(node.right))
            case cst.UnaryOperation():
                return self.operation(node.operator, self.read(node.expression))
            case cst.Comparison():
                sides = [
                    self.read(n) for n in (node.left, *(c.comparator for c in node.comparisons))
                ]
                pairs = zip(node.comparisons, sides, sides[1:], strict=False)
                tests = [self.operation(c.operator, left, right) for c, left, right in pairs]
                return tests[0] if len(tests) == 1 else self.make("And", *tests)
            case cst.Subscript():
                array, *indices = self.read(node.value), *map(self._index, node.slice)
                if len(indices) == 1 and isinstance(indices[0].node, cst.Tuple):
                    indices = list(indices[0].args)
                return self.make("[]", array, *indices)
            case cst.IfExp():
                return self.make("if", *map(self.read, (node.test, node.body, node.orelse)))
            case cst.Tuple() | cst.List() | cst.Set():
                return self.make("tuple", *map(self._element, node.elements))
            case cst.Dict():
                return self.make("dict", *map(self._element, node.elements))
            case cst.NamedExpr(target=cst.Name(value=name)):
                value = self.read(node.value)
                self.locals[name] = Local((self.statement,), value)
                return self.make(":=", value, label=name)
            case (
                cst.Lambda() | cst.ListComp() | cst.SetComp() | cst.GeneratorExp() | cst.DictComp()
            ):
                return self._scoped(node)
            case cst.FormattedString():
                fields = (p for p in node.parts if isinstance(p, cst.FormattedStringExpression))
                text = "".join(getattr(part, "value", "{}") for part in node.parts)
                values = (self.read(field.expression) for field in fields)
                return self.make("literal", *values, label=f"'{text}'")
            case cst.ConcatenatedString():
                return self.make("literal", self.read(node.left), self.read(node.right), label="''")
            case cst.Await():
                return self.read(node.expression)
            case cst.Yield() | cst.From():
                return self.optional(node.value if isinstance(node, cst.Yield) else node.item)
            case cst.Ellipsis():
                return self.make("literal", label="...")
        return self.make("literal", label="'text'")

    def operation(self, operator: cst.CSTNode, *args: Term) -> Term:
        name = type(operator).__name__.removesuffix("Assign")
        op = _OPERATORS.get(name, name)
        if op in (">", ">="):
            return self.make(op.replace(">", "<"), *reversed(args))
        return self.make(op, *args)

    def _index(self, element: cst.SubscriptElement) -> Term:
        if isinstance(part := element.slice, cst.Slice):
            return self.make(":", *map(self.optional, (part.lower, part.upper, part.step)))
        return self.optional(getattr(part, "value", None))

    def _element(self, element: cst.BaseElement | cst.BaseDictElement) -> Term:
        value = self.read(element.value)
        if not isinstance(element, cst.DictElement):
            return value
        key = self.read(element.key)
        if key.op == "literal":
            return self.make("named", value, label=key.label.strip("'"), node=element)
        return self.make("tuple", key, value)

    def _scoped(self, node: cst.Lambda | cst.BaseComp) -> Term:
        outer, parts = dict(self.inlined), []

        def bind(target: cst.CSTNode) -> None:
            if isinstance(target, cst.Name):
                label = f"bound {len(self.inlined)}"
                self.inlined[target.value] = self.make("local", label=label, node=target)
            for element in getattr(target, "elements", ()):
                bind(element.value)

        if isinstance(node, cst.Lambda):
            for parameter in parameters(node.params):
                bind(parameter.name)
        loop = getattr(node, "for_in", None)
        while loop:
            parts.append(self.read(loop.iter))
            bind(loop.target)
            parts += [self.read(condition.test) for condition in loop.ifs]
            loop = loop.inner_for_in
        results = (getattr(node, field, None) for field in ("body", "elt", "key", "value"))
        parts += [self.read(result) for result in results if result]
        self.inlined = outer
        return self.make("lambda" if isinstance(node, cst.Lambda) else "for", *parts)

    def _global(self, node: cst.CSTNode) -> Meaning | None:
        root, dot, rest = (dotted(node) or "").partition(".")
        if root in self.imports:
            source, imported = self.imports[root]
            return self.meaning(NameUse(source, (imported + dot + rest).lstrip(".")))
        if not root or root in self.locals or root in self.inlined:
            return None
        return self.meaning(NameUse("", root + dot + rest))

    def _name(self, node: cst.Name | cst.Attribute) -> Term:
        if type(node) is cst.Name:
            if node.value in ("None", "True", "False"):
                return self.make("literal", label=node.value)
            if node.value in self.inlined:
                return self.inlined[node.value]
            if local := self.locals.get(node.value):
                term = self.make("local", label=node.value)
                term.definitions = local.definitions
                term.hold(local.value)
                return term
        meaning = self._global(node)
        if meaning is None or meaning.rest:
            if isinstance(node, cst.Attribute):
                return self.make(".", self.read(node.value), label=node.attr.value)
            return self.make("global", label=node.value)
        last = meaning.name.rpartition(".")[2]
        if meaning.value is None and (dtype := vocabulary.dtype_name(meaning.name)):
            return self.make("dtype", label=dtype)
        if meaning.value is None and last in ("inf", "nan") and last != meaning.name:
            return self.make("literal", label=last)
        op = "function" if meaning.own and not meaning.value else "global"
        term = self.make(op, label=meaning.name)
        term.hold(meaning.value)
        return term

    def _call(self, node: cst.Call) -> Term:
        args = [self._argument(argument) for argument in node.args]
        function, label, on_arrays = node.func, "", False
        meaning = self._global(function)
        if meaning and not meaning.rest:
            op, label = meaning.name.rpartition(".")[2], meaning.name if meaning.own else ""
            on_arrays = meaning.name.partition(".")[0] in vocabulary.ARRAY_LIBRARIES
            library = meaning.name.partition(".")[0]
            op = vocabulary.DIALECTS.get((library, op), op)
            if meaning.name.startswith("jax.tree."):  # As `jax.tree_util` spells them.
                op = f"tree_{op}"
            if (library, op) == ("tilelang", "infinity"):
                return self.make("literal", label="inf")
            if (library, op) == ("tilelang", "Cast"):
                op, args = "cast", args[::-1]
            elif meaning.name.startswith("builtins."):
                op = meaning.name
            elif (dtype := vocabulary.dtype_name(meaning.name)) and len(args) == 1:
                op, label, args = "cast", "", [*args, self.make("dtype", label=dtype)]
            elif meaning.name.endswith(("lax.clamp", "lax.max", "lax.min")) and len(args) > 1:
                op = {"max": "maximum", "min": "minimum"}.get(op, op)
                args[:2] = args[1], args[0]
        elif isinstance(function, cst.Attribute):
            op, receiver = function.attr.value, self.read(function.value)
            on_arrays = op in vocabulary.ARRAY_METHODS or receiver.on_arrays
            if op in vocabulary.CAST_METHODS and not args:
                op, args = "cast", [self.make("dtype", label=vocabulary.CAST_METHODS[op])]
            elif op == "type_as" and args:
                op, args = "cast", [self.make(".", args[0], label="dtype")]
            elif op == "where" and len(args) == 2:
                receiver, args[0] = args[0], receiver
            args.insert(0, receiver)
        else:
            op, args = "call", [self.read(function), *args]
        term = canonical(self.make, op, args, label, on_arrays)
        term.is_call, term.on_arrays = term.op not in vocabulary.OPERATORS, on_arrays
        return term

    def _argument(self, argument: cst.Arg) -> Term:
        value = self.read(argument.value)
        if argument.keyword is None:
            return self.make("unpack", value) if argument.star else value
        name = vocabulary.KEYWORD_SYNONYMS.get(argument.keyword.value, argument.keyword.value)
        return self.make("named", value, label=name, node=argument)


def parameters(given: cst.Parameters) -> Sequence[cst.Param]:
    every = (*given.posonly_params, *given.params, given.star_arg, *given.kwonly_params)
    return [one for one in (*every, given.star_kwarg) if isinstance(one, cst.Param)]


def _literal(node: cst.Integer | cst.Float | cst.SimpleString) -> str:
    if type(node) is cst.SimpleString:
        return f"'{node.raw_value}'"
    return repr(float(node.value) if type(node) is cst.Float else int(node.value, 0))
