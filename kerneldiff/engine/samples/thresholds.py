"""The sizes at which a kernel may take another path."""

import ast
import operator
from collections.abc import Mapping
from functools import lru_cache

from kerneldiff.static import CodeIndex, Definition

_OPERATORS = {ast.Mult: operator.mul, ast.Pow: operator.pow, ast.LShift: operator.lshift}
_LARGEST_EXPONENT = 40


def thresholds(code: CodeIndex, definition: Definition) -> frozenset[int]:
    """The integers that its code compares anything with, or takes the least of."""
    return frozenset(n for one in code.reach(definition) for n in _compared(code, one))


@lru_cache(maxsize=4096)
def _compared(code: CodeIndex, definition: Definition) -> frozenset[int]:
    found = set()
    for node in ast.walk(code.node(definition)):
        match node:
            case ast.Compare(left=left, comparators=rest):
                operands = [left, *rest]
            case ast.Call(func=ast.Name(id="min"), args=operands):
                pass
            case _:
                continue
        found |= {_integer(operand, _constants(code, definition.path)) for operand in operands}
    return frozenset(found - {0})


@lru_cache(maxsize=256)
def _constants(code: CodeIndex, path: str) -> Mapping[str, int]:
    """Of a file, whatever their scope."""
    found: dict[str, int] = {}
    for node in ast.walk(code.tree(path) or ast.Pass()):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found[name] = _integer(value, found) or found.get(name, 0)
    return found


def _integer(node: ast.expr | None, names: Mapping[str, int]) -> int:
    """0 if it is not known."""
    match node:
        case ast.Constant(int(value)) if value < 1 << _LARGEST_EXPONENT:
            return value
        case ast.Name(name):
            return names.get(name, 0)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            one, other = _integer(left, names), _integer(right, names)
            if one and other and (isinstance(sign, ast.Mult) or other <= _LARGEST_EXPONENT):
                return min(int(_OPERATORS[type(sign)](one, other)), 1 << _LARGEST_EXPONENT)
    return 0
