"""Imports of a release's modules that carry on past a statement that fails.

A module runs as usual. If one of its statements raises, and no `try` in the release is waiting
for that, the names that the statement would have bound become stand-ins and the rest goes on.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import copy
import functools
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

from .failures import Unavailable, without_library_folders
from .stand_ins import StandIn, count_uses, forget_uses
from .statements import parse

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class LenientFinder:
    """Stands before Python's own path finder, and takes over the files under `root`."""

    def __init__(self, root: str) -> None:
        self.prefix = root.rstrip("/") + "/"
        self.gaps: dict[str, list[Unavailable]] = {}  # What failed while each module loaded.
        self.loading: list[str] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and self.owns(spec.loader.path):
            spec.loader = Loader(name, spec.loader.path, self)
        return spec

    def owns(self, file: str) -> bool:
        return file.startswith(self.prefix)

    def explain(self, error: BaseException) -> Unavailable:
        if isinstance(error, Unavailable):
            return error
        if isinstance(error, AttributeError) and type(error.obj) is StandIn:
            return error.obj._cause  # Such as the `__version__` of a missing package.
        missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
        if not missing.replace(".", "_").isidentifier():
            missing = ""  # `importlib.metadata` puts a sentence there.
        text = (
            without_library_folders(str(error).replace(self.prefix, "")).strip().partition("\n")[0]
        )
        return Unavailable(f"{type(error).__name__}: {text}", missing)

    def is_guarded(self) -> bool:
        """Whether the release itself is ready for the import in progress to fail."""
        frame: FrameType | None = sys._getframe()
        while frame:
            file = frame.f_code.co_filename
            if self.owns(file) and frame.f_lineno in _guarded_lines(file):
                return True
            frame = frame.f_back
        return False


class Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, finder: LenientFinder) -> None:
        super().__init__(name, path)
        self._finder = finder

    def exec_module(self, module: ModuleType) -> None:
        code = self.get_code(self.name)
        assert code is not None
        self._flags = code.co_flags & _LAZY_ANNOTATIONS
        self._finder.loading.append(self.name)
        uses = count_uses()
        try:
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            if self._finder.is_guarded():
                raise
            self._resume(parse(self.path).body, error, vars(module))
        finally:
            self._finder.loading.pop()
            forget_uses(since=uses)

    def _resume(self, body: list[ast.stmt], error: BaseException, names: dict[str, Any]) -> None:
        """Deal with the statement of `body` that raised, and run those after it."""
        line = _failed_line(error)
        failed = next((n for n, s in enumerate(body) if line <= _last_line(s)), len(body) - 1)
        self._recover(body[failed], error, names)
        for statement in body[failed + 1 :]:
            if (later := self._run(statement, names, self._flags)) is not None:
                self._recover(statement, later, names)

    def _run(self, statement: ast.stmt, names: dict[str, Any], flags: int) -> BaseException | None:
        try:
            tree = ast.Module([statement], [])
            exec(compile(tree, self.path, "exec", flags, dont_inherit=True), names)
        except (Exception, SystemExit) as error:
            return error
        return None

    def _recover(self, statement: ast.stmt, error: BaseException, names: dict[str, Any]) -> None:
        line = _failed_line(error)
        if isinstance(statement, ast.If) and line > _last_line(statement.test):
            in_body = line <= _last_line(statement.body[-1])
            self._resume(statement.body if in_body else statement.orelse, error, names)
        elif isinstance(statement, (ast.Import, ast.ImportFrom)) and len(statement.names) > 1:
            for alias in statement.names:
                single = copy.copy(statement)
                single.names = [alias]
                if (failure := self._run(single, names, self._flags)) is not None:
                    self._skip(single, failure, names)
        elif not self._needs_only_annotations(statement, names):
            self._skip(statement, error, names)

    def _needs_only_annotations(self, statement: ast.stmt, names: dict[str, Any]) -> bool:
        annotated = isinstance(statement, (*_DEFINITIONS, ast.AnnAssign)) and not self._flags
        return annotated and self._run(statement, names, _LAZY_ANNOTATIONS) is None

    def _skip(self, statement: ast.stmt, error: BaseException, names: dict[str, Any]) -> None:
        cause = self._finder.explain(error)
        for importer in self._finder.loading:
            self._finder.gaps.setdefault(importer, []).append(cause)
        spoiled = set(_bound_names(statement))
        if "*" in spoiled:
            spoiled = _free_names(parse(self.path)) - names.keys()
        # An object whose set-up failed, as in `f.defvjp(...)`, would give wrong results.
        spoiled |= {
            name
            for name in _altered_names(statement)
            if name in names and not isinstance(names[name], ModuleType)
        }
        names.update({name: StandIn(name, cause) for name in spoiled})


@functools.cache
def _guarded_lines(file: str) -> frozenset[int]:
    lines: set[int] = set()
    for node in ast.walk(parse(file)):
        if isinstance(node, ast.Try):
            guards = any(not isinstance(h.body[-1], ast.Raise) for h in node.handlers)
        elif isinstance(node, ast.With):
            guards = any("suppress(" in ast.unparse(item) for item in node.items)
        else:
            continue
        if guards:
            lines.update(range(node.body[0].lineno, _last_line(node.body[-1]) + 1))
    return frozenset(lines)


def _last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def _failed_line(error: BaseException) -> int:
    """The line of the module's own frame, which comes just after the frame of our `exec`."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    return inner.tb_lineno if inner else 0


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run in the module's scope."""
    yield node
    if not isinstance(node, (*_DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _bound_names(statement: ast.stmt) -> Iterator[str]:
    for node in _own_nodes(statement):
        if isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _altered_names(statement: ast.stmt) -> Iterator[str]:
    for node in _own_nodes(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            owner = node.value.func
        elif isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            owner = node
        else:
            continue
        if isinstance(owner, ast.Name):
            continue
        while isinstance(owner, (ast.Attribute, ast.Subscript)):
            owner = owner.value
        if isinstance(owner, ast.Name):
            yield owner.id


def _free_names(tree: ast.Module) -> set[str]:
    """Names that may have come from an `import *`."""
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)} - vars(builtins).keys()
