"""What a function's body, and the functions that it passes them to, say about its parameters."""

import ast
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import dropwhile

from kerneldiff.discovery import docstrings, shapes
from kerneldiff.discovery.shapes import Shape
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import Memo

Function = ast.FunctionDef | ast.AsyncFunctionDef

_ARRAY_ATTRIBUTES = re.compile(
    r"shape|dtype|ndim|stride|to|float|astype|view|reshape|contiguous|transpose|T|size|dim|device"
    r"|sum|unsqueeze|requires_grad|is_cuda|numel|at|clone|permute|t|abs|mean|detach|flatten|squeeze"
    r"|is_contiguous|data_ptr|element_size|clamp|pow|unbind|expand"
)
_JAX_DRAW = re.compile(r"(jax\.random|jr|jrandom|random)\.(?!key$|PRNGKey|seed)\w+")
_ACCESS = re.compile(r"load|store|make_block_ptr|atomic_\w+")
_CALLS_DEEP = 3


@dataclass
class Evidence:
    shapes: list[Shape] = field(default_factory=list)  # Most trusted first.
    annotation: str = ""
    prose: str = ""
    used_as_array: bool = False
    used_as_flag: bool = False
    used_as_number: bool = False
    unpacked: int = 0  # Into so many names.
    loaded: bool = False  # A Triton kernel reads or writes through it.
    called: bool = False
    may_be_none: bool = False
    choices: list[str] = field(default_factory=list)
    attributes: list[str] = field(default_factory=list)
    default: ast.expr | None = None
    draws: bool = False  # It is the key of a random draw.
    path: str = ""  # The file in which its annotation and default are written.

    def extend(self, other: "Evidence") -> None:
        self.shapes = self.shapes + other.shapes  # Not in place: a copy shares the lists.
        self.choices = self.choices + other.choices
        self.attributes = self.attributes + other.attributes
        if other.annotation and not self.annotation:
            self.annotation = other.annotation
            self.path = other.path if self.default is None else self.path
        self.loaded |= other.loaded
        self.draws |= other.draws
        self.prose = self.prose or other.prose
        self.used_as_array |= other.used_as_array
        self.used_as_number |= other.used_as_number
        self.unpacked = self.unpacked or other.unpacked
        self.used_as_flag |= other.used_as_flag
        self.may_be_none |= other.may_be_none


@dataclass(frozen=True)
class _Passing:
    """A call that is given some of a function's parameters, by place or keyword."""

    callee: Definition
    applied: bool  # By way of an `autograd.Function`.
    launched: bool
    names: list[tuple[int | str | None, str]]


@dataclass(frozen=True, eq=False)
class _Reading:
    """What one body says by itself. It is far smaller than the tree, which is not kept."""

    evidence: dict[str, Evidence]
    passings: list[_Passing]


_READINGS: Memo[object, _Reading] = Memo(4096)


