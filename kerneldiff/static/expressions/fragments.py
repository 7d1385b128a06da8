"""LibCST's tree for one statement or expression of a definition.

LibCST takes four times as long as `ast`, and its positions three times as long again. So `ast`
finds the pieces and their lines, and each piece is parsed once, whichever releases hold it.
"""

import ast
from functools import lru_cache

import libcst as cst

from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.index.syntax import in_host_syntax


class Fragments:
    def __init__(self, binding: Declaration) -> None:
        self._start = binding.start
        self._lines = in_host_syntax(binding.text).encode(errors="replace").split(b"\n")

    def statement(self, place: ast.stmt) -> cst.CSTNode:
        return _statement(self.text(place))

    def expression(self, place: ast.expr) -> cst.BaseExpression:
        return _expression(self.text(place))

    def text(self, place: ast.stmt | ast.expr) -> str:
        last = place.end_lineno or place.lineno
        lines = self._lines[place.lineno - self._start : last - self._start + 1]
        lines[-1] = lines[-1][: place.end_col_offset]
        return b"\n".join(lines)[place.col_offset :].decode()


@lru_cache(maxsize=1_000)
def _statement(text: str) -> cst.CSTNode:
    return cst.ensure_type(cst.parse_module(text).body[0], cst.SimpleStatementLine).body[0]


@lru_cache(maxsize=500)
def _expression(text: str) -> cst.BaseExpression:
    return cst.parse_expression(f"({text})")
