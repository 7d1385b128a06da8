"""LibCST's tree for one expression of a definition.

LibCST takes nine times as long as `ast`, and its positions three times as long again. So `ast`
finds the pieces and their lines, and each piece is parsed once, whichever releases hold it. An
argument is a piece too: most edits to a call leave most of its arguments alone.
"""

import ast
import re
from functools import lru_cache, partial
from itertools import accumulate

import libcst as cst

from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.index.syntax import in_host_syntax
from kerneldiff.support import Memo

_Place = ast.stmt | ast.expr | ast.keyword

_BLANK = r"(?:\s|#[^\n]*)*+"
_OPENING = re.compile(rf"\({_BLANK}")
_SEPARATOR = re.compile(rf"{_BLANK},?{_BLANK}")
_MAY_NEED_BRACKETS = (ast.Tuple, ast.NamedExpr, ast.Yield, ast.YieldFrom)
_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_EXPRESSIONS: Memo[str, cst.BaseExpression] = Memo(2_500)
_ARGUMENTS: Memo[tuple[str, str], cst.Arg] = Memo(2_500)


class Fragments:
    def __init__(self, binding: Declaration) -> None:
        self.top = binding.node  # Parsing is what finds the text in the host's syntax.
        self._source = in_host_syntax(binding.text).encode(errors="replace")
        ends = accumulate(map(len, self._source.splitlines(keepends=True)))
        self._starts = dict(enumerate((0, *ends), binding.start))

    def augmented(self, place: ast.AugAssign) -> cst.AugAssign:
        line = cst.ensure_type(cst.parse_statement(self.text(place)), cst.SimpleStatementLine)
        return cst.ensure_type(line.body[0], cst.AugAssign)

    def expression(self, place: ast.expr) -> cst.BaseExpression:
        """It prints as the source does, less any brackets around the whole."""
        text = self.text(place)
        return _EXPRESSIONS.get(text, partial(self._expression, place, text))

    def text(self, place: _Place) -> str:
        return self._source[self._start(place) : self._end(place)].decode()

    def _start(self, place: _Place) -> int:
        return self._starts[place.lineno] + place.col_offset

    def _end(self, place: _Place) -> int:
        return self._starts[place.end_lineno or place.lineno] + (place.end_col_offset or 0)

    def _expression(self, place: ast.expr, text: str) -> cst.BaseExpression:
        if type(place) is ast.Call and (call := self._call(place)):
            return call
        if "\n" not in text and not isinstance(place, _MAY_NEED_BRACKETS):
            return cst.parse_expression(text)
        node = cst.parse_expression(f"({text})")
        return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])

    def _call(self, place: ast.Call) -> cst.Call | None:
        """Put together from its pieces. None where brackets lie between them."""
        arguments: list[ast.expr | ast.keyword] = [*place.args, *place.keywords]
        arguments.sort(key=self._start)
        ends = map(self._end, (place.func, *arguments))
        starts = (*map(self._start, arguments), self._end(place) - 1)
        opening, *gaps = (self._source[a:b].decode() for a, b in zip(ends, starts, strict=True))
        if not _OPENING.fullmatch(opening) or not all(map(_SEPARATOR.fullmatch, gaps)):
            return None
        given = [
            _ARGUMENTS.get((self.text(one), gap), partial(self._argument, one, gap))
            for one, gap in zip(arguments, gaps, strict=True)
        ]
        space = _spaced(opening, "").whitespace_before_args
        return cst.Call(self.expression(place.func), given, whitespace_before_args=space)

    def _argument(self, place: ast.expr | ast.keyword, gap: str) -> cst.Arg:
        after = _spaced("(", gap).args[0]
        comma, space = after.comma, after.whitespace_after_arg
        if not isinstance(place, ast.keyword | ast.Starred):
            return cst.Arg(self.expression(place), comma=comma, whitespace_after_arg=space)
        name, text = getattr(place, "arg", None), self.text(place)
        if name and text == f"{name}={self.text(place.value)}":
            value = self.expression(place.value)
            return cst.Arg(value, _keyword(name), _EQUAL, comma, whitespace_after_arg=space)
        return cst.ensure_type(cst.parse_expression(f"f({text}{gap})"), cst.Call).args[0]


_keyword = lru_cache(maxsize=2_000)(cst.Name)


@lru_cache(maxsize=200)
def _spaced(opening: str, gap: str) -> cst.Call:
    """A call that has these blanks, comments and comma around its one argument."""
    return cst.ensure_type(cst.parse_expression(f"f{opening}_{gap})"), cst.Call)
