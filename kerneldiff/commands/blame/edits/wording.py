"""What a statement says, apart from its layout, and which names it uses and binds."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from kerneldiff.static import dotted_name, imported_names

NAME = "$"  # Marks the tokens that a rename may change.
STRUCTURE = "<"
_BLOCKS = {"body", "orelse", "handlers", "finalbody", "cases"}
_IGNORED = {"ctx", "type_comment", "kind"}
_PRIVATE_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Wording:
    """An attribute is listed with a leading dot. A function's header binds its parameters."""

    tokens: tuple[str, ...]
    uses: frozenset[str] = frozenset()
    binds: frozenset[str] = frozenset()
    chains: frozenset[str] = frozenset()  # Such as "utils.helper".
    imports: tuple[tuple[str, str, str], ...] = ()
    places: tuple[tuple[int, int, str], ...] = ()  # Of each name: its line from 0, and its byte.


def read_wording(
    whole: Sequence[ast.AST], headers: Sequence[ast.AST] = (), keyword: str = ""
) -> Wording:
    reader = _WordReader()
    reader.tokens.append(STRUCTURE + keyword)
    for node in headers:
        reader.visit(node, header_only=True)
    for node in whole:
        reader.visit(node)
    return Wording(
        tuple(reader.tokens),
        frozenset(reader.uses),
        frozenset(reader.binds),
        frozenset(reader.chains),
        tuple(reader.imports),
        tuple(reader.places),
    )


class _WordReader:
    def __init__(self) -> None:
        self.tokens: list[str] = []
        self.uses: set[str] = set()
        self.binds: set[str] = set()
        self.chains: set[str] = set()
        self.imports: list[tuple[str, str, str]] = []
        self.places: list[tuple[int, int, str]] = []

    def visit(self, node: ast.AST, header_only: bool = False) -> None:
        match node:
            case ast.Name():
                self._name(node.id, node.lineno, node.col_offset)
                (self.binds if isinstance(node.ctx, ast.Store) else self.uses).add(node.id)
            case ast.Constant():
                self.tokens.append(repr(node.value))
            case ast.arg():
                self._name(node.arg, node.lineno, node.col_offset)
                self.binds.add(node.arg)
                self._fields(node, {"arg"})
            case ast.FunctionDef() | ast.ClassDef():
                keyword = "class " if isinstance(node, ast.ClassDef) else "def "
                self._name(node.name, node.lineno, node.col_offset + len(keyword))
                self._fields(node, {"name", *_BLOCKS})
            case _ if isinstance(node, _PRIVATE_SCOPES):
                uses, binds, self.uses, self.binds = self.uses, self.binds, set(), set()
                self._fields(node, set())
                self.uses, self.binds = uses | (self.uses - self.binds), binds
            case _:
                self._note(node)
                self._fields(node, _BLOCKS if header_only else set())

    def _name(self, name: str, line: int, column: int) -> None:
        self.tokens.append(NAME + name)
        self.places.append((line - 1, column, name))

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Attribute():
                (self.binds if isinstance(node.ctx, ast.Store) else self.uses).add(f".{node.attr}")
                self.chains.update(filter(None, [dotted_name(node)]))
            case ast.AugAssign(target=ast.Name(id=name)):
                self.uses.add(name)
            case ast.Import() | ast.ImportFrom():
                self.imports += imported_names(node)
                self.binds.update(name for name, _, _ in imported_names(node))

    def _fields(self, node: ast.AST, skipped: set[str]) -> None:
        is_operator = isinstance(node, ast.operator | ast.cmpop | ast.unaryop | ast.boolop)
        self.tokens.append(("" if is_operator else STRUCTURE) + type(node).__name__)
        for name, value in ast.iter_fields(node):
            if name in skipped or name in _IGNORED:
                continue
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, ast.AST):
                    self.visit(item)
                else:
                    self.tokens.append(STRUCTURE if item is None else str(item))
            self.tokens.append(STRUCTURE)
