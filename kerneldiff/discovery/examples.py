"""Arguments as the release's own tests and docstrings pass them."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kerneldiff.discovery import classes, docstrings
from kerneldiff.discovery.evidence import Function
from kerneldiff.discovery.parameters import Nature, Parameter, literal
from kerneldiff.discovery.sample import Sample
from kerneldiff.discovery.shapes import Shape
from kerneldiff.discovery.signatures import CONSTRUCTOR, Signature
from kerneldiff.static import CodeIndex, Definition, is_test_path

_MOST_FILES = 3
_MAKES_AN_ARRAY = re.compile(r"\.(rand\w*|normal|uniform|standard_normal|ones|zeros|empty|full)$")


def with_examples(code: CodeIndex, signature: Signature) -> Signature:
    """The signature, with what one example adds to what the source itself says."""
    names = [parameter.name for parameter in signature.parameters if "." not in parameter.name]
    example = {} if signature.constructed else _example(code, signature.target.qualname, names)
    return replace(
        signature,
        parameters=tuple(_informed(one, example.get(one.name)) for one in signature.parameters),
    )


def as_documented(code: CodeIndex, definition: Definition, like: Sample) -> Sample | None:
    """With the shapes and settings of the first call in its docstring's examples."""
    signature = like.signature
    owner = classes.owner_of(code, definition) if definition.kind == "method" else None
    nodes = (code.node(one) for one in (definition, owner) if one)
    texts = (ast.get_docstring(n) or "" for n in nodes if isinstance(n, Function | ast.ClassDef))
    given = _documented(docstrings.example_code("\n\n".join(texts)), signature)
    shapes = {name: shape for name, value in given.items() if (shape := _literal_shape(value))}
    slots = [slot for slot in (*like.slots, *like.spare) if slot.parameter in shapes]
    if not slots:
        return None
    values = {name: value for name, node in given.items() if (value := literal(node)) is not None}
    kept = [slot for slot in like.slots if slot not in slots and slot.parameter not in values]
    return replace(
        like,
        label="as its docstring's example",
        operation=None,
        tentative=False,
        slots=(*(replace(slot, axes=shapes[slot.parameter]) for slot in slots), *kept),
        spare=(),
        values={k: v for k, v in like.values.items() if k not in shapes} | values,
    )


def _documented(example: ast.Module, signature: Signature) -> dict[str, ast.expr]:
    """The arguments of the constructor and of the call, by parameter."""
    name = signature.target.qualname.rpartition(".")[2]
    assigned: dict[str, ast.expr] = {}

    def defined(value: ast.expr) -> ast.expr:
        return assigned.get(ast.unparse(value), value)

    def is_target(value: ast.expr) -> bool:
        return ast.unparse(value).rpartition(".")[2] == name

    def bound(call: ast.Call, prefix: str) -> dict[str, ast.expr]:
        names = [p.name for p in signature.parameters if re.fullmatch(rf"{prefix}\w+", p.name)]
        given = dict(zip(names, call.args, strict=False))
        given |= {f"{prefix}{keyword.arg}": keyword.value for keyword in call.keywords}
        return {key: defined(value) for key, value in given.items() if key in names}

    for statement in example.body:
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
            if not signature.constructed and is_target(call.func):
                return bound(call, "")
            callee = call.func
            if isinstance(callee, ast.Attribute) and callee.attr == signature.method:
                callee = callee.value
            if isinstance(built := defined(callee), ast.Call) and is_target(built.func):
                return bound(built, CONSTRUCTOR) | bound(call, "")
        if isinstance(statement, ast.Assign):
            assigned.setdefault(ast.unparse(statement.targets[0]), statement.value)
    return {}


def _literal_shape(value: ast.expr) -> Shape | None:
    """Of `rand(2, 3)`, `tensor([[1, 2]])`, `eye(3)[None]` and the like."""
    sizes: list[Any] = []
    match value:
        case ast.Subscript(value=inner, slice=ast.Constant(value=None)):
            return (shape := _literal_shape(inner)) and ("1", *shape)
        case ast.BinOp(left=left, right=right):
            return _literal_shape(left) or _literal_shape(right)
        case ast.Call(func=callee, args=given) if given:
            text, numbers = f".{ast.unparse(callee)}", [literal(one) for one in given]
            if text.endswith((".tensor", ".array", ".asarray")):
                rows = numbers[0]
                while isinstance(rows, list | tuple) and rows:
                    sizes, rows = [*sizes, len(rows)], rows[0]
            elif text.endswith(".eye"):
                sizes = numbers[:1] * 2
            elif _MAKES_AN_ARRAY.search(text) or text.endswith((".view", ".reshape")):
                sizes = next((list(n) for n in numbers if isinstance(n, tuple | list)), numbers)
            else:
                return None
            if sizes and all(type(size) is int and size > 0 for size in sizes):
                return tuple(map(str, sizes))
        case ast.Call(func=ast.Attribute(value=inner, attr="float" | "double" | "cuda")):
            return _literal_shape(inner)
    return None


def _informed(parameter: Parameter, argument: ast.expr | None) -> Parameter:
    if argument is None:
        return parameter
    if parameter.may_be_array and (shape := _shape(argument)):
        return replace(parameter, nature=Nature.ARRAY, shapes=(*parameter.shapes, shape))
    value: Any = literal(argument)
    if value is not None and parameter.nature is not Nature.ARRAY:
        nature = Nature.OTHER if parameter.nature is Nature.UNKNOWN else parameter.nature
        return replace(parameter, nature=nature, example=value)
    return parameter


def _example(code: CodeIndex, name: str, parameters: list[str]) -> dict[str, ast.expr]:
    needle = re.compile(rf"\b{re.escape(name)}(\.apply)?\(".encode())
    paths = (path for path in sorted(code.release.files) if path.endswith(".py"))
    candidates = (p for p in paths if is_test_path(p) and needle.search(code.release.read(p)))
    for _, path in zip(range(_MOST_FILES), candidates, strict=False):
        for call, assigned in _calls(code.tree(path), name):
            given = dict(zip(parameters, call.args, strict=False))
            given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
            return {key: assigned.get(ast.unparse(value), value) for key, value in given.items()}
    return {}


def _calls(tree: ast.Module | None, name: str) -> Iterator[tuple[ast.Call, dict[str, ast.expr]]]:
    for scope in (node for node in ast.walk(tree) if isinstance(node, Function)) if tree else ():
        nodes = list(ast.walk(scope))
        assignments = reversed([node for node in nodes if isinstance(node, ast.Assign)])
        assigned = {ast.unparse(node.targets[0]): node.value for node in assignments}
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            if ast.unparse(call.func).removesuffix(".apply").rpartition(".")[2] == name:
                yield call, assigned


def _shape(value: ast.expr) -> Shape | None:
    """Only named sizes: a test's literal ones are often large, and tie no axes together."""
    for call in (node for node in ast.walk(value) if isinstance(node, ast.Call)):
        if _MAKES_AN_ARRAY.search(ast.unparse(call.func)):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            sizes = next((one.elts for one in given if isinstance(one, ast.Tuple)), call.args)
            if sizes and all(isinstance(size, ast.Name) for size in sizes):
                words = tuple(ast.unparse(size) for size in sizes)
                return None if re.search("shape|key|rng", " ".join(words)) else words
    return None
