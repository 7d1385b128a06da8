"""Shapes as source code states them: in annotations, prose, unpacking and assertions."""

import ast
import re
from collections.abc import Iterator

from kerneldiff.discovery.naming import IMAGE_AXES, axis_named, look_up

Shape = tuple[str, ...]  # The authors' own words for the dimensions.
ANY_AXES = "..."

_BRACKETS = re.compile(r"[\[(]([\w\s,+*.]+)[\])]")
_DIMENSION = re.compile(r"\.\.\.|\*\w*|\w+(\s*[*+]\s*\w+)*")
_CROSSED = re.compile(r"(?<![\w*])[A-Z*](x([A-Z]|\d+))+\b")  # Such as BxNx2.
_RESHAPES = re.compile(
    r"view|reshape|transpose|permute|rearrange|squeeze|flatten|swapaxes|, None\]"
)
_TYPE_WORDS = re.compile(
    r"(?i)optional|tensor|(nd)?array|float\d*|int\d*|bool|str|none|default|torch|jax|\d+\.\d*"
)


def from_annotation(annotation: ast.expr) -> list[Shape]:
    """As jaxtyping writes them: `Float[Array, "batch seq dim"]`."""
    shapes = []
    for node in ast.walk(annotation):
        match node:
            case ast.Subscript(slice=ast.Tuple(elts=[_, ast.Constant(value=str(text))])) if (
                "Literal" not in ast.unparse(node.value)
            ):
                words = (word.lstrip("#").rpartition("=")[2] for word in text.split())
                shapes.append(tuple(ANY_AXES if "*" in word[:2] else word for word in words))
    return shapes


def from_prose(text: str) -> list[Shape]:
    """Bracketed lists of dimensions in a docstring's entry or a comment."""
    shapes = []
    for found in _BRACKETS.finditer(text):
        words = [word.strip() for word in found[1].split(",") if word.strip()]
        if not words or not all(_DIMENSION.fullmatch(word) for word in words):
            continue
        if any(_TYPE_WORDS.fullmatch(word) for word in words):
            continue
        announced = "shape" in text[max(found.start() - 14, 0) : found.start()].lower()
        announced |= words[0] in ("*", ANY_AXES) or text[: found.start()].endswith(":math:`")
        if announced or any(axis_named(re.split(r"\W", word)[0]) for word in words):
            shapes.append(tuple(ANY_AXES if w[0] == "*" else w.replace(" ", "") for w in words))
    for found in _CROSSED.finditer(text):
        shapes.append(tuple(ANY_AXES if word == "*" else word for word in found[0].split("x")))
    if len(set(map(len, shapes))) == 1:  # Of "(1, T) or (B, T)", the second asks more of a kernel.
        shapes.sort(key=lambda shape: shape.count("1"))
    return shapes


def is_image(shape: Shape) -> bool:
    return [look_up(IMAGE_AXES, word.lower()) for word in shape[-2:]] == ["height", "breadth"]


def from_statements(function: ast.AST) -> Iterator[tuple[str, Shape]]:
    """`b, t, d = x.shape`, `x.shape == (b, t, d)` and `assert_shape(x, (b, t, d))`."""
    rebound = reshaped(function)
    for node in ast.walk(function):
        for name, sizes in _stated(node):
            if sizes and getattr(node, "lineno", 0) <= rebound.get(name, 1 << 30):
                yield name, tuple(map(_word, sizes))


def reshaped(function: ast.AST) -> dict[str, int]:
    """The line from which each name, as in `x = x.view(...)`, means an array of another shape."""
    rebound: dict[str, int] = {}
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and _RESHAPES.search(ast.unparse(node.value)):
            for target in ast.walk(node.targets[0]):
                if isinstance(target, ast.Name):
                    rebound[target.id] = min(node.lineno, rebound.get(target.id, node.lineno))
    return rebound


def _stated(node: ast.AST) -> Iterator[tuple[str, list[ast.expr]]]:
    match node:
        case ast.Assign(
            targets=[ast.Tuple(elts=sizes)],
            value=ast.Tuple(elts=[ast.Starred(value=first), *rest]),
        ) if name := _shape_of(first):
            yield name, sizes[: len(sizes) - len(rest)]
        case ast.Assign(targets=[ast.Tuple(elts=sizes)], value=value) if name := _shape_of(value):
            yield name, sizes
        case ast.Compare(left=left, comparators=[ast.Tuple(elts=sizes)]) if name := _shape_of(left):
            yield name, sizes
        case ast.Call(
            func=func, args=[ast.Name(id=name), ast.Tuple(elts=sizes) | ast.List(elts=sizes), *_]
        ):
            if re.search(r"(?i)(assert|check)\w*shape", ast.unparse(func)):
                yield name, sizes


def _shape_of(node: ast.expr) -> str | None:
    match node:
        case (
            ast.Attribute(value=ast.Name(id=name), attr="shape")
            | ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="size"), args=[])
        ):
            return name
    return None


def _word(size: ast.expr) -> str:
    if isinstance(size, ast.Starred):
        return ANY_AXES
    text = ast.unparse(size).replace(" ", "").strip("_'")
    if text == "*":
        return ANY_AXES
    return text if _DIMENSION.fullmatch(text) else "_"
