"""Harmful slips in algebra, indexing and conditions."""

import ast
import re

from accuracy.edits.operator import Operators
from accuracy.edits.sites import Site
from accuracy.edits.syntax import (
    ARITHMETIC,
    assigned,
    callee,
    is_op,
    keyword,
    last_name,
    names,
    number,
    subject,
)

PLAIN = Operators()


def _of_two_values(site: Site, node: ast.BinOp) -> bool:
    return site.values.holds(node.right) and (
        site.values.holds(node.left) or number(node.left) is not None
    )


def _does_arithmetic(site: Site, block: list[ast.stmt]) -> bool:
    return any(
        is_op(node, *ARITHMETIC) and site.values.holds(getattr(node, "value", node))
        for statement in block
        for node in ast.walk(statement)
    )


@PLAIN.add("algebra", ast.BinOp)
def sign_flipped(site: Site, node: ast.BinOp) -> str | None:
    if is_op(node, ast.Add, ast.Sub) and _of_two_values(site, node):
        sign = "-" if is_op(node, ast.Add) else "+"
        return f"{site.operand(node.left)} {sign} {site.operand(node.right)}"
    return None


@PLAIN.add("algebra", ast.BinOp)
def operand_dropped(site: Site, node: ast.BinOp) -> str | None:
    if is_op(node, *ARITHMETIC) and site.values.holds(node.left) and site.values.holds(node.right):
        return site.text(node.left)
    return None


@PLAIN.add("algebra", ast.BinOp)
def division_multiplies(site: Site, node: ast.BinOp) -> str | None:
    if is_op(node, ast.Div) and site.values.holds(node):
        return f"{site.operand(node.left)} * {site.operand(node.right)}"
    return None


@PLAIN.add("algebra", ast.AugAssign)
def sum_overwritten(site: Site, node: ast.AugAssign) -> str | None:
    if is_op(node, ast.Add) and site.values.holds(node.value):
        return f"{site.text(node.target)} = {site.operand(node.value)}"
    return None


@PLAIN.add("indexing", ast.Call)
def axis_changed(site: Site, node: ast.Call) -> str | None:
    # These keep their shape, so the slip is silent.
    if callee(node) not in ("softmax", "log_softmax", "cumsum", "sum", "mean", "max", "sort"):
        return None
    axis = keyword(node, "axis", "dim")
    keeps_shape = callee(node) not in ("sum", "mean", "max") or keyword(node, "keepdim", "keepdims")
    if axis and keeps_shape and site.library != "tl" and site.values.holds(subject(node)):
        return site.replacing(axis, "-1" if number(axis) == 0 else "0")
    return None


@PLAIN.add("indexing", ast.Call)
def range_shifted(site: Site, node: ast.Call) -> str | None:
    return f"{site.text(node)} + 1" if callee(node) in ("arange", "broadcasted_iota") else None


@PLAIN.add("indexing", ast.BinOp)
def stride_dropped(site: Site, node: ast.BinOp) -> str | None:
    if site.on_host or not is_op(node, ast.Mult) or site.values.holds(node):
        return None
    is_offset = is_op(site.parents[-1], ast.Add)
    is_step = re.search("stride|^block|^[A-Z]+$", last_name(node.right))
    return site.text(node.left) if is_offset and is_step else None


@PLAIN.add("indexing", ast.Subscript)
def wrong_element(site: Site, node: ast.Subscript) -> str | None:
    if not isinstance(node.ctx, ast.Load) or not site.values.holds(node.value):
        return None
    for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if isinstance(index, ast.Name) and len(index.id) == 1:
            return site.replacing(index, "0")
        if isinstance(index, ast.Slice) and number(index.lower) == 1 and not index.upper:
            return site.replacing(index, ":-1")
    return None


@PLAIN.add("condition", ast.expr)
def condition_negated(site: Site, node: ast.expr) -> str | None:
    branch = site.parents[-1]
    if not isinstance(branch, ast.If) or branch.test is not node:
        return None
    # Negating a test for None only crashes.
    if "None" in site.text(node) or not _does_arithmetic(site, branch.body):
        return None
    return f"not {site.operand(node)}"


@PLAIN.add("condition", ast.If)
def branch_removed(site: Site, node: ast.If) -> str | None:
    updates = all(
        isinstance(step, ast.AugAssign)
        or assigned(step) in names(getattr(step, "value", None) or step)
        for step in node.body
    )
    is_whole = not node.orelse and site.text(node).startswith("if")
    return "pass" if updates and is_whole and _does_arithmetic(site, node.body) else None


@PLAIN.add("condition", ast.Compare)
def comparison_reversed(site: Site, node: ast.Compare) -> str | None:
    reverse = {
        ast.Lt: ">",
        ast.LtE: ">=",
        ast.Gt: "<",
        ast.GtE: "<=",
        ast.Eq: "!=",
        ast.NotEq: "==",
    }
    if len(node.ops) > 1 or type(node.ops[0]) not in reverse:
        return None
    if callee(site.parents[-1]) == "where" or site.values.holds(node.left):
        sign = reverse[type(node.ops[0])]
        return f"{site.operand(node.left)} {sign} {site.operand(node.comparators[0])}"
    return None


@PLAIN.add("condition", ast.BinOp)
def clause_dropped(site: Site, node: ast.BinOp) -> str | None:
    # Not a load's bounds: what is read beyond them is often never used.
    if is_op(node, ast.BitAnd) and site.library != "tl" and isinstance(node.right, ast.Compare):
        return site.text(node.left)
    return None
