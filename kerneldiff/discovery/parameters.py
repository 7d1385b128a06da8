"""A parameter, and the inference of what it takes."""

import ast
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from kerneldiff.discovery import naming
from kerneldiff.discovery.evidence import Evidence
from kerneldiff.discovery.shapes import Shape


class Nature(Enum):
    ARRAY = auto()
    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    TEXT = auto()
    DTYPE = auto()
    RANDOM = auto()
    CONFIG = auto()
    OTHER = auto()  # Nothing that we can make.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Parameter:
    name: str  # "self.x" for a constructor's, and "config.x" for a config object's field.
    nature: Nature
    required: bool
    default: Any = None  # None also where it is not a literal.
    default_text: str = ""
    annotation: str = ""
    prose: str = ""
    shapes: tuple[Shape, ...] = ()
    choices: tuple[Any, ...] = ()  # Strings, or references to an enum's members.
    takes_none: bool = False
    variadic: bool = False  # A recorded call passed it through `*args` or `**kwargs`.
    items: int = 0  # It takes a tuple of so many numbers.
    example: Any = None  # A value that the release's own tests pass.
    usual: Any = None  # The value that its operation gives this option.

    @property
    def key(self) -> str:
        named = re.sub(r"\.\d+$", "", self.name)  # A list's items go by its name.
        return naming.snake_case(named.rpartition(".")[2])

    @property
    def may_be_array(self) -> bool:
        if "." in self.name:
            return self.nature is Nature.ARRAY and self.required
        return self.nature in (Nature.ARRAY, Nature.UNKNOWN)

    @property
    def is_block(self) -> bool:
        return self.nature is Nature.INT and naming.BLOCK.fullmatch(self.key) is not None


_ANNOTATED = (
    (Nature.OTHER, r"^(\w+\.)*(Callable|Mesh|ProcessGroup|dict|Dict|Mapping)\b"),
    (Nature.RANDOM, r"PRNGKey|Rngs|Generator"),
    (Nature.DTYPE, r"(?i)dtype"),
    (Nature.OTHER, r"^(\w+\.)*([Ll]ist|Sequence|[Tt]uple)\[.*(Tensor|Array)"),
    (Nature.ARRAY, r"Tensor|Array|ndarray|^(\w+\.)*(Float|Int|Real|Bool)\w*\["),
    (Nature.TEXT, r"Literal\[['\"]|\bstr\b"),
    (Nature.FLOAT, r"\bfloat\b|Numeric|Scalar"),
    (Nature.INT, r"\bint\b|torch\.Size|\bShape\b"),
    (Nature.BOOL, r"\bbool\b|Literal\[(True|False)"),
)
_LITERALS = {bool: Nature.BOOL, int: Nature.INT, float: Nature.FLOAT, str: Nature.TEXT}


def infer(name: str, evidence: Evidence) -> Parameter:
    default = literal(evidence.default)
    text = ast.unparse(evidence.default) if evidence.default else ""
    annotation = evidence.annotation.strip("'\"")
    stated = re.findall(r"['\"]([\w-]+)['\"]", annotation) if "Literal" in annotation else []
    key = naming.snake_case(name.rpartition(".")[2])
    nature = _nature(key, evidence, annotation, default, text)
    if key == "reduction" and nature is Nature.TEXT and not stated:
        stated = ["mean", "sum", "none"]
    return Parameter(
        name=name,
        nature=nature,
        required=evidence.default is None,
        default=default,
        default_text=text,
        annotation=annotation,
        prose=evidence.prose,
        shapes=tuple(evidence.shapes),
        choices=tuple(dict.fromkeys([*stated, *evidence.choices])),
        takes_none=bool(re.search(r"\bNone\b|Optional", annotation)) or evidence.may_be_none,
        items=_items(annotation) or evidence.unpacked,
    )


def _items(annotation: str) -> int:
    several = re.match(r"(\w+\.)*([Ll]ist|[Tt]uple|Sequence)\[((int|float)[^\]]*)", annotation)
    return max(len(re.findall("int|float", several[3])), 2) if several else 0


def literal(node: ast.expr | None) -> Any:
    if node is None:
        return None
    text = re.sub(r"float\(['\"]inf['\"]\)|\w+\.inf\b", "1e999", ast.unparse(node))
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return None


def _nature(key: str, evidence: Evidence, annotation: str, default: Any, text: str) -> Nature:
    annotated = next((nature for nature, rule in _ANNOTATED if re.search(rule, annotation)), None)
    if type(default) in _LITERALS:
        loosely_written = type(default) is int and annotated in (Nature.FLOAT, Nature.ARRAY)
        return Nature.FLOAT if loosely_written else _LITERALS[type(default)]
    if evidence.draws and annotated in (None, Nature.ARRAY):
        return Nature.RANDOM
    if annotated is Nature.ARRAY and naming.RANDOMNESS.fullmatch(key):
        return Nature.RANDOM
    if annotated is Nature.ARRAY and re.search(r"\bfloat\b", annotation):
        return Nature.FLOAT if naming.SCALAR.fullmatch(key) else Nature.ARRAY
    if "dtype" in key or "element_type" in key:
        return Nature.DTYPE
    if annotated:
        return annotated
    if naming.RANDOMNESS.fullmatch(key):
        return Nature.RANDOM
    if naming.CONFIG.fullmatch(key):
        return Nature.CONFIG
    if evidence.called or text not in ("", "None") or naming.OPAQUE.fullmatch(key):
        return Nature.OTHER
    if evidence.used_as_array or (evidence.loaded and not text):
        return Nature.ARRAY
    if evidence.choices or key == "reduction":
        return Nature.TEXT
    if naming.FLAG.fullmatch(key):
        return Nature.BOOL
    if naming.SCALAR.fullmatch(key):
        return Nature.FLOAT
    if evidence.used_as_number and not evidence.shapes:
        return Nature.INT if naming.COUNT.fullmatch(key) or len(key) == 1 else Nature.FLOAT
    if naming.array_kind(key) or evidence.shapes:
        return Nature.UNKNOWN
    if naming.COUNT.fullmatch(key) or naming.BLOCK.fullmatch(key):
        return Nature.INT
    if evidence.used_as_flag:
        return Nature.BOOL
    return Nature.OTHER if annotation not in ("", "Any") else Nature.UNKNOWN
