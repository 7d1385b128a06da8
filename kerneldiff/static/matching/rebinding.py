"""Names that now stand for another function: a switched export, or `jit` of something else."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.index.names import NameTarget, Symbol
from kerneldiff.static.index.outline import DEFINITIONS, Declaration
from kerneldiff.static.index.paths import is_private
from kerneldiff.static.matching.aligning import differing_runs
from kerneldiff.static.matching.pairing import Pairing, SymbolPair

_MOST_WRAPPERS = 4


class Referent(NamedTuple):
    statement: Symbol  # What binds the name.
    called: NameTarget  # What a user of the name gets.
    core: NameTarget  # The same, without wrappers such as `jit`.


class Rebinding(NamedTuple):
    name: str
    old: Referent
    new: Referent

    def matches(self) -> Iterator[SymbolPair]:
        """What to compare. The arithmetic of a class is in its methods."""
        yield SymbolPair(self.old.called.symbol, self.new.called.symbol)
        old, new = self.old.core.symbol, self.new.core.symbol
        yield SymbolPair(old, new)
        if old and new:
            for name in ("forward", "backward", "__call__"):
                sides = (one.binding.members.in_force(name) for one in (old, new))
                for before, after in zip(*sides, strict=False):
                    yield SymbolPair(Symbol(old.path, before), Symbol(new.path, after))


def rebindings(pairing: Pairing, differing: list[SymbolPair]) -> Iterator[Rebinding]:
    old, new = pairing.old, pairing.new
    places = [(path, name) for path in pairing.paths for name in _restated(old, new, path)]
    # A wrapper's own text is the same where only the import of what it wraps changed.
    values = (s for _, s in differing if s and s.binding.wraps and not s.binding.owner)
    places += [(symbol.path, symbol.binding.name) for symbol in values]
    for path, name in dict.fromkeys(places):
        before, after = _meanings(old, path, name), _meanings(new, path, name)
        gone = [a for a in before if not any(_same(pairing, a.core, b.core) for b in after)]
        come = [b for b in after if not any(_same(pairing, a.core, b.core) for a in before)]
        for first, second in zip(gone or before, come, strict=False):
            own = first.core.symbol or second.core.symbol
            if own and (_is_offered(old, name, first) or _is_offered(new, name, second)):
                yield Rebinding(name, first, second)


def counterparts(pairing: Pairing, found: list[Rebinding]) -> dict[str, str]:
    """The dotted name of what each name gives now, to that of what it gave."""
    called = ((one.old.called.symbol, one.new.called.symbol) for one in found)
    names = (
        (pairing.old.names.dotted(a), pairing.new.names.dotted(b)) for a, b in called if a and b
    )
    return {new: old for old, new in names if old != new}


def _restated(old: CodeIndex, new: CodeIndex, path: str) -> Iterator[str]:
    """The names that a file binds in another way, judged without reading other files."""

    def said(code: CodeIndex, name: str) -> list[Hashable]:
        bindings = code.names.scope(path).in_force(name)
        return [b.kind in DEFINITIONS or (b.source, b.imported, b.wraps) for b in bindings]

    if path not in old.release.files or path not in new.release.files:
        return
    starred = said(old, "*") != said(new, "*")
    names = [*new.names.scope(path).by_name, *old.names.scope(path).by_name]
    for name in dict.fromkeys(names):
        before, after = said(old, name), said(new, name)
        if name != "*" and before != after and ((before and after) or said(new, "*") or starred):
            yield name
    if starred:
        first, second = old.names.star_sources(path), new.names.star_sources(path)
        # A package may star hundreds of modules, so read only those that came, went or moved.
        for gone, come in differing_runs(first, second):
            yield from _offered(old, [first[i] for i in gone])
            yield from _offered(new, [second[j] for j in come])


def _offered(code: CodeIndex, sources: list[str]) -> Iterator[str]:
    """What `import *` takes from these files."""
    for source in sources:
        if listed := code.graph.listed(source):
            yield from sorted(listed)
        else:
            names = code.names.scope(source).by_name
            yield from (name for name in names if name != "*" and not is_private(name))
            sources += [s for s in code.names.star_sources(source) if s not in sources]


def _meanings(code: CodeIndex, path: str, name: str) -> list[Referent]:
    """Several, where an `if` or a `try` chooses."""
    targets = [target for target in code.names.resolve(path, name) if _is_callable(code, target)]
    bindings = code.names.scope(path).in_force(name) or _stars(code, path, name)
    if not bindings:
        return []
    statements = bindings if len(bindings) == len(targets) else bindings[:1] * len(targets)
    return [
        Referent(Symbol(path, binding), target, _unwrapped(code, target))
        for binding, target in zip(statements, targets, strict=True)
    ]


def _stars(code: CodeIndex, path: str, name: str) -> list[Declaration]:
    """The last `import *` that brings the name."""
    names = code.names
    for star in reversed(names.scope(path).in_force("*")):
        if any(t.symbol for t in names.in_module(names.absolute(path, star.source), name)):
            return [star]
    return []


def _is_callable(code: CodeIndex, target: NameTarget) -> bool:
    if target.symbol:
        return target.rest in ("", "apply") and code.definition(target.symbol) is not None
    library = target.rest.partition(".")[0]
    return library in vocabulary.ARRAY_LIBRARIES and not code.names.is_own(target.rest)


def _unwrapped(code: CodeIndex, target: NameTarget) -> NameTarget:
    for _ in range(_MOST_WRAPPERS):
        if not target.symbol or target.symbol.binding.kind != "value":
            break
        path, binding = target.symbol
        names = binding.wraps or [binding.source]
        inner = (t for name in names for t in code.names.resolve(path, name, binding.start))
        target = next((t for t in inner if t.symbol and _is_callable(code, t)), target)
    return target


def _same(pairing: Pairing, old: NameTarget, new: NameTarget) -> bool:
    """One function, wherever it lives now, or an exact copy of it."""
    if not old.symbol or not new.symbol:
        return old == new
    if pairing.identity(pairing.old, old.symbol) == pairing.identity(pairing.new, new.symbol):
        return True
    return pairing.is_copy(old.symbol, new.symbol)


def _is_offered(code: CodeIndex, name: str, meaning: Referent) -> bool:
    """Otherwise the name is only for its file, whose functions are reported for calling it."""
    path, binding = meaning.statement
    if binding.kind == "value" and binding.wraps:
        return True
    if not is_private(name):
        if binding.kind != "import" or path.endswith("__init__.py"):
            return True
        word = re.compile(rf"\b{re.escape(name)}\b")
        if not any(word.search(user.binding.text) for user in code.graph.holding(path, {name})):
            return True
    return code.graph.is_exported(path, name)
