"""Questions about one piece of syntax."""

import ast
from collections.abc import Iterator

ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
NAMESPACES = ("tl", "jnp", "lax", "jax.lax", "jax.nn", "torch", "F")


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute) and (base := dotted(node.value)):
        return f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def callee(node: ast.AST) -> str:
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def namespace(call: ast.Call) -> str:
    """The framework module of a call such as `jnp.exp(x)`; nothing for a method."""
    prefix = dotted(call.func).rpartition(".")[0]
    return prefix if prefix in NAMESPACES else ""


def subject(call: ast.Call) -> ast.expr | None:
    """The `x` of both `torch.exp(x)` and `x.exp()`."""
    if isinstance(call.func, ast.Attribute) and not namespace(call):
        return call.func.value
    return call.args[0] if call.args else None


def keyword(call: ast.Call, *names: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg in names), None)


def number(node: ast.AST | None) -> float | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (inner := number(node.operand)) is None else -inner
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        return node.value
    return None


def is_op(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, kinds)


def names(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def calls(node: ast.AST) -> set[str]:
    return {callee(inner) for inner in ast.walk(node) if isinstance(inner, ast.Call)}


def parameters(function: ast.FunctionDef) -> list[str]:
    return [given.arg for given in (*function.args.args, *function.args.kwonlyargs)]


def assigned(statement: ast.AST) -> str:
    """The `x` of `x = ...`."""
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        (target,) = statement.targets
        return target.id if isinstance(target, ast.Name) else ""
    return ""


def bindings(function: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    """Each local name, with each expression that it is taken from."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                parts = target.elts if isinstance(target, ast.Tuple) else [target]
                yield from ((p.id, node.value) for p in parts if isinstance(p, ast.Name))


def is_upcast(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    if callee(node) in ("to", "astype", "cast") and len(node.args) == 1:
        return last_name(node.args[0]).lower().lstrip("_") in ("float32", "f32")
    return callee(node) == "float"


def is_pure(node: ast.AST) -> bool:
    """Whether it can be evaluated earlier or later: nothing random, in place or unknown."""
    known = """exp log log1p sqrt rsqrt tanh sigmoid abs sum mean max min maximum minimum where
        load to astype cast float arange program_id square dot einsum zeros zeros_like"""
    return calls(node) <= set(known.split())
