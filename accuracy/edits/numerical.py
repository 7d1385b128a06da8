"""Harmful edits of the kinds that kerneldiff's rule families name."""

import ast
import re

from accuracy.edits.operator import Operators
from accuracy.edits.sites import Site
from accuracy.edits.syntax import (
    ARITHMETIC,
    assigned,
    callee,
    calls,
    dotted,
    is_op,
    is_upcast,
    keyword,
    last_name,
    names,
    namespace,
    number,
    parameters,
    subject,
)

NUMERICAL = Operators()

_SWAPS = {
    "exp": "exp2",
    "log": "log2",
    "sigmoid": "tanh",
    "rsqrt": "sqrt",
    "maximum": "minimum",
    "minimum": "maximum",
    "mean": "sum",
}


def _computed(site: Site, node: ast.Assign) -> str:
    """The name, if the statement gives it the result of arithmetic on arrays."""
    is_arithmetic = is_op(node.value, *ARITHMETIC) and site.values.holds(node.value)
    return assigned(node) if is_arithmetic else ""


def _rounded(site: Site, name: str) -> str:
    return f"{name} = " + site.cast(site.cast(name, f"{site.library}.bfloat16"), f"{name}.dtype")


def _is_epsilon(node: ast.expr) -> bool:
    spelled = subject(node) if isinstance(node, ast.Call) else node
    return "eps" in last_name(spelled or node).lower() or 0 < (number(node) or 0) <= 1e-5


@NUMERICAL.add("clip", ast.Assign)
def clip_added(site: Site, node: ast.Assign) -> str | None:
    name = _computed(site, node)
    if not name or calls(node) & {"exp", "sigmoid", "tanh"}:  # Often bounded already.
        return None
    clipped = f"{site.library}.clip({name}, -20.0, 20.0)"
    if site.library == "tl":
        clipped = f"tl.minimum(tl.maximum({name}, -20.0), 20.0).to({name}.dtype)"
    return site.lines(site.text(node), f"{name} = {clipped}")


@NUMERICAL.add("clip", ast.Call)
def clip_removed(site: Site, node: ast.Call) -> str | None:
    is_floor = (
        callee(node) in ("maximum", "minimum") and node.args and number(node.args[-1]) is not None
    )
    if (is_floor or callee(node) in ("clip", "clamp")) and site.values.holds(subject(node)):
        return site.text(subject(node))
    return None


@NUMERICAL.add("nan-scrub", ast.Assign)
def nan_scrubbed(site: Site, node: ast.Assign) -> str | None:
    if not (name := _computed(site, node)):
        return None
    scrubbed = f"{site.library}.nan_to_num({name})"
    if site.library == "tl":
        scrubbed = f"tl.where({name} != {name}, 0.0, {name})"
    return site.lines(site.text(node), f"{name} = {scrubbed}")


@NUMERICAL.add("cast", ast.Assign)
def rounded_to_bfloat16(site: Site, node: ast.Assign) -> str | None:
    name = _computed(site, node)
    return site.lines(site.text(node), _rounded(site, name)) if name else None


@NUMERICAL.add("cast", ast.Call)
def upcast_removed(site: Site, node: ast.Call) -> str | None:
    if is_upcast(node) and site.values.holds(subject(node)):
        return site.text(subject(node))
    return None


@NUMERICAL.add("accumulator", ast.AugAssign)
def accumulator_narrowed(site: Site, node: ast.AugAssign) -> str | None:
    in_loop = any(isinstance(outer, ast.For) for outer in site.parents)
    is_sum = is_op(node, ast.Add) and isinstance(node.target, ast.Name)
    if in_loop and is_sum and site.values.holds(node.value):
        return site.lines(site.text(node), _rounded(site, node.target.id))
    return None


@NUMERICAL.add("accumulator", ast.Call)
def sum_narrowed(site: Site, node: ast.Call) -> str | None:
    terms = subject(node)
    if callee(node) not in ("sum", "mean") or not site.values.holds(terms) or calls(terms):
        return None
    if keyword(node, "dtype"):
        return None
    opened = site.text(node)[:-1].rstrip().rstrip(",")
    comma = "" if opened.endswith("(") else ", "
    narrow = f"{opened}{comma}dtype={site.library}.bfloat16)"
    return site.cast(narrow, f"{site.operand(terms)}.dtype")