def arguments(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """Named parameters with their defaults, without `self` and its like."""
    spec = function.args
    positional = [*spec.posonlyargs, *spec.args]
    defaults = [None] * (len(positional) - len(spec.defaults)) + list(spec.defaults)
    pairs = list(zip([*positional, *spec.kwonlyargs], [*defaults, *spec.kw_defaults], strict=True))
    return list(dropwhile(lambda pair: pair[0].arg in ("self", "cls", "ctx"), pairs))


def method(code: CodeIndex, owner: Definition, *names: str) -> tuple[Definition, Function] | None:
    """The first of these methods that a class has or inherits within the release."""
    node = code.node(owner)
    if not isinstance(node, ast.ClassDef):
        return None
    own = {item.name: item for item in node.body if isinstance(item, Function)}
    if name := next((name for name in names if name in own), None):
        return owner, own[name]
    for parent in node.bases:
        found = code.resolve(owner.path, ast.unparse(parent).partition("[")[0])
        if isinstance(found, Definition) and found != owner and (it := method(code, found, *names)):
            return it
    return None


def gather(code: CodeIndex, path: str, function: Function) -> dict[str, Evidence]:
    return _with_callees(code, _reading(code, path, function), _CALLS_DEEP)


def _reading(code: CodeIndex, path: str, function: Function) -> _Reading:
    def read() -> _Reading:
        found = _own_evidence(code, path, function)
        return _Reading(found, list(_passings(code, path, function, found)))

    return _READINGS.get((code, path, function.name, function.lineno), read)


def _own_evidence(code: CodeIndex, path: str, function: Function) -> dict[str, Evidence]:
    pairs = arguments(function)
    found = {argument.arg: Evidence(default=default, path=path) for argument, default in pairs}
    prose = docstrings.entries(ast.get_docstring(function) or "", found)
    lines = _lines(code, path)
    for argument, _ in pairs:
        evidence = found[argument.arg]
        if argument.annotation:
            annotation = expand(code, path, argument.annotation)
            evidence.annotation = ast.unparse(annotation)
            evidence.shapes += shapes.from_annotation(annotation)
        line = lines[argument.lineno - 1] if argument.lineno <= len(lines) else ""
        comment = line.partition("#")[2] if line.lstrip().startswith(argument.arg) else ""
        evidence.prose = f"{prose.get(argument.arg, '')} {comment}".strip()
        evidence.shapes += shapes.from_prose(evidence.prose)
    for name, shape in shapes.from_statements(function):
        if name in found:
            found[name].shapes.append(shape)
    for statement in function.body:
        for node in ast.walk(statement):
            _note_use(node, found)
    return found


def expand(code: CodeIndex, path: str, node: ast.expr, depth: int = 2) -> ast.expr:
    """An annotation or default with the release's aliases and constants written out."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        left, right = (expand(code, path, side, depth) for side in (node.left, node.right))
        return ast.BinOp(left, node.op, right)
    if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith(("Optional", "Union")):
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        expanded = [expand(code, path, part, depth) for part in parts]
        return ast.Subscript(node.value, ast.Tuple(expanded) if parts[1:] else expanded[0])
    if isinstance(node, ast.Name | ast.Attribute) and depth:
        with code.lock:
            targets = code.names.resolve(path, ast.unparse(node))
        for symbol in (target.symbol for target in targets if target.symbol and not target.rest):
            if value := _constants(code, symbol.path).get(symbol.binding.name):
                return expand(code, symbol.path, value, depth - 1)
    return node


@lru_cache(maxsize=128)
def _lines(code: CodeIndex, path: str) -> list[str]:
    return code.release.text(path).split("\n")


@lru_cache(maxsize=128)
def _constants(code: CodeIndex, path: str) -> dict[str, ast.expr]:
    found = {}
    for statement in getattr(code.tree(path), "body", ()):
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if not isinstance(value, ast.Call):
                found[name] = value
    return found


def _note_use(node: ast.AST, found: dict[str, Evidence]) -> None:
    match node:
        case ast.Attribute(value=ast.Name(id=name), attr=attribute) if name in found:
            if _ARRAY_ATTRIBUTES.fullmatch(attribute):
                found[name].used_as_array = True
            else:
                found[name].attributes.append(attribute)
        case ast.Call(func=ast.Name(id=name)) if name in found:
            found[name].called = True
        case ast.Call(func=ast.Name(id="range"), args=given):
            for name in found.keys() & set(map(ast.unparse, given)):
                found[name].used_as_number = True
        case ast.Assign(targets=[ast.Tuple(elts=parts)], value=ast.Name(id=name)) if name in found:
            found[name].unpacked = len(parts)
        case ast.BinOp(left=left, op=ast.MatMult(), right=right):
            for name in found.keys() & {getattr(side, "id", "") for side in (left, right)}:
                found[name].used_as_array = True
        case ast.Call(func=ast.Attribute(value=ast.Name(id="tl"), attr=access), args=[first, *_]):
            while isinstance(first, ast.BinOp):
                first = first.left
            if _ACCESS.fullmatch(access) and isinstance(first, ast.Name) and first.id in found:
                found[first.id].loaded = True
        case ast.Call(func=ast.Attribute() as func, args=[ast.Name(id=name), *_]) if name in found:
            found[name].draws |= _JAX_DRAW.fullmatch(ast.unparse(func)) is not None
        case ast.If(test=test) | ast.IfExp(test=test) | ast.Assert(test=test):
            for part in test.values if isinstance(test, ast.BoolOp) else [test]:
                operand = part.operand if isinstance(part, ast.UnaryOp) else part
                if isinstance(operand, ast.Name) and operand.id in found:
                    found[operand.id].used_as_flag = True
                elif isinstance(operand, ast.Compare) and (name := _number_in(operand)) in found:
                    found[name].used_as_number = True
        case ast.Compare(left=ast.Name(id=name), comparators=[other]) if name in found:
            values = [part.value for part in ast.walk(other) if isinstance(part, ast.Constant)]
            found[name].may_be_none |= None in values
            if isinstance(other, (ast.Constant, ast.Tuple, ast.List, ast.Set)):
                found[name].choices += [value for value in values if isinstance(value, str)]
        case ast.Match(subject=ast.Name(id=name), cases=cases) if name in found:
            patterns = (part for case in cases for part in ast.walk(case.pattern))
            values = [part.value for part in patterns if isinstance(part, ast.Constant)]
            found[name].choices += [value for value in values if isinstance(value, str)]


def _number_in(condition: ast.Compare) -> str:
    """The name that a branch compares with a number, as it could not an array."""
    left = condition.left.left if isinstance(condition.left, ast.BinOp) else condition.left
    other = condition.comparators[0]
    is_number = isinstance(other, ast.Constant) and type(other.value) in (int, float)
    return left.id if isinstance(left, ast.Name) and is_number else ""


def _passings(
    code: CodeIndex, path: str, function: Function, parameters: Container[str]
) -> Iterator[_Passing]:
    rebound = shapes.reshaped(function)
    for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
        given = [*enumerate(call.args), *((one.arg, one.value) for one in call.keywords)]
        names = [
            (place, value.id)
            for place, value in given
            if isinstance(value, ast.Name) and value.id in parameters
            if call.lineno <= rebound.get(value.id, call.lineno)
        ]
        called = call.func.value if isinstance(call.func, ast.Subscript) else call.func
        if names and re.fullmatch(r"[\w.]+", name := ast.unparse(called)):
            callee = code.resolve(path, name.removesuffix(".apply"))
            if isinstance(callee, Definition):
                yield _Passing(callee, name.endswith(".apply"), called is not call.func, names)


@lru_cache(maxsize=2048)
def _with_callees(code: CodeIndex, reading: _Reading, depth: int) -> dict[str, Evidence]:
    if not (depth and reading.passings):
        return reading.evidence
    found = {name: replace(evidence) for name, evidence in reading.evidence.items()}
    for passing in reading.passings:
        callee = _callee(code, passing.callee, passing.applied)
        theirs = _with_callees(code, callee, depth - 1) if callee else {}
        order = list(theirs)
        for place, name in passing.names:
            key = order[place] if isinstance(place, int) and place < len(order) else place
            if key in theirs:
                # What a Triton kernel's own annotations and comments say is of pointers.
                other = theirs[key]
                found[name].extend(Evidence(loaded=other.loaded) if passing.launched else other)
    return found


@lru_cache(maxsize=4096)
def _callee(code: CodeIndex, definition: Definition, applied: bool) -> _Reading | None:
    found = method(code, definition, "forward") if applied else (definition, code.node(definition))
    if not found or not isinstance(found[1], Function):
        return None
    return _reading(code, found[0].path, found[1])
