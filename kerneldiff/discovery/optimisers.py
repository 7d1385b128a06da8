"""Recognises optimisers: `torch.optim` classes, and makers of `init` and `update` pairs."""

import ast

from kerneldiff.discovery import classes, naming
from kerneldiff.discovery.evidence import Evidence, Function, gather, method
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import Reference

STEPS = 8  # Past the warm-up of those that change their formula after five or six.


def optimiser_settings(code: CodeIndex, definition: Definition) -> dict[str, Evidence] | None:
    """What building it takes, apart from the weights. None unless it is an optimiser."""
    node = code.node(definition)
    if isinstance(node, ast.ClassDef) and classes.inherits(
        code, definition, r"torch\.optim\.(?!lr_scheduler|swa)"
    ):
        return dict(list(classes.construction(code, definition).items())[1:])
    if isinstance(node, ast.ClassDef) and _is_pair(code, definition):
        return classes.construction(code, definition)
    if (
        isinstance(node, Function)
        and definition.kind == "function"
        and _makes_pair(code, definition)
    ):
        return gather(code, definition.path, node)
    return None


def inner_optimiser(code: CodeIndex, annotation: str) -> Reference | None:
    """Plain gradient descent, for a parameter that takes an optimiser to wrap."""
    if not naming.OPTIMISER_PAIR.search(annotation):
        return None
    package, _, name = naming.PLAINEST_OPTIMISER.partition(":")
    own = next((one for one in code.find(f".{name}") if one.qualname == name), None)
    return Reference(own.module, name) if own else Reference(package, name, foreign=True)


def _is_pair(code: CodeIndex, owner: Definition) -> bool:
    update = method(code, owner, "update")
    names = [argument.arg for argument in update[1].args.args] if update else []
    return names[2:4] == ["state", "params"] and method(code, owner, "init") is not None


def _makes_pair(code: CodeIndex, definition: Definition, depth: int = 2) -> bool:
    node = code.node(definition)
    if not isinstance(node, Function):
        return False
    if node.returns and naming.OPTIMISER_PAIR.search(ast.unparse(node.returns)):
        return True
    callee: ast.expr | None = None
    match node.body[-1]:
        case ast.Return(value=ast.Call(func=callee, args=given, keywords=keywords)):
            parts = [*given, *(keyword.value for keyword in keywords)]
        case ast.Return(value=ast.Tuple(elts=parts)):
            pass
        case _:
            return False
    inner = {one.name for one in node.body if isinstance(one, Function)}
    names = [name for name in map(ast.unparse, parts) if name in inner]
    if len(names) == len(parts) == 2 and "init" in names[0] and "update" in names[1]:
        return True
    found = callee and code.resolve(definition.path, ast.unparse(callee))
    if isinstance(found, Definition):
        return bool(depth) and _makes_pair(code, found, depth - 1)
    return bool(found and naming.OPTIMISER_PAIR.search(found))
