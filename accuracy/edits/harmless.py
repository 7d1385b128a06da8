"""Rewrites that an engineer would call equal: the same bits, or one rounding apart."""

import ast

from accuracy.edits.operator import Operators
from accuracy.edits.sites import Site
from accuracy.edits.syntax import (
    ARITHMETIC,
    assigned,
    callee,
    calls,
    dotted,
    is_op,
    is_pure,
    names,
    namespace,
    number,
)

HARMLESS = Operators()


def _is_array_arithmetic(site: Site, node: ast.expr) -> bool:
    """Not the joining of lists, and free to be evaluated in another order."""
    joins = any(isinstance(inner, ast.List) for inner in ast.walk(node)) or any(
        isinstance(getattr(node, side, None), ast.Tuple) for side in ("left", "right")
    )
    return site.values.holds(node) and is_pure(node) and not joins


def _unused(site: Site, name: str) -> bool:
    return name not in site.file.text


@HARMLESS.add("reorder", ast.BinOp)
def commuted(site: Site, node: ast.BinOp) -> str | None:
    left, right = site.operand(node.left), site.operand(node.right)
    if is_op(node, ast.Add, ast.Mult) and left != right and _is_array_arithmetic(site, node):
        return f"{right} {'+' if is_op(node, ast.Add) else '*'} {left}"
    return None


@HARMLESS.add("reorder", ast.Compare)
def comparison_mirrored(site: Site, node: ast.Compare) -> str | None:
    mirror = {ast.Lt: ">", ast.LtE: ">=", ast.Gt: "<", ast.GtE: "<="}
    if len(node.ops) == 1 and type(node.ops[0]) in mirror and is_pure(node):
        sign = mirror[type(node.ops[0])]
        return f"{site.operand(node.comparators[0])} {sign} {site.operand(node.left)}"
    return None


@HARMLESS.add("naming", ast.Assign)
def temporary_introduced(site: Site, node: ast.Assign) -> str | None:
    # The left operand is evaluated first in any case.
    if not is_op(node.value, *ARITHMETIC) or not _unused(site, "first_term"):
        return None
    left = node.value.left
    if not isinstance(left, ast.BinOp | ast.Call) or not site.values.holds(left):
        return None
    value = site.operand(left) if "\n" in site.text(left) else site.text(left)
    return site.lines(f"first_term = {value}", site.replacing(left, "first_term"))


@HARMLESS.add("naming", ast.FunctionDef)
def local_renamed(site: Site, node: ast.FunctionDef) -> str | None:
    inner = list(ast.walk(node))
    if site.parents or calls(node) & {"locals", "eval"}:
        return None
    if any(isinstance(n, ast.Global | ast.Nonlocal) for n in inner):
        return None
    # Names that are also bound, or spelled, by something other than a plain name.
    fixed = {n.arg for n in inner if isinstance(n, ast.arg)}
    fixed |= {n.name for n in inner if isinstance(n, ast.FunctionDef)}
    fixed |= {name for n in inner if isinstance(n, ast.JoinedStr) for name in names(n)}
    fixed |= {name for n in (node.args, *node.decorator_list) for name in names(n)}
    free = [name for name in map(assigned, node.body) if name in site.values.names - fixed]
    if not free or not _unused(site, new := f"{free[-1]}_value"):
        return None
    start, _ = site.file.span(node)
    text = site.text(node)
    uses = [site.file.span(n) for n in inner if isinstance(n, ast.Name) and n.id == free[-1]]
    for cut, resume in sorted(uses, reverse=True):
        text = text[: cut - start] + new + text[resume - start :]
    return text


@HARMLESS.add("control", ast.If)
def branches_exchanged(site: Site, node: ast.If) -> str | None:
    if not node.orelse or not site.text(node).startswith("if"):
        return None
    if site.text(node.orelse[0]).startswith("elif") or node.body[0].lineno == node.lineno:
        return None
    if not any(site.values.holds(inner) for step in node.body for inner in ast.walk(step)):
        return None

    def block(steps: list[ast.stmt]) -> str:
        start, end = site.file.span(steps[0])[0], site.file.span(steps[-1])[1]
        return " " * (steps[0].col_offset - node.col_offset) + site.file.text[start:end]

    if any(getattr(steps[0], "decorator_list", None) for steps in (node.body, node.orelse)):
        return None
    header = f"if not {site.operand(node.test)}:"
    return site.lines(header, block(node.orelse), "else:", block(node.body))


