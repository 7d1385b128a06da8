"""The places in a file's live code where an edit can go."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from accuracy.edits.syntax import dotted, last_name, names
from accuracy.edits.values import Values

# References and cost models are not what a user's results come from.
_NOT_KERNEL = re.compile(r"reference|(^|_)ref(_|$)|naive|cost|repr|^__init__$|^setup$|^reset_")
_BACKWARD = re.compile(r"backward|bwd|jvp")
_NOT_NUMERICAL = (ast.Assert, ast.Raise, ast.JoinedStr, ast.Import, ast.ImportFrom)
_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Attribute, ast.Subscript)


class File:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.tree = ast.parse(text)
        self._lines = text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self.imports = {
            alias.asname or alias.name
            for node in self.tree.body
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }
        self.functions = {n.name: n for n in self.tree.body if isinstance(n, ast.FunctionDef)}

    def span(self, node: ast.AST) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, column: int) -> int:
        # `ast` counts columns in bytes.
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())


@dataclass(frozen=True)
class Site:
    file: File
    function: ast.FunctionDef  # The outermost one.
    name: str
    values: Values
    library: str  # The name of its array library: tl, jnp or torch.
    node: ast.AST
    parents: tuple[ast.AST, ...]  # From the function inwards.

    @property
    def statement(self) -> ast.stmt:
        return next(n for n in (self.node, *self.parents[::-1]) if isinstance(n, ast.stmt))

    @property
    def on_host(self) -> bool:
        """Outside Triton and Pallas kernels."""
        return self.library != "tl" and not any(n.endswith("_ref") for n in names(self.function))

    @property
    def is_backward(self) -> bool:
        return bool(_BACKWARD.search(self.name))

    @property
    def in_branch(self) -> bool:
        path = (*self.parents, self.node)
        return any(
            isinstance(outer, ast.If | ast.IfExp) and inner is not outer.test
            for outer, inner in pairwise(path)
        )

    def text(self, node: ast.AST) -> str:
        start, end = self.file.span(node)
        return self.file.text[start:end]

    def operand(self, node: ast.AST) -> str:
        return self.text(node) if isinstance(node, _ATOMS) else f"({self.text(node)})"

    def replacing(self, inner: ast.AST, text: str) -> str:
        """This site's text, with other text in place of a part of it."""
        (start, end), (cut, resume) = self.file.span(self.node), self.file.span(inner)
        return self.file.text[start:cut] + text + self.file.text[resume:end]

    def lines(self, *statements: str) -> str:
        return ("\n" + " " * self.statement.col_offset).join(statements)

    def cast(self, operand: str, dtype: str) -> str:
        return f"{operand}.{'astype' if self.library == 'jnp' else 'to'}({dtype})"


def sites(file: File) -> Iterator[Site]:
    for name, function in _live_functions(file):
        triton = any(dotted(getattr(d, "func", d)) == "triton.jit" for d in function.decorator_list)
        library = "tl" if triton else "jnp" if "jnp" in file.imports else "torch"
        values = Values(function, triton=triton)
        if values.names:
            yield Site(file, function, name, values, library, function, ())
            for node, parents in _descend(function, ()):
                yield Site(file, function, name, values, library, node, parents)


def _live_functions(file: File) -> Iterator[tuple[str, ast.FunctionDef]]:
    """Public or mentioned functions; of two with one name, the later."""
    mentioned = {last_name(node) for node in ast.walk(file.tree)}
    found = dict(file.functions)
    for owner in file.tree.body:
        if isinstance(owner, ast.ClassDef):
            methods = (node for node in owner.body if isinstance(node, ast.FunctionDef))
            found |= {f"{owner.name}.{method.name}": method for method in methods}
    for name, function in found.items():
        private = function.name.startswith("_") and not function.name.endswith("__")
        if not _NOT_KERNEL.search(function.name) and (not private or function.name in mentioned):
            yield name, function


def _descend(
    node: ast.AST, parents: tuple[ast.AST, ...]
) -> Iterator[tuple[ast.AST, tuple[ast.AST, ...]]]:
    parents = (*parents, node)
    for child in node.body if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        if not isinstance(child, _NOT_NUMERICAL):
            yield child, parents
            yield from _descend(child, parents)
