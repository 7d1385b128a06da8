"""Arguments as the release's own tests and examples pass them."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kerneldiff.discovery.evidence import Function
from kerneldiff.discovery.parameters import Nature, Parameter, literal
from kerneldiff.discovery.shapes import Shape
from kerneldiff.discovery.signatures import Signature
from kerneldiff.static import CodeIndex, is_test_path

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