@HARMLESS.add("identity", ast.BinOp)
def square_spelled_out(site: Site, node: ast.BinOp) -> str | None:
    if site.library == "tl" or not _is_array_arithmetic(site, node):
        return None
    base = site.operand(node.left)
    if is_op(node, ast.Pow) and site.text(node.right) == "2":
        return f"{base} * {base}"
    return f"{base} ** 2" if is_op(node, ast.Mult) and base == site.operand(node.right) else None


@HARMLESS.add("identity", ast.BinOp)
def negative_added(site: Site, node: ast.BinOp) -> str | None:
    # A product or a logarithm, as the negative of an unsigned label would wrap around.
    is_float = is_op(node.right, ast.Mult, ast.Div) or callee(node.right) in ("log", "exp")
    if is_op(node, ast.Sub) and is_float and site.values.holds(node.right):
        return f"{site.operand(node.left)} + -{site.operand(node.right)}"
    return None


@HARMLESS.add("identity", ast.AugAssign)
def update_spelled_out(site: Site, node: ast.AugAssign) -> str | None:
    sign = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}.get(type(node.op))
    # In PyTorch the short form writes in place, and keeps the dtype.
    if site.library == "torch" or not isinstance(node.target, ast.Name) or not sign:
        return None
    if site.values.holds(node.value) and not site.on_host:
        return f"{node.target.id} = {node.target.id} {sign} {site.operand(node.value)}"
    return None


@HARMLESS.add("identity", ast.BinOp)
def half_respelled(site: Site, node: ast.BinOp) -> str | None:
    # Triton divides half-precision values in float32, and multiplies them as they are.
    if site.library == "tl" or not _is_array_arithmetic(site, node):
        return None
    if is_op(node, ast.Div) and number(node.right) == 2:
        return f"{site.operand(node.left)} * 0.5"
    if is_op(node, ast.Mult) and number(node.left) == 0.5:
        return f"{site.operand(node.right)} / 2"
    return None


@HARMLESS.add("rounding", ast.expr)
def root_respelled(site: Site, node: ast.expr) -> str | None:
    module = site.library
    if module == "jnp":
        module = "lax" if "lax" in site.file.imports else "jax.lax"
    if module.partition(".")[0] not in site.file.imports or not site.values.holds(node):
        return None
    is_reciprocal = is_op(node, ast.Div) and number(node.left) == 1
    if is_reciprocal and callee(node.right) == "sqrt" and namespace(node.right):
        return f"{module}.rsqrt({site.text(node.right.args[0])})"
    if callee(node) == "rsqrt" and len(node.args) == 1:
        return f"1 / {module}.sqrt({site.text(node.args[0])})"
    return None


@HARMLESS.add("rounding", ast.Call)
def exponent_in_base_two(site: Site, node: ast.Call) -> str | None:
    # What Triton compiles it to. It takes no half-precision argument.
    if dotted(node.func) == "tl.exp":
        return f"tl.exp2({site.operand(node.args[0])} * 1.4426950408889634)"
    return None


@HARMLESS.add("rounding", ast.BinOp)
def product_regrouped(site: Site, node: ast.BinOp) -> str | None:
    if not (is_op(node, ast.Mult) and is_op(node.left, ast.Mult) and is_pure(node)):
        return None
    first, middle, last = map(site.operand, (node.left.left, node.left.right, node.right))
    # With a float32 factor in the middle, both groupings multiply in float32.
    return f"{first} * ({middle} * {last})" if site.values.is_float32(node.left.right) else None


@HARMLESS.add("rounding", ast.BinOp)
def reciprocal_multiplied(site: Site, node: ast.BinOp) -> str | None:
    if not is_op(node, ast.Div) or not site.values.holds(node.left):
        return None
    is_literal = number(node.right) and site.library != "tl"
    if is_literal or site.values.is_float32(node.right):
        return f"{site.operand(node.left)} * (1 / {site.operand(node.right)})"
    return None