@NUMERICAL.add("matmul-precision", ast.Call)
def product_narrowed(site: Site, node: ast.Call) -> str | None:
    if site.library != "jnp" or callee(node) not in ("dot", "dot_general", "einsum", "matmul"):
        return None
    if wide := keyword(node, "preferred_element_type"):
        return site.cast(site.replacing(wide, "jnp.bfloat16"), site.text(wide))
    if not namespace(node) or not site.values.holds(node):
        return None
    first = next(filter(site.values.holds, node.args))
    opened = site.text(node)[:-1].rstrip().rstrip(",")
    narrow = f"{opened}, preferred_element_type=jnp.bfloat16)"
    return site.cast(narrow, f"{site.operand(first)}.dtype")


@NUMERICAL.add("iteration-cap", ast.Call)
def loop_capped(site: Site, node: ast.Call) -> str | None:
    if callee(node) == "fori_loop" and len(node.args) > 1 and not site.on_host:
        return site.replacing(node.args[1], f"jnp.minimum({site.text(node.args[1])}, 2)")
    if dotted(node.func) != "range" or not isinstance(site.parents[-1], ast.For):
        return None
    stop = node.args[min(1, len(node.args) - 1)]
    if number(stop) is not None or (len(node.args) > 1 and number(node.args[0]) != 0):
        return None
    cap = f"2 * {site.operand(node.args[2])}" if len(node.args) == 3 else "4"
    return site.replacing(stop, f"min({site.text(stop)}, {cap})")


@NUMERICAL.add("epsilon", ast.BinOp)
def epsilon_removed(site: Site, node: ast.BinOp) -> str | None:
    if is_op(node, ast.Add) and _is_epsilon(node.right) and site.values.holds(node.left):
        return site.text(node.left)
    return None


@NUMERICAL.add("epsilon", ast.BinOp)
def epsilon_enlarged(site: Site, node: ast.BinOp) -> str | None:
    return site.replacing(node.right, "1e-2") if epsilon_removed(site, node) else None


@NUMERICAL.add("mask", ast.Call)
def mask_removed(site: Site, node: ast.Call) -> str | None:
    if callee(node) == "where" and len(node.args) == 3:
        kept = [side for side in node.args[1:] if site.values.holds(side)]
        return site.text(kept[0]) if len(kept) == 1 else None
    return None


@NUMERICAL.add("mask", ast.Call)
def fill_zeroed(site: Site, node: ast.Call) -> str | None:
    fill = node.args[-1] if callee(node) == "where" else keyword(node, "other")
    if fill and re.search("inf|neg|mask_value", site.text(fill).lower()):
        return site.replacing(fill, "0.0")
    return None


@NUMERICAL.add("mask", ast.Compare)
def mask_shortened(site: Site, node: ast.Compare) -> str | None:
    bound = node.comparators[-1]
    is_mask = re.search("mask|^m_", assigned(site.statement))
    if is_mask and isinstance(node.ops[-1], ast.Lt) and not site.values.holds(node.left):
        return site.replacing(bound, f"{site.operand(bound)} - 1")
    return None


@NUMERICAL.add("stabiliser", ast.Assign)
def maximum_zeroed(site: Site, node: ast.Assign) -> str | None:
    name = assigned(node)
    if not name or callee(node.value) not in ("max", "maximum", "amax"):
        return None
    is_subtracted = any(
        is_op(exponent, ast.Sub) and name in names(exponent.right)
        for call in ast.walk(site.function)
        if callee(call) == "exp"
        for exponent in call.args
    )
    zeroed = f"{name} = {site.library}.zeros_like({site.text(node.value)})"
    return zeroed if is_subtracted else None


