"""The worker's own functions, copied into a script with all that they use.

A script then sets a call up exactly as the run that it reproduces did.
"""

import ast
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kerneldiff.worker import protocol

_WORKER = Path(protocol.__file__).parent


@dataclass
class Excerpts:
    imports: dict[str, None] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)  # Each after those that it uses.

    def add(self, module: str, name: str) -> str:
        """`module` is dotted, within the worker. Gives the name."""
        if name in self.definitions:
            return name
        match statement := _statements(module).get(name):
            case None:
                pass  # A local name, or a builtin.
            case ast.ImportFrom(level=int(level), module=source) if level:
                self.add(".".join([*module.split(".")[:-level], source or ""]), name)
            case ast.Import() | ast.ImportFrom():
                self.imports[ast.unparse(statement)] = None
            case _:
                self.definitions[name] = ""  # For a function that calls itself.
                for used in _global_names(statement):
                    self.add(module, used)
                del self.definitions[name]
                self.definitions[name] = ast.unparse(statement)
        return name


def _global_names(statement: ast.stmt) -> list[str]:
    nodes = list(ast.walk(statement))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return list(dict.fromkeys(node.id for node in names if node.id not in local))


@cache
def _statements(module: str) -> dict[str, ast.stmt]:
    """What binds each name at the top of a worker's module."""
    source = _WORKER.joinpath(*module.split(".")).with_suffix(".py").read_text()
    found: dict[str, ast.stmt] = {}
    for node in _Plain().visit(ast.parse(source)).body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                found[name] = node
            case ast.Assign(targets=[ast.Name(id=name)]):
                found[name] = node
            case ast.Import(names=aliases):
                found |= {a.asname or a.name: ast.Import([a]) for a in aliases}
            case ast.ImportFrom(names=aliases):
                for alias in aliases:
                    found[alias.name] = ast.ImportFrom(node.module, [alias], node.level)
    return found


class _Plain(ast.NodeTransformer):
    """Without annotations and docstrings, which would bring in half the worker."""

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        node.body = node.body[bool(ast.get_docstring(node) and node.body[1:]) :]
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if not node.simple and node.value:
            return ast.Assign([node.target], node.value, lineno=node.lineno)
        node.annotation = ast.Name("object", ast.Load())  # A dataclass's field needs one.
        return node
