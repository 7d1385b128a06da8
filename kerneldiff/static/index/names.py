"""What a name means in one release, through imports, re-exports and inheritance."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from kerneldiff.sources import Release
from kerneldiff.static.index.facts import SELF, NameUse, facts
from kerneldiff.static.index.mentions import Mentions
from kerneldiff.static.index.outline import DEFINITIONS, Declaration, Scope, outline
from kerneldiff.static.index.paths import absolute_module, is_test_path
from kerneldiff.support import Memo

_OUTLINES: Memo[str, Scope] = Memo(3_000)
_WORDS: Memo[str, str] = Memo(3_000)


class Symbol(NamedTuple):
    path: str
    binding: Declaration


class NameTarget(NamedTuple):
    symbol: Symbol | None
    rest: str  # The attributes that remain; with no symbol, the full name of an external or module.


class Names:
    def __init__(self, release: Release) -> None:
        self.release = release
        self._scopes: dict[str, Scope] = {}
        self._stars: dict[str, list[str]] = {}
        self._resolved: dict[tuple[str, str], list[NameTarget]] = {}
        self._bases: dict[Symbol, list[Symbol]] = {}
        self.module_name = cache(release.module_name)
        self._members: dict[tuple[str, str], list[NameTarget]] = {}
        self._resolving: set[tuple[str, str, int | None]] = set()

    @cached_property
    def paths(self) -> list[str]:
        return sorted(path for path in self.release.files if path.endswith(".py"))

    @cached_property
    def modules(self) -> dict[str, str]:
        """Each module's path, which is empty for a package with no `__init__.py`."""
        modules = {self.module_name(path): path for path in self.paths}
        for module in list(modules):
            while (module := module.rpartition(".")[0]) and module not in modules:
                modules[module] = ""
        return modules

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.release, (p for p in self.paths if not is_test_path(p)), self.absolute)

    def scope(self, path: str) -> Scope:
        if path not in self._scopes:
            if path not in self.release.files:
                return Scope()
            key = self.release.files[path]
            self._scopes[path] = _OUTLINES.get(key, lambda: outline(self.release.text(path)))
        return self._scopes[path]

    def absolute(self, path: str, written: str) -> str:
        if written.startswith("."):
            return absolute_module(written, self.module_name(path), path)
        folder, top = path.rpartition("/")[0], written.partition(".")[0]
        files = self.release.files
        # A script outside any package imports its neighbours by their bare names.
        if f"{folder}/{top}.py" in files and f"{folder}/__init__.py" not in files:
            beside = f"{folder}/{top}.py" != path and top not in self.modules
            return self.absolute(path, f".{written}") if beside else written
        return written

    def is_own(self, module: str) -> bool:
        """A bare folder that shares a name with an installed package does not hide it."""
        top = module.partition(".")[0]
        return bool(self.modules.get(top)) or ("." in module and module in self.modules)

    def targets(self, symbol: Symbol, reference: NameUse) -> list[NameTarget]:
        path, binding = symbol
        if reference.origin == SELF:
            if binding.owner is None:
                return []
            owner = Symbol(path, binding.owner)
            if reference.name.startswith("super."):
                name = reference.name.removeprefix("super.")
                return [t for base in self.bases(owner) for t in self.inherited(base, name)]
            return self.inherited(owner, reference.name)
        if reference.origin:
            return self.in_module(self.absolute(path, reference.origin), reference.name)
        immediate = binding.kind not in DEFINITIONS
        root, _, rest = reference.name.partition(".")
        siblings = binding.owner.members.in_force(root) if immediate and binding.owner else []
        if siblings := [sibling for sibling in siblings if sibling is not binding]:
            return [NameTarget(Symbol(path, sibling), rest) for sibling in siblings]
        if immediate or reference.name in binding.decorators:
            return self.resolve(path, reference.name, binding.start) or self.resolve(
                path, reference.name
            )
        if (key := (path, reference.name)) not in self._resolved:
            self._resolved[key] = self.resolve(path, reference.name)
        return self._resolved[key]

    def resolve(self, path: str, name: str, line: int | None = None) -> list[NameTarget]:
        """Everything that a dotted name may mean in a file; nothing for a builtin."""
        if (key := (path, name, line)) in self._resolving:
            return []
        self._resolving.add(key)
        try:
            root, _, rest = name.partition(".")
            scope = self.scope(path)
            found = [
                target
                for binding in scope.in_force(root, line)
                for target in self._follow(Symbol(path, binding), rest)
            ]
            return found or self._starred(path, name)
        finally:
            self._resolving.discard(key)

    def _starred(self, path: str, name: str) -> list[NameTarget]:
        root = name.partition(".")[0]
        for source in self.star_sources(path):
            words = self._words(source)
            if (f" {root} " in words or " * " in words) and (found := self.resolve(source, name)):
                return found
        return []

    def star_sources(self, path: str) -> list[str]:
        if path not in self._stars:
            stars = reversed(self.scope(path).in_force("*"))
            sources = (self.modules.get(self.absolute(path, star.source)) for star in stars)
            self._stars[path] = [source for source in sources if source]
        return self._stars[path]

    def _words(self, path: str) -> str:
        """The names that a file may bind, between spaces: a set would take far more room."""

        def scan() -> str:
            text = self.release.text(path)
            return " ".join(["", *set(re.findall(r"\w+", text)), "*" * ("import *" in text), ""])

        return _WORDS.get(self.release.files[path], scan)

    def _follow(self, symbol: Symbol, rest: str) -> list[NameTarget]:
        path, binding = symbol
        if binding.kind == "import":
            return self.in_module(
                self.absolute(path, binding.source), _join(binding.imported, rest)
            )
        if binding.kind == "value" and binding.source and not binding.amendments:
            found = self.resolve(path, _join(binding.source, rest), binding.start)
            if found and not any(target.symbol and target.rest for target in found):
                return found
        if binding.kind == "class" and rest:
            return self.inherited(symbol, rest) or [NameTarget(symbol, rest)]
        return [NameTarget(symbol, rest)]

    def in_module(self, module: str, name: str) -> list[NameTarget]:
        if (module, name) in self._members:
            return self._members[module, name]
        if not name or (module and module not in self.modules):
            return [NameTarget(None, _join(module, name))]
        root, _, rest = name.partition(".")
        path, inner = self.modules.get(module), _join(module, root)
        is_module = inner in self.modules
        found = []
        if path and (not is_module or root in self.scope(path).by_name):
            found = self.resolve(path, name)
        # A package may give a function the name of the module that it came from.
        if is_module and (not found or any(t.symbol and t.rest for t in found)):
            inside = self.in_module(inner, rest)
            found = inside if not found or any(t.symbol for t in inside) else found
        found = found or [NameTarget(None, _join(module, name))]
        if not self._resolving or any(target.symbol for target in found):
            self._members[module, name] = found
        return found

    def bases(self, symbol: Symbol) -> list[Symbol]:
        if symbol in self._bases:
            return self._bases[symbol]
        path, binding = symbol
        targets = [t for n in facts(binding).bases for t in self.resolve(path, n, binding.start)]
        bases = [s for s, rest in targets if s and not rest and s.binding.kind == "class"]
        if not self._resolving:  # Otherwise a circle of imports may have cut the search short.
            self._bases[symbol] = bases
        return bases

    def inherited(self, owner: Symbol, name: str) -> list[NameTarget]:
        root, _, rest = name.partition(".")
        lineage = [owner]
        for one in lineage:
            if members := one.binding.members.in_force(root):
                return [NameTarget(Symbol(one.path, member), rest) for member in members]
            lineage += [base for base in self.bases(one) if base not in lineage]
        return []

    def walk(self, path: str, scope: Scope | None = None) -> Iterator[Symbol]:
        """Every binding of a file, shadowed or not, with the members of its classes."""
        for binding in (scope or self.scope(path)).bindings:
            yield Symbol(path, binding)
            if binding.kind == "class":
                yield from self.walk(path, binding.members)

    def dotted(self, symbol: Symbol) -> str:
        return f"{self.module_name(symbol.path)}.{symbol.binding.name}"


def _join(*parts: str) -> str:
    return ".".join(filter(None, parts))
