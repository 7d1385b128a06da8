"""One release's definitions and its call graph. Files are read only as questions need them."""

import ast
import re
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from kerneldiff.options import Options
from kerneldiff.sources import Release
from kerneldiff.static.index.facts import facts
from kerneldiff.static.index.graph import Graph, closure, reachable
from kerneldiff.static.index.names import Names, NameTarget, Symbol
from kerneldiff.static.index.outline import DEFINITIONS
from kerneldiff.static.index.paths import is_test_path
from kerneldiff.static.index.syntax import parse
from kerneldiff.support import Memo

_TREES: Memo[tuple["CodeIndex", str], ast.Module] = Memo(8)


@dataclass(frozen=True, order=True)
class Definition:
    """A function, class, method, or `name = wrapper(function)`. Nested functions are not."""

    path: str
    module: str
    qualname: str
    line: int
    end_line: int
    kind: str  # function, class, method or alias.

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.qualname}"


class CodeIndex:
    """Safe to share between threads. Hold `lock` to use `names` or `graph` directly."""

    def __init__(self, release: Release, options: Options) -> None:
        self.release = release
        self.options = options
        self.names = Names(release)
        self.graph = Graph(self.names)
        self.lock = threading.RLock()
        self._symbols: dict[Definition, Symbol] = {}
        self._defined: dict[Symbol, Definition | None] = {}
        self._reaches: Memo[Definition, frozenset[Definition]] = Memo(512)

    def definitions(self, path: str) -> tuple[Definition, ...]:
        """Those in force."""
        with self.lock:
            symbols = self.names.walk(path) if path.endswith(".py") else ()
            return tuple(sorted(self._definitions(s for s in symbols if in_force(s))))

    def find(self, text: str) -> list[Definition]:
        """The definitions outside tests whose dotted name holds `text`, in any case."""
        text = text.lower()
        found: list[Definition] = []
        for path in self.names.paths:
            if not is_test_path(path) and self.may_define(path, text):
                found += [d for d in self.definitions(path) if text in d.dotted.lower()]
        return found

    def may_define(self, path: str, text: str) -> bool:
        """Whether a dotted name of this file can hold `text`, judged without parsing it."""
        module, text = f"{self.release.module_name(path).lower()}.", text.lower()
        if text in module:
            return True
        data = self.release.read(path).lower()
        return all(part in module or part.encode() in data for part in text.split("."))

    def lookup(self, dotted: str) -> Definition | None:
        """Follows re-exports."""
        with self.lock:
            found = self._first(self.names.in_module("", dotted))
            return found if isinstance(found, Definition) else None

    def resolve(self, path: str, name: str) -> Definition | str | None:
        """What a dotted name means in a file: a definition, or an external's full name."""
        with self.lock:
            return self._first(self.names.resolve(path, name))

    def tree(self, path: str) -> ast.Module | None:
        """Shared: do not alter it."""
        try:
            return _TREES.get((self, path), lambda: parse(self.release.text(path)))
        except SyntaxError:
            return None

    def node(self, definition: Definition) -> ast.stmt:
        """Shared: do not alter it. `pass` for a definition that does not parse."""
        binding = self.symbol(definition).binding
        return ast.Pass(lineno=binding.line, col_offset=0) if facts(binding).error else binding.node

    def callees(self, definition: Definition) -> frozenset[Definition]:
        """Any reference counts, also by way of a constant or a registry."""
        return self._neighbours(definition, self.graph.uses)

    def callers(self, definition: Definition) -> frozenset[Definition]:
        """Outside tests. A class counts as a caller of its methods."""
        return self._neighbours(definition, self.graph.users)

    def reach(self, definition: Definition) -> frozenset[Definition]:
        return self._reaches.get(definition, lambda: self.nearest(definition, None))

    def nearest(self, definition: Definition, most: int | None) -> frozenset[Definition]:
        """So many of the definitions that it reaches, the nearest first."""
        with self.lock:
            reached = reachable([self.symbol(definition)], self.graph.uses)
            return frozenset(islice(filter(None, map(self.definition, reached)), most))

    def reach_digest(self, definition: Definition) -> str:
        """Changes with all that it reaches, but not with comments, layout or version strings."""
        with self.lock:
            return self.graph.reach_digest(self.symbol(definition))

    def externals(self, definition: Definition) -> frozenset[str]:
        with self.lock:
            symbol = self.symbol(definition)
            references = facts(symbol.binding).references
            targets = (t for reference in references for t in self.names.targets(symbol, reference))
            return frozenset(target.rest for target in targets if not target.symbol)

    def imported_packages(self, paths: Iterable[str]) -> frozenset[str]:
        """The third-party top-level modules that these files import, in functions too."""
        with self.lock:
            modules = set()
            for path in paths:
                for binding in self.names.scope(path).bindings:
                    written = [binding.source] if binding.kind == "import" else []
                    if binding.kind in DEFINITIONS:
                        written = [a or b for a, b in _LOCAL_IMPORT.findall(binding.text)]
                    modules |= {self.names.absolute(path, w) for w in written if w[0] != "."}
            tops = {module.partition(".")[0] for module in modules if not self.names.is_own(module)}
            return frozenset(tops - sys.stdlib_module_names)

    def is_public(self, definition: Definition) -> bool:
        """Its name has no leading underscore, or is exported."""
        with self.lock:
            return self.graph.is_public(self.symbol(definition))

    def is_exported(self, definition: Definition) -> bool:
        """By `__all__`, or by a package's `__init__`."""
        with self.lock:
            return self.graph.is_exported(definition.path, definition.qualname.partition(".")[0])

    def is_registered(self, definition: Definition) -> bool:
        with self.lock:
            symbol = self.symbol(definition)
            return self.graph.is_registered(symbol) or self.graph.is_registered_by_call(symbol)

    def is_live(self, definition: Definition) -> bool:
        with self.lock:
            return self.graph.is_live(self.symbol(definition))

    def symbol(self, definition: Definition) -> Symbol:
        with self.lock:
            if definition not in self._symbols:
                self._definitions(self.names.walk(definition.path))
            return self._symbols[definition]

    def definition(self, symbol: Symbol) -> Definition | None:
        """None for a constant, an import or a bare statement."""
        if symbol not in self._defined:
            self._defined[symbol] = self._definition(symbol)
        return self._defined[symbol]

    def _definition(self, symbol: Symbol) -> Definition | None:
        path, binding = symbol
        if binding.kind not in DEFINITIONS and not self._is_alias(symbol):
            return None
        kind = binding.kind if binding.kind in DEFINITIONS else "alias"
        module = self.release.module_name(path)
        found = Definition(path, module, binding.name, binding.line, binding.end_line, kind)
        self._symbols[found] = symbol
        return found

    def _is_alias(self, symbol: Symbol, depth: int = 4) -> bool:
        path, binding = symbol
        if binding.kind != "value" or binding.owner or not depth:
            return False
        for name in binding.wraps or [binding.source]:
            for found, rest in self.names.resolve(path, name, binding.start) if name else ():
                if found and found.binding.kind == "class":
                    if rest == "apply":
                        return True
                elif found and binding.wraps and not rest and self._is_callable(found, depth - 1):
                    return True
        return False

    def _is_callable(self, symbol: Symbol, depth: int) -> bool:
        return symbol.binding.kind in DEFINITIONS or self._is_alias(symbol, depth)

    def _definitions(self, symbols: Iterable[Symbol]) -> frozenset[Definition]:
        return frozenset(filter(None, map(self.definition, symbols)))

    def _neighbours(
        self, definition: Definition, step: Callable[[Symbol], list[Symbol]]
    ) -> frozenset[Definition]:
        with self.lock:
            first = step(self.symbol(definition))
            near = closure(first, lambda one: [] if self.definition(one) else step(one))
            return self._definitions(near) - {definition}

    def _first(self, targets: list[NameTarget]) -> Definition | str | None:
        own = [self.definition(target.symbol) for target in targets if target.symbol]
        external = [target.rest for target in targets if not target.symbol]
        return next(filter(None, own), None) or next(iter(external), None)


def usable_files(code: CodeIndex) -> frozenset[str]:
    """The files other than Python that a run could read: no docs, metadata or tests."""
    return code.graph.resources.usable


_LOCAL_IMPORT = re.compile(
    r"^[ \t]+(?:from ([\w.]+) import |import ([\w.]+)(?: as \w+)?[ \t]*(?:#.*)?$)", re.MULTILINE
)


def in_force(symbol: Symbol) -> bool:
    binding = symbol.binding
    while binding.owner and not binding.shadow:
        binding = binding.owner
    return not binding.shadow
