"""Rewrite syntax that the host's `ast` rejects, keeping every statement on its line."""

import libcst as cst
import libcst.matchers as m

_EMPTY = cst.Module([])


def to_older_syntax(source: str) -> str | None:
    """None if LibCST cannot read it either."""
    try:
        return cst.parse_module(source).visit(_Older()).code
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, ValueError):
        return None


def _newlines(node: cst.CSTNode | None) -> int:
    return _EMPTY.code_for_node(node).count("\n") if node else 0


def _continued(lines: int) -> cst.SimpleWhitespace:
    return cst.SimpleWhitespace("\\\n" * lines)


class _Older(cst.CSTTransformer):
    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        return _older(updated_node)  # type: ignore[return-value]


def _older(node: cst.CSTNode) -> cst.CSTNode:
    match node:
        case cst.FunctionDef() | cst.ClassDef() if node.type_parameters:
            space = _continued(_newlines(node.type_parameters))
            return node.with_changes(type_parameters=None, whitespace_after_name=space)
        case cst.TypeAlias():
            space = _continued(_newlines(node.type_parameters))
            target = cst.AssignTarget(node.name, whitespace_after_equal=space)
            return cst.Assign([target], node.value, node.semicolon)
        case cst.ExceptHandler(type=cst.Tuple(lpar=[]) as kinds):
            bracketed = kinds.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
            return node.with_changes(type=bracketed)
        case cst.FormattedString() | cst.TemplatedString():
            return _plain_string(node)
    return node


def _plain_string(node: cst.FormattedString | cst.TemplatedString) -> cst.BaseExpression:
    """An f-string with the same words and the same names, and no nested quotes."""
    words = ascii(" ".join(_EMPTY.code_for_node(node).split())).encode().hex()
    names = [_EMPTY.code_for_node(name) for name in m.findall(node, m.Name())]
    text = words + "".join(f"{{{name}}}" for name in names) + "\n" * _newlines(node)
    return cst.parse_expression(f'f"""{text}"""').with_changes(lpar=node.lpar, rpar=node.rpar)
