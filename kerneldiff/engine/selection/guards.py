"""The conditions that stand between an entry point and a changed line."""

import ast
import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from kerneldiff.discovery import snake_case
from kerneldiff.engine.selection.aims import Aim, Place
from kerneldiff.static import CodeIndex, Definition

_CALLS_UP, _NAMES_BACK = 3, 3
_MOST_MEANINGS = 4  # A name that is assigned more often than this tells us nothing.
_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_FOLDED = {
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.LShift: operator.lshift,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True)
class Guard:
    """What the conditions read. Which way each must go is found by trying."""

    words: frozenset[str] = frozenset()  # In snake case.
    numbers: tuple[float, ...] = ()  # The nearest to the line first.
    texts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # Of the environment.
    compared: tuple[str, ...] = ()  # The texts that are operands of a comparison, and no keys.
    optional: frozenset[str] = frozenset()  # The words that are tested for None.


def guard_of(aims: Iterable[Aim], reach: Collection[Place]) -> Guard:
    nodes: dict[ast.AST, None] = {}
    climbed: set[tuple[CodeIndex, Definition]] = set()
    for aim in aims:
        statement = aim.statement
        code, lines = (
            (aim.step.new, statement.new) if statement.new else (aim.step.old, statement.old)
        )
        if lines and statement.kind == "statement":
            nodes |= dict.fromkeys(_before_line(code, lines.path, lines.first))
        for user in (user for user in statement.users if (aim.step.new, user) not in climbed):
            climbed.add((aim.step.new, user))
            nodes |= dict.fromkeys(_at_calls(aim.step.new, user, reach, _CALLS_UP))
    parts = [part for node in nodes for part in ast.walk(node)]
    variables = dict.fromkeys(filter(None, map(_variable, parts)))
    texts = [p.value for p in parts if isinstance(p, ast.Constant) and isinstance(p.value, str)]
    names = [p.id for p in parts if isinstance(p, ast.Name)]
    names += [p.attr for p in parts if isinstance(p, ast.Attribute)]
    return Guard(
        frozenset(map(snake_case, [*names, *texts])),
        tuple(dict.fromkeys(number for node in nodes for number in _numbers(node))),
        tuple(dict.fromkeys(text for text in texts if text not in variables)),
        tuple(variables),
        tuple(dict.fromkeys(text for part in parts for text in _compared(part))),
        frozenset(snake_case(name) for name in map(_tested_for_none, parts) if name),
    )


def _tested_for_none(node: ast.AST) -> str:
    match node:
        case ast.Compare(left=left, comparators=[ast.Constant(value=None)]):
            return _name(left)
    return ""


def _compared(node: ast.AST) -> Iterator[str]:
    for side in (node.left, *node.comparators) if isinstance(node, ast.Compare) else ():
        for one in getattr(side, "elts", [side]):
            if isinstance(one, ast.Constant) and isinstance(one.value, str):
                yield one.value


def _at_calls(
    code: CodeIndex, callee: Definition, reach: Collection[Place], depth: int
) -> Iterator[ast.AST]:
    for caller in sorted(code.callers(callee)) if depth else ():
        if (caller.path, caller.qualname) in reach:
            yield from _before_uses(code, caller, callee.qualname.rpartition(".")[2])
            yield from _at_calls(code, caller, reach, depth - 1)


@lru_cache(maxsize=1024)
def _before_uses(code: CodeIndex, caller: Definition, name: str) -> list[ast.AST]:
    found: list[ast.AST] = []
    for node in ast.walk(code.node(caller)):
        if name in (getattr(node, "id", None), getattr(node, "attr", None)):
            found += _before_line(code, caller.path, getattr(node, "lineno", 0))
    return found


@lru_cache(maxsize=2048)
def _before_line(code: CodeIndex, path: str, line: int) -> list[ast.AST]:
    return _explained(code, path, _tests_before(code, path, line))


def _tests_before(code: CodeIndex, path: str, line: int) -> list[ast.expr]:
    """Of the blocks around the line, and of the earlier ones that leave. The innermost first."""
    tests: list[ast.expr] = []
    pending: list[ast.AST] = list(filter(None, [code.tree(path)]))
    while pending:
        for node in ast.iter_child_nodes(pending.pop()):
            start = (
                min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
                if hasattr(node, "lineno")
                else 0
            )
            end = getattr(node, "end_lineno", None) or line
            if start <= line <= end:
                pending.append(node)
                tests += _conditions(node)
            elif end < line and isinstance(node, ast.If) and _leaves(node):
                tests += [part.test for part in ast.walk(node) if isinstance(part, ast.If)]
    return tests[::-1]


