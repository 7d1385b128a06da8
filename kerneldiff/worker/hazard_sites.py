"""Which line an overflow belongs to, and whether it is a hazard at all. For every back end."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from .protocol import Overflow
from .settings import WorkerSettings
from .statements import statements_at

# A pole, such as log 0, and a root of a negative number are not overflows.
NEVER_OVERFLOW = frozenset({"log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"})
_MASK = 1e9  # No logit is this negative unless it stands for minus infinity.
_EXPONENTIAL = re.compile(r"exp(?![ae])")
_KEEPS_INFINITY = frozenset({"astype", "to", "float"})


def mask_bound(largest: float) -> float:
    """Values at or below this are masks, in a type with this largest value."""
    return -min(_MASK, 0.9 * largest)


def hazard_at(
    lines: Iterable[tuple[str, int]], operation: str, settings: WorkerSettings
) -> Overflow | None:
    """`lines` are the release's, innermost first. A mere wrapper yields to its caller."""
    lines = iter(lines)
    if (site := next(lines, None)) is None:
        return None
    is_exponential = bool(_EXPONENTIAL.search(operation))
    file = str(Path(settings.root, site[0]))
    if is_exponential and _is_harmless(file, site[1], if_unnamed=True):
        return None
    if _is_wrapper(file, site[1]):
        site = next(lines, site)
        file = str(Path(settings.root, site[0]))
        if is_exponential and _is_harmless(file, site[1], if_unnamed=False):
            return None
    return Overflow(*site, operation)


def _function_at(file: str, line: int) -> ast.FunctionDef | None:
    holders = reversed(statements_at(file, line))
    return next((node for node in holders if isinstance(node, ast.FunctionDef)), None)


@functools.cache
def _is_wrapper(file: str, line: int) -> bool:
    """Whether the line is in a short function of one argument, such as a shared `exp`."""
    node = _function_at(file, line)
    return (
        node is not None
        and len(node.args.posonlyargs + node.args.args) - len(node.args.defaults) == 1
        and len(node.body) - (ast.get_docstring(node) is not None) <= 2
        and not any(isinstance(part, (ast.BinOp, ast.Compare)) for part in ast.walk(node))
    )


@functools.cache
def _is_harmless(file: str, line: int, if_unnamed: bool) -> bool:
    """Whether the line's exponentials end only in denominators, as in 1 / (1 + exp(-x)).

    If the line names none, the exponential lies inside a library's function, such as `sigmoid`.
    """
    statements = statements_at(file, line)
    if not statements:
        return False
    scope = _function_at(file, line) or statements[0]
    parents = {child: node for node in ast.walk(scope) for child in ast.iter_child_nodes(node)}
    named = [node for node in ast.walk(statements[-1]) if _EXPONENTIAL.search(_name(node))]
    calls = [parents[node] for node in named if getattr(parents.get(node), "func", None) is node]
    if not calls:
        return if_unnamed and not named
    return all(_only_divides(call, parents) for call in calls)


def _name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _only_divides(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    match parents.get(node):
        case ast.BinOp(op=ast.Div(), right=right) | ast.AugAssign(op=ast.Div(), value=right):
            return right is node
        case ast.BinOp(op=ast.Add()) as total:
            return _only_divides(total, parents)
        case ast.Attribute(attr=name) as method if name in _KEEPS_INFINITY:
            return _only_divides(parents[method], parents)
        case ast.Call(func=function) | (ast.Attribute() as function) if (
            _name(function) == "reciprocal"
        ):
            return True
        case ast.Assign(targets=[ast.Name(id=name)], end_lineno=int(end)):
            uses = [
                use
                for use in parents
                if isinstance(use, ast.Name)
                and isinstance(use.ctx, ast.Load)
                and (use.id == name and use.lineno > end)
            ]
            return bool(uses) and all(_only_divides(use, parents) for use in uses)
    return False
