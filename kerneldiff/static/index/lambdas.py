"""`name = lambda x: ...` at the level of a module, read as the `def` that it stands for."""

import ast

from kerneldiff.static.index.syntax import dotted_name

# These return the function that they are given. `defaultdict(lambda: 0)` does not.
_TRANSFORMS = {"jit", "vmap", "compile", "checkpoint", "remat", "custom_jvp", "custom_vjp"}


def as_function(node: ast.stmt) -> ast.FunctionDef | None:
    """Its parts keep their places in the source, and its wrappers become decorators."""
    match node:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            pass
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            pass
        case _:
            return None
    decorators: list[ast.expr] = []
    while isinstance(value, ast.Call) and len(value.args) == 1:
        if (dotted_name(value.func) or "").rpartition(".")[2] not in _TRANSFORMS:
            return None
        with_options = ast.copy_location(ast.Call(value.func, [], value.keywords), value.func)
        decorators.append(with_options if value.keywords else value.func)
        value = value.args[0]
    if not isinstance(value, ast.Lambda):
        return None
    function = ast.parse("def f(): pass").body[0]  # The fields differ between versions of Python.
    assert isinstance(function, ast.FunctionDef)
    function.name, function.args, function.decorator_list = name, value.args, decorators
    function.body = [ast.copy_location(ast.Return(value.body), value.body)]
    return ast.copy_location(function, node)
