"""Who refers to whom in one release. Constants are nodes too."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from kerneldiff.static.index.facts import SELF, digest, facts
from kerneldiff.static.index.names import Names, Symbol
from kerneldiff.static.index.outline import DEFINITIONS, Declaration
from kerneldiff.static.index.paths import is_private
from kerneldiff.static.index.resources import Resources

_REGISTERS = re.compile(r"regist|custom_op|triton_op|\.impl$|dispatch|\.def_?[a-z_]+$", re.I)
_REGISTERING_CALL = re.compile(r"[\w.\s=]*(regist|custom_op|triton_op|\.impl\b)[\w.]*\(", re.I)
# These only store what they are given, in the object that they are called on.
_ATTACHES = re.compile(r"[\w.]+\.(def_?[jv][jv]ps?|append|extend|update|add|setdefault)\(")
_CALL = re.compile(r"[\w.]+\(")
_VERSION = re.compile(r"_*(release_|git_)?(version|commit|git_hash)(_info|_tuple|_id)?_*", re.I)


def reachable(
    start: Iterable[Symbol], step: Callable[[Symbol], Iterable[Symbol]]
) -> Iterator[Symbol]:
    """Breadth first, `start` included. It takes no step that is not asked for."""
    order = list(dict.fromkeys(start))
    seen = set(order)
    yield from tuple(order)
    for symbol in order:
        for other in step(symbol):
            if other not in seen:
                seen.add(other)
                order.append(other)
                yield other


def closure(start: Iterable[Symbol], step: Callable[[Symbol], Iterable[Symbol]]) -> list[Symbol]:
    return list(reachable(start, step))


def is_version(binding: Declaration) -> bool:
    if binding.kind != "value" or not _VERSION.fullmatch(binding.name):
        return False
    return binding.name.startswith("_") or bool(re.search(r"\d\.\d", binding.text))


def outermost(binding: Declaration) -> Declaration:
    while binding.owner:
        binding = binding.owner
    return binding


class Graph:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.resources = Resources(names)
        self._uses: dict[Symbol, list[Symbol]] = {}
        self._users: dict[Symbol, list[Symbol]] = {}
        self._live: dict[Symbol, bool] = {}
        self._content: dict[Symbol, str] = {}
        self._mentioning: dict[tuple[str, str], list[Symbol]] = {}
        self._read = lru_cache(maxsize=8)(names.release.read)

    def uses(self, symbol: Symbol) -> list[Symbol]:
        if symbol not in self._uses:
            self._uses[symbol] = [s for s in dict.fromkeys(self._find_uses(symbol)) if s != symbol]
        return self._uses[symbol]

    def _find_uses(self, symbol: Symbol) -> Iterator[Symbol]:
        path, binding = symbol
        if is_version(binding):
            return
        for reference in facts(binding).references:
            for found, rest in self.names.targets(symbol, reference):
                if found:
                    yield found
                elif module := self.names.modules.get(rest):  # As in `getattr(module, name)`.
                    yield from self._in_force(module, self.names.scope(module).bindings)
        for test in binding.conditions:
            for name in re.findall(r"[A-Za-z_][\w.]*", test):
                yield from (t.symbol for t in self.names.resolve(path, name) if t.symbol)
        for name in facts(binding).annotations:  # An argument brings its class's code and defaults.
            classes = (t.symbol for t in self.names.resolve(path, name) if t.symbol)
            yield from (found for found in classes if found.binding.kind == "class")
        yield from (Symbol(path, amendment) for amendment in binding.amendments)
        if binding.kind == "class":
            yield from self._in_force(path, binding.members.bindings + binding.members.effects)
        if facts(binding).words and self._knows_a_registry(path):
            yield from self._looked_up(symbol)

    @staticmethod
    def _in_force(path: str, bindings: list[Declaration]) -> Iterator[Symbol]:
        return (Symbol(path, b) for b in bindings if not b.shadow and b.kind != "import")

    def _knows_a_registry(self, path: str) -> bool:
        names = self.names.scope(path).by_name
        return "dispatch" in names or any("registry" in name.lower() for name in names)

    def _looked_up(self, symbol: Symbol) -> Iterator[Symbol]:
        """Code that holds a key of a registry that its file knows may get what is under it."""
        known = self.names.scope(symbol.path).by_name
        for word in sorted({*facts(symbol.binding).words} - self._keys(symbol.binding)):
            for path in self.names.mentions.registering.get(word, ()):
                for binding in self.names.scope(path).bindings:
                    shared = any(d.partition(".")[0] in known for d in binding.decorators)
                    if (shared or "dispatch" in known) and word in self._keys(binding):
                        yield Symbol(path, binding)

    @staticmethod
    def _keys(binding: Declaration) -> set[str]:
        if not any("regist" in decorator.lower() for decorator in binding.decorators):
            return set()
        head = "\n".join(binding.text.split("\n")[: binding.line - binding.start])
        return set(re.findall(r"""["']([\w.:-]+)["']""", head))

    def users(self, symbol: Symbol) -> list[Symbol]:
        """Outside tests, unless it is itself in one."""
        if symbol not in self._users:
            self._users[symbol] = list(dict.fromkeys(self.each_user(symbol)))
        return self._users[symbol]

    def each_user(self, symbol: Symbol) -> Iterator[Symbol]:
        """For a search that may stop early, and so spare parsing the rest. Some come twice."""
        return (one for one in self._possible_users(symbol) if symbol in self.uses(one))

    def _possible_users(self, symbol: Symbol) -> Iterator[Symbol]:
        path, binding = symbol
        scope = binding.owner.members if binding.owner else self.names.scope(path)
        yield from (Symbol(path, b) for b in scope.bindings if binding in b.amendments)
        if binding.owner:
            yield Symbol(path, binding.owner)
        if not binding.name:
            return
        top = outermost(binding).name
        files = self.names.mentions.users(self.names.module_name(path), top)
        files[path].add(top)
        for file, words in files.items():
            yield from self.holding(file, {binding.short_name} if binding.owner else words)
        if keys := self._keys(binding):
            for file in self.names.mentions.dispatching:
                yield from self.holding(file, keys)
            for decorator in binding.decorators:
                for registry, _ in self.names.resolve(path, decorator):
                    if registry:
                        module = self.names.module_name(registry.path)
                        for file in self.names.mentions.users(module, registry.binding.name):
                            yield from self.holding(file, keys - {""})

    def mentioning(self, path: str, name: str) -> list[Symbol]:
        """The statements that spell a name of this file. Unlike `users`, it parses none."""
        if (path, name) not in self._mentioning:
            files = self.names.mentions.users(self.names.module_name(path), name)
            files[path].add(name)
            found = (one for file, words in files.items() for one in self.holding(file, words))
            self._mentioning[path, name] = list(found)
        return self._mentioning[path, name]

    def holding(self, path: str, words: set[str]) -> Iterator[Symbol]:
        """The statements of a file whose text holds one of the words, or another name for one."""
        scope = self.names.scope(path)
        words = words | {name for name, source in scope.aliases if source in words}
        pending = list(scope.statements)
        for binding in pending:
            for word in words:
                if not binding.conditions and word not in binding.text:
                    continue
                if binding.kind == "class":
                    pending += (b for b in binding.members.bindings if b.kind != "import")
                elif not binding.spells(word):
                    continue
                yield Symbol(path, binding)
                break

    def loaders(self, paths: list[str]) -> dict[str, list[Symbol]]:
        """For each of these data or native files, the statements that may load it."""
        found: dict[str, list[Symbol]] = {path: [] for path in paths}
        for file, words in self.resources.possible_loaders(paths) if paths else ():
            for symbol in self.holding(file, words):
                for path in self.resources.loaded_by(symbol) & found.keys():
                    found[path].append(symbol)
        return found

    def content(self, symbol: Symbol) -> str:
        """A digest of the statement, and of what each name in it means."""
        if symbol not in self._content:
            binding = symbol.binding
            parts = [self.names.dotted(symbol), *binding.conditions]
            if not is_version(binding):
                parts.append(facts(binding).shape)
                for reference in facts(binding).references:
                    parts.append(reference.name if reference.origin == SELF else "")
                    parts += [
                        f"{self.names.dotted(found) if found else ''}:{rest}"
                        for found, rest in self.names.targets(symbol, reference)
                    ] or [reference.name]
                parts += [b.name for b in binding.members.bindings if b.kind == "value"]
            self._content[symbol] = digest(*parts)
        return self._content[symbol]

    def reach_digest(self, symbol: Symbol) -> str:
        def step(one: Symbol) -> list[Symbol]:
            # A method works on the state that the rest of its class sets up.
            owner = one.binding.owner
            return [*self.uses(one), Symbol(one.path, owner)] if owner else self.uses(one)

        reached = closure([symbol], step)
        parts = {self.content(one) for one in reached}
        files = self.names.release.files
        loaded = {path for one in reached for path in self.resources.loaded_by(one)}
        parts |= {digest(path, files[path]) for path in loaded}
        # Importing a module runs its statements, and those of the packages above it.
        for path in {path for one in reached for path in self._imported_with(one.path)}:
            for effect in self.names.scope(path).effects:
                said = facts(effect)
                parts.add(digest(path, said.shape, *(r.name for r in said.references)))
        return digest(self.names.dotted(symbol), *sorted(parts))

    def _imported_with(self, path: str) -> Iterator[str]:
        yield path
        while path := path.rpartition("/")[0]:
            yield f"{path}/__init__.py"

    def is_public(self, symbol: Symbol) -> bool:
        path, binding = symbol
        if binding.owner:
            visible = not binding.shadow and not is_private(binding.short_name)
            return visible and self.is_public(Symbol(path, binding.owner))
        if binding.shadow or not binding.name:
            return False
        return not is_private(binding.name) or self.is_exported(path, binding.name)

    def listed(self, path: str) -> set[str]:
        """The names in a file's `__all__`."""
        found = self.names.scope(path).in_force("__all__")
        return {word for one in found for b in (one, *one.amendments) for word in facts(b).words}

    def is_exported(self, path: str, name: str) -> bool:
        if name in self.listed(path):
            return True
        importers = self.names.mentions.importers(self.names.module_name(path), name)
        return any(
            file.endswith("__init__.py") and (not is_private(alias) or alias in self.listed(file))
            for file, alias in importers
        )

    @staticmethod
    def is_registered(symbol: Symbol) -> bool:
        """By a decorator. A rule given to `f.defjvp` is not: it lives only if `f` does."""
        registering = (d for d in symbol.binding.decorators if _REGISTERS.search(d))
        return any(not d.endswith(("jvp", "vjp")) for d in registering)

    def is_registered_by_call(self, symbol: Symbol) -> bool:
        """As in `register_kernel("op", "cpu")(f)` or `library.impl("op", f)`, in its own file."""
        if symbol.binding.kind != "function":
            return False
        holders = self.holding(symbol.path, {symbol.binding.name})
        calls = (s for s in holders if _REGISTERING_CALL.match(s.binding.text))
        others = (call for call in calls if not call.binding.text.startswith(symbol.binding.name))
        return any(s.binding.kind not in DEFINITIONS and symbol in self.uses(s) for s in others)

    def is_live(self, symbol: Symbol) -> bool:
        if symbol not in self._live:
            self._live[symbol] = self._is_root(symbol) or self._has_live_user(symbol)
        return self._live[symbol]

    def _has_live_user(self, symbol: Symbol) -> bool:
        order, seen = [symbol], {symbol}
        for one in order:
            for user in self._possible_users(one):  # The first live one spares parsing the rest.
                if user not in seen and one in self.uses(user):
                    if self._live.get(user) or self._is_root(user):
                        return True
                    seen.add(user)
                    order.append(user)
        return False

    def _is_root(self, symbol: Symbol) -> bool:
        path, binding = symbol
        if not binding.name:
            scope = self.names.scope(path)
            acts = bool(_CALL.match(binding.text)) and not _ATTACHES.match(binding.text)
            return acts or binding in scope.effects or binding in scope.attempts
        if binding.kind == "value" and _REGISTERING_CALL.match(binding.text):
            return True
        if self.is_registered(symbol) or self.is_public(symbol):
            return True
        if binding.shadow or binding.kind not in DEFINITIONS:
            return False
        if binding.owner and self._is_root(Symbol(path, binding.owner)):
            return True
        # Dispatch that is too dynamic to follow counts as a use.
        data, name = self._read(path), binding.short_name
        return any(sign.encode() in data for sign in (f'"{name}"', f"'{name}'", "globals()"))
