"""A kernel's source as a Python function that means what Triton's compiler takes it to mean."""

from __future__ import annotations

import ast
import builtins
import functools
import operator
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import numpy as np
import triton.language as tl

from ...tracing import SourceLine, step_at
from .blocks import Block, agreed, block, unwrap
from .pointers import NOTHING_STORED
from .source import source_lines

_LEAVES = (ast.Name, ast.Constant, ast.operator, ast.cmpop, ast.expr_context)
# Kernels say where they are, which is far cheaper than a tracer.
_marks: list[list[SourceLine]] = []
_reached: set[int] = set()
_masked_off: set[int] = set()  # Stores that had no live lane.


def rewrite(kernel: Any, adapt: Callable[[Any], Any]) -> Callable[..., Any]:
    """`adapt` gives the interpreted form of a value that the kernel takes from outside."""
    original = kernel.fn
    lines, first = source_lines(original)
    above = next(n for n, line in enumerate(lines) if line.lstrip().startswith("def "))
    tree = ast.parse("\n" * (first + above - 1) + kernel.src)
    tree = _Rewriter(original.__code__).visit(tree)
    code = compile(tree, original.__code__.co_filename, "exec", dont_inherit=True)

    cells = zip(original.__code__.co_freevars, original.__closure__ or (), strict=True)
    outside = {**original.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    names = _HELPERS | {name: adapt(outside[name]) for name in _names_in(code) & outside.keys()}
    defined: dict[str, Any] = {}
    exec(code, names, defined)
    (function,) = defined.values()
    function.__defaults__ = tuple(map(adapt, original.__defaults__ or ()))
    return function  # type: ignore[no-any-return]


def take_marks() -> tuple[frozenset[int], frozenset[int]]:
    """The statements that have run since the last time, and those that were masked off."""
    taken = frozenset(_reached), frozenset(_masked_off)
    _reached.clear()
    _masked_off.clear()
    return taken


def lines_of(marks: frozenset[int]) -> set[SourceLine]:
    return {line for mark in marks for line in _marks[mark]}


def as_tensor(value: Any) -> Any:
    """A number that is assigned to a name stops being a constant."""
    if isinstance(value, Block):
        return value
    value = unwrap(value)
    if type(value) is int and abs(value) < 1 << 31:
        return block(np.array([value], np.int32), tl.int32)
    if isinstance(value, (int, float)):
        return tl.core.to_tensor(value)
    return tuple(map(as_tensor, value)) if type(value) is tuple else value


def loop(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    """`range`, whose variable is a tensor. Programs stay together if they take as many turns."""
    bounds = (*((0, arg1) if arg2 is None else (arg1, arg2)), 1 if step is None else step)
    is_long = any(isinstance(bound, Block) and bound.kind == "int64" for bound in bounds)
    held, dtype = (np.int64, tl.int64) if is_long else (np.int32, tl.int32)
    if not any(isinstance(bound, Block) and bound.data.size > 1 for bound in bounds):
        return (block(np.array([n], held), dtype) for n in range(*bounds))
    start, end, stride = (as_tensor(bound).data.astype(np.int64) for bound in bounds)
    turns = agreed(np.maximum(-((start - end) // stride), 0))
    return (block((start + turn * stride).astype(held), dtype) for turn in range(turns))


def static_loop(arg1: Any, arg2: Any = None, step: Any = None) -> range:
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    return range(start, end, 1 if step is None else step)


def _truth(value: Any) -> bool:
    value = getattr(value, "condition", value)
    return bool(agreed(value.data.astype(bool)) if isinstance(value, Block) else value)


def _effect(mark: int, result: Any) -> None:
    (_masked_off if result is NOTHING_STORED else _reached).add(mark)


def _logical(stop: bool, left: Any, right: Callable[[], Any]) -> Any:
    """`and` and `or`: constants short-circuit, tensors combine lane by lane."""
    if not isinstance(left, Block):
        return left if bool(left) == stop else right()
    if not isinstance(other := right(), Block):
        return other if bool(other) == stop else left
    return (operator.or_ if stop else operator.and_)(left.to(tl.int1), other.to(tl.int1))


def _not(value: Any) -> Any:
    return value == 0 if isinstance(value, Block) else not value


def _extreme(name: str, *values: Any, **options: Any) -> Any:
    values = tuple(map(unwrap, values))
    if any(isinstance(value, Block) for value in values):
        pick = getattr(tl, f"{name}imum")
        return functools.reduce(lambda left, right: pick(left, right, **options), values)
    return getattr(builtins, name)(*values)


_HELPERS = {
    "range": loop,
    "min": functools.partial(_extreme, "min"),
    "max": functools.partial(_extreme, "max"),
    "print": lambda *args, **kwargs: None,
    "<reach>": _reached.add,
    "<effect>": _effect,
    "<tensor>": as_tensor,
    "<constant>": unwrap,
    "<truth>": _truth,
    "<logical>": _logical,
    "<not>": _not,
    "<value>": lambda constant: getattr(constant, "value", constant),
}


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def _helper(name: str, *args: ast.expr) -> ast.expr:
    function = ast.copy_location(ast.Name(f"<{name}>", ast.Load()), args[-1])
    return ast.copy_location(ast.Call(function, list(args), []), args[-1])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, code: CodeType) -> None:
        self._code = code

    def visit(self, node: ast.AST) -> Any:
        """Each statement also marks that it ran."""
        if isinstance(node, _LEAVES):
            return node
        if not isinstance(node, ast.stmt) or isinstance(node, (ast.FunctionDef, ast.Assert)):
            return super().visit(node)
        own = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        last = max([node.lineno, *(part.end_lineno or 0 for part in own)])
        _marks.append([step_at(self._code, line) for line in range(node.lineno, last + 1)])
        mark = ast.copy_location(ast.Constant(len(_marks) - 1), node)
        if isinstance(node, ast.Expr):
            node.value = _helper("effect", mark, self.visit(node.value))
            return node
        return [ast.copy_location(ast.Expr(_helper("reach", mark)), node), super().visit(node)]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns, node.args.defaults = None, []
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _helper("tensor", self.visit(node.value))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value:
            is_constant = "constexpr" in ast.unparse(node.annotation)
            node.value = _helper("constant" if is_constant else "tensor", self.visit(node.value))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        before = ast.copy_location(ast.Name(node.target.id, ast.Load()), node)
        result = ast.BinOp(before, node.op, node.value)
        assignment = ast.Assign([node.target], ast.copy_location(result, node))
        return self.visit_Assign(ast.copy_location(assignment, node))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)  # Compiled in only for debugging.

    def visit_If(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _helper("truth", node.test)
        return node

    visit_IfExp = visit_While = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        stop = ast.copy_location(ast.Constant(isinstance(node.op, ast.Or)), node)
        result, *rest = map(self.visit, node.values)
        for value in rest:
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)
            result = _helper("logical", stop, result, ast.copy_location(later, value))
        return result  # type: ignore[no-any-return]

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _helper("not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_read = node.attr == "value" and isinstance(node.ctx, ast.Load)
        return _helper("value", node.value) if is_read else node