def _conditions(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
            return [test]
        case ast.For(iter=test) | ast.Match(subject=test) | ast.MatchValue(value=test):
            return [test]
        case ast.FunctionDef(decorator_list=decorators):  # Such as `pl.when(...)`.
            calls = (one for one in decorators if isinstance(one, ast.Call))
            return [argument for call in calls for argument in call.args]
    return []


def _leaves(block: ast.If) -> bool:
    """A refusal is not in the way of a call that runs."""
    return any(
        isinstance(node, _LEAVES) and not isinstance(node, ast.Raise) for node in ast.walk(block)
    )


def _explained(code: CodeIndex, path: str, tests: list[ast.expr]) -> list[ast.AST]:
    """With what the names in them stand for, anywhere in the file."""
    found: dict[ast.AST, None] = dict.fromkeys(tests)
    level: list[ast.AST] = list(tests)
    for _ in range(_NAMES_BACK):
        names = (_name(part) for node in level for part in ast.walk(node))
        meanings = (_meanings(code, path).get(name, []) for name in names)
        level = [
            one for own in meanings if len(own) <= _MOST_MEANINGS for one in own if one not in found
        ]
        found |= dict.fromkeys(level)
    return list(found)


@lru_cache(maxsize=32)
def _meanings(code: CodeIndex, path: str) -> dict[str, list[ast.AST]]:
    """Assignments, keywords of a launch, Triton's heuristics, and what small functions return."""
    found: dict[str, dict[str, ast.AST]] = defaultdict(dict)
    for node in ast.walk(code.tree(path) or ast.Pass()):
        pairs: list[tuple[str, ast.expr | None]] = []
        match node:
            case ast.Assign(targets=targets, value=value):
                pairs = [(_name(part), value) for target in targets for part in _unpacked(target)]
            case ast.AnnAssign(target=target, value=given):
                pairs = [(_name(target), given)]
            case ast.keyword(arg=str(name), value=value):
                pairs = [(name, value)]
            case ast.Dict(keys=keys, values=values):
                pairs = [
                    (str(k.value), v)
                    for k, v in zip(keys, values, strict=True)
                    if isinstance(k, ast.Constant)
                ]
            case ast.FunctionDef(name=name, body=[*_, ast.Return(value=given)] as body) if (
                len(body) < 4
            ):
                pairs = [(name, given)]
        for name, meaning in pairs:
            if name and meaning is not None and _name(meaning) != name:
                found[name].setdefault(ast.dump(meaning), meaning)
    return {name: list(own.values()) for name, own in found.items()}


def _unpacked(target: ast.expr) -> list[ast.expr]:
    return target.elts if isinstance(target, ast.Tuple) else [target]


def _name(node: ast.AST) -> str:
    return (
        node.id
        if isinstance(node, ast.Name)
        else node.attr
        if isinstance(node, ast.Attribute)
        else ""
    )


def _variable(node: ast.AST) -> str | None:
    match node:
        case (
            ast.Call(func=reader, args=[ast.Constant(value=str(name)), *_])
            | ast.Subscript(value=reader, slice=ast.Constant(value=str(name)))
            | ast.Compare(left=ast.Constant(value=str(name)), comparators=[reader])
        ):
            if "env" in ast.unparse(reader).lower() and name.isidentifier():
                return name
    return None


def _numbers(node: ast.AST) -> Iterator[float]:
    """Constants, with `1 << 15` and its like worked out. Indices are no thresholds."""
    if (value := constant(node)) is not None:
        yield value
    elif isinstance(node, ast.Subscript):
        yield from _numbers(node.value)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _numbers(child)


def constant(node: ast.AST) -> float | None:
    match node:
        case ast.Constant(value=int(value) | float(value)) if not isinstance(value, bool):
            return value
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _FOLDED:
            one, other = constant(left), constant(right)
            small = isinstance(op, (ast.Mult, ast.FloorDiv)) or (other or 0) < 64
            if (
                isinstance(one, int)
                and isinstance(other, int)
                and other > 0
                and small
                and one < 1 << 64
            ):
                return int(_FOLDED[type(op)](one, other))
    return None
