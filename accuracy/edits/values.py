"""Which expressions of a function are array values, as opposed to sizes, offsets and options."""

import ast
import re

from accuracy.edits.syntax import (
    ARITHMETIC,
    bindings,
    callee,
    dotted,
    is_op,
    is_upcast,
    last_name,
    namespace,
    subject,
)

_NOT_ARRAY_NAME = re.compile(
    r"^(self|ctx|mdl|[a-z]|[A-Z_]+|where|eps.*|.*(ax[ie]s|dims?|size|shape|dtype|mask|idx|ind(ex|ices)"
    r"|ids|lens|start|end|scale|reduction|mode|fn|init|rng|rate|_name|groups|params|config)"
    r"|padding|strides|path|res|(n|num|use|block|is|return)_.*)$"
)
_ARRAY_LETTERS = frozenset("xyzqkvgpuwXYW")
_NOT_ARRAY_TYPE = re.compile(r"\b(int|bool|str|float|Int|Bool|Callable)\b")
_NOT_ARRAY_CALLS = frozenset(
    """size dim numel stride len range arange shape ndim cdiv next_power_of_2 int argmax
    argsort long isinstance finfo result_type item element_size tuple list ShapeDtypeStruct
    partial pallas_call is_contiguous isnan isfinite any all""".split()  # noqa: SIM905
)


class Values:
    """A guess from data flow. It only steers where edits go; no score depends on it."""

    def __init__(self, function: ast.FunctionDef, *, triton: bool) -> None:
        # A Triton kernel's parameters are pointers and sizes: its values come from loads.
        self.names = set() if triton else _array_parameters(function)
        self._bindings = list(bindings(function))
        self._parameters = {n.arg for n in ast.walk(function) if isinstance(n, ast.arg)}
        while found := {n for n, e in self._bindings if n not in self.names and self.holds(e)}:
            self.names |= found

    def holds(self, node: ast.AST | None) -> bool:
        match node:
            case ast.Name():
                return node.id in self.names
            case ast.BinOp():
                return is_op(node, *ARITHMETIC) and any(map(self.holds, (node.left, node.right)))
            case ast.UnaryOp(op=ast.USub()):
                return self.holds(node.operand)
            case ast.Subscript():
                return self.holds(node.value)
            case ast.Attribute():
                return node.attr == "saved_tensors"
            case ast.Call() if callee(node) == "load":
                return not any(re.search("cu_seq|ind|target|label", n) for n in _words(node))
            case ast.Call() if callee(node) not in _NOT_ARRAY_CALLS:
                return self.holds(subject(node)) or any(map(self.holds, node.args))
        return False

    def is_float32(self, node: ast.AST, seen: frozenset[str] = frozenset()) -> bool:
        """True only where the source shows it, since harmless rewrites rely on it."""
        match node:
            case ast.Call() if is_upcast(node):
                return True
            case ast.Call() if namespace(node) and callee(node) in ("exp", "sum", "sqrt", "rsqrt"):
                return bool(node.args) and self.is_float32(node.args[0], seen)
            case ast.BinOp() if is_op(node, *ARITHMETIC):
                return self.is_float32(node.left, seen) or self.is_float32(node.right, seen)
            case ast.Name() if node.id not in seen | self._parameters:
                sources = [value for name, value in self._bindings if name == node.id]
                return bool(sources) and all(self.is_float32(v, seen | {node.id}) for v in sources)
        return False


def _words(load: ast.Call) -> list[str]:
    return [last_name(node) for pointer in load.args[:1] for node in ast.walk(pointer)]


def _array_parameters(function: ast.FunctionDef) -> set[str]:
    found = set()
    for inner in ast.walk(function):
        if not isinstance(inner, ast.FunctionDef):
            continue
        given = inner.args.args
        defaults = [None] * (len(given) - len(inner.args.defaults)) + list(inner.args.defaults)
        for parameter, default in zip(given, defaults, strict=True):
            annotation = parameter.annotation or ast.Pass()
            types = " ".join(dotted(node) for node in ast.walk(annotation))
            is_option = getattr(default, "value", None) is not None or _NOT_ARRAY_TYPE.search(types)
            name = parameter.arg
            if not is_option and (name in _ARRAY_LETTERS or not _NOT_ARRAY_NAME.match(name)):
                found.add(name)
    return found