@NUMERICAL.add("stabiliser", ast.Call)
def log_space_left(site: Site, node: ast.Call) -> str | None:
    plain = {"log_softmax": "softmax", "log_sigmoid": "sigmoid", "logsigmoid": "sigmoid"}
    if callee(node) in plain:
        inner = site.text(node.func).removesuffix(callee(node)) + plain[callee(node)]
        return f"{site.library}.log({site.replacing(node.func, inner)})"
    if callee(node) == "softplus" and len(node.args) == 1 and namespace(node):
        return f"{site.library}.log(1 + {site.library}.exp({site.text(node.args[0])}))"
    return None


@NUMERICAL.add("formula", ast.Call)
def function_swapped(site: Site, node: ast.Call) -> str | None:
    name = callee(node)
    if name not in _SWAPS or not isinstance(node.func, ast.Attribute):
        return None
    if not site.values.holds(node) or (name == "sigmoid" and site.library == "tl"):
        return None
    if name in ("log", "exp") and namespace(node).endswith("lax"):  # It has no log2.
        return None
    return site.replacing(node.func, site.text(node.func).removesuffix(name) + _SWAPS[name])


@NUMERICAL.add("formula", ast.Call)
def function_dropped(site: Site, node: ast.Call) -> str | None:
    if callee(node) in ("abs", "tanh", "sqrt", "relu") and site.values.holds(subject(node)):
        return site.text(subject(node))
    return None


@NUMERICAL.add("scale", ast.BinOp)
def constant_nudged(site: Site, node: ast.BinOp) -> str | None:
    if is_op(node, ast.Mult, ast.Div) and site.values.holds(node):
        for side in (node.left, node.right):
            if (factor := number(side)) and factor != 1:
                return site.replacing(side, f"{factor * 1.05:.6g}")
    return None


@NUMERICAL.add("scale", ast.BinOp)
def factor_dropped(site: Site, node: ast.BinOp) -> str | None:
    is_factor = last_name(node.right) and not site.values.holds(node.right)
    if is_op(node, ast.Mult, ast.Div) and is_factor and site.values.holds(node.left):
        return site.text(node.left)
    return None


@NUMERICAL.add("tile-size", ast.Call)
def last_tile_dropped(site: Site, node: ast.Call) -> str | None:
    if callee(node) == "cdiv" and len(node.args) == 2:
        return " // ".join(map(site.operand, node.args))
    return None


@NUMERICAL.add("allocation", ast.Call)
def starts_at_one(site: Site, node: ast.Call) -> str | None:
    if callee(node) not in ("zeros", "zeros_like") or not namespace(node):
        return None
    if site.library == "tl":
        return f"{site.text(node)} + 1"
    return site.replacing(node.func, dotted(node.func).replace("zeros", "ones"))


@NUMERICAL.add("index-width", ast.Call)
def index_narrowed(site: Site, node: ast.Call) -> str | None:
    # 16 bits, because no CPU run can afford the 2**31 elements at which 32 overflow.
    is_widening = callee(node) == "to" and [dotted(given) for given in node.args] == ["tl.int64"]
    if is_widening and callee(subject(node)) == "program_id":
        return site.replacing(node.args[0], "tl.int16")
    return None


@NUMERICAL.add("guard", ast.Assign)
def width_refused(site: Site, node: ast.Assign) -> str | None:
    arrays = sorted(names(node.value) & site.values.names & set(parameters(site.function)))
    if site.on_host and arrays and site.parents == (site.function,):
        return site.lines(f"assert {arrays[0]}.shape[-1] % 8 == 0", site.text(node))
    return None


@NUMERICAL.add("reroute", ast.Call)
def sibling_called(site: Site, node: ast.Call) -> str | None:
    if not (called := site.file.functions.get(dotted(node.func))):
        return None
    for name, other in site.file.functions.items():
        calls_back = site.name.partition(".")[0] in names(other)
        is_other = other not in (called, site.function) and not calls_back
        if is_other and parameters(other) == parameters(called):
            return site.replacing(node.func, name)
    return None


@NUMERICAL.add("stub", ast.FunctionDef)
def stubbed(site: Site, node: ast.FunctionDef) -> str | None:
    if site.parents or not site.on_host:
        return None
    first = node.body[1 if ast.get_docstring(node) and len(node.body) > 1 else 0]
    header = site.file.text[site.file.span(node)[0] : site.file.span(first)[0]]
    return header + "raise NotImplementedError"
