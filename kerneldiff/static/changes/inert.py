"""Code that cannot move a result: logging, messages, annotations and the like."""

import ast
import re

from kerneldiff.static.index.graph import is_version
from kerneldiff.static.index.outline import Declaration
from kerneldiff.static.index.syntax import dotted_name
from kerneldiff.static.matching.written import Written

_TALKS = re.compile(
    r"(.*\.)?(p?print|\w+_print|print_\w+|warn|warning|\w*warn\w*_once|warn_\w+|\w+_warning"
    r"|filterwarnings|simplefilter|log_\w*(once|rank\w*)|_log_api_usage\w*)"
    r"|(.*\.)?\w*(log|logger|logging)\.\w+|sys\.std(out|err)\.\w+",
    re.IGNORECASE,
)
_DESCRIBES = re.compile(r"__(\w*repr\w*|str|format|dir)__|extra_repr")
_METADATA = re.compile(
    r"__(all|doc|author\w*|copyright|credits|email|license|maintainer|url|homepage|slots|date)__"
)
_NO_VALUE = re.compile(
    r"[\w\s]+(:[^=]+)?=\s*([\w.]*(get_?logger|init_logger|TypeVar\w*|ParamSpec|NewType)\("
    r"|(typing\.)?(Union|Optional|Literal|Callable|Sequence|[Tt]uple|[Ll]ist|[Dd]ict)\[)"
    r"|\w+\s*:\s*[\w.]*TypeAlias\b",
    re.IGNORECASE,
)
_ONLY_MARKS = re.compile(
    r"(.*\.)?(override|final|\w*deprecat\w*|\w*docstring\w*|set_module|export)"
)
_SILENT = {"Pass", "Global", "Nonlocal", "Import", "ImportFrom", "AnnAssign", "Try", "TryStar"}


def is_inert_declaration(binding: Declaration) -> bool:
    if "TYPE_CHECKING" in binding.conditions or "typing.TYPE_CHECKING" in binding.conditions:
        return True
    if binding.kind == "effect":
        node = binding.node
        return _talks(node) or bool(_METADATA.match(binding.text)) or ".__doc__ " in binding.text
    if binding.kind != "value":
        return _DESCRIBES.fullmatch(binding.short_name) is not None
    if is_version(binding) or _METADATA.fullmatch(binding.short_name):
        return True
    return _NO_VALUE.match(binding.text) is not None or "=" not in binding.text


def is_inert(statement: Written) -> bool:
    """An import is inert because the statements that use its names are compared by meaning."""
    node = statement.node
    if statement.role in _SILENT or _talks(node):
        return True
    if statement.role == "decorator":
        return only_marks(dotted_name(getattr(node, "func", node)) or "")
    if isinstance(node, ast.If):
        binds = any(isinstance(part, ast.NamedExpr) for part in ast.walk(node.test))
        chooses = any(child.role.startswith(("Import", "Try")) for child in statement.children)
        return not binds and not chooses and all(map(is_inert, statement.children))
    return _is_message(statement)


def only_marks(decorator: str) -> bool:
    return _ONLY_MARKS.fullmatch(decorator) is not None


def _talks(node: ast.AST) -> bool:
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return False
    return _TALKS.fullmatch(dotted_name(node.value.func) or "") is not None


def _is_message(statement: Written) -> bool:
    """Text that is put in a local just before it is raised or logged."""
    match statement.node:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.JoinedStr() | ast.Constant(str())):
            siblings = statement.parent.children if statement.parent else [statement]
            later = siblings[siblings.index(statement) + 1 :]
            readers = [s for s in later if name in _names(s.node)]
            said = (s.role == "Raise" or _talks(s.node) for s in readers)
            ends = bool(later) and later[-1].role == "Raise"
            return bool(readers) and all(said) and (ends or bool(re.search("msg|message", name)))
    return False


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
