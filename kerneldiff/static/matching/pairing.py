"""Match the statements of two releases, across renames and moves, and find those that differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.index.facts import SELF, NameUse, digest, facts
from kerneldiff.static.index.graph import is_version
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.outline import DEFINITIONS, Declaration, Scope
from kerneldiff.static.index.paths import is_test_path
from kerneldiff.static.matching.aligning import namesake_pairs
from kerneldiff.static.matching.likeness import (
    likeness_of,
    lines_of,
    nearness,
    phrases_of,
    related_names,
    same_code,
    same_text,
    text_of,
)
from kerneldiff.static.matching.written import statements_of

_SIMILAR = 0.6  # The share of their lines that a function and its renamed self have in common.
_SIMILAR_PHRASES = 0.7  # The same for runs of tokens, where the names are related too.
_DISTINCTIVE = 25  # Smaller functions are often alike by chance.


class SymbolPair(NamedTuple):
    old: Symbol | None
    new: Symbol | None


def _forwards(old: list[Declaration], new: list[Declaration]) -> bool:
    """A definition gave way to `name = other.name`, which is an import in all but form."""
    defined = len(old) == len(new) == 1 and old[0].kind in DEFINITIONS
    return defined and new[0].kind == "value" and bool(new[0].source)


class Pairing:
    def __init__(self, old: CodeIndex, new: CodeIndex, paths: Iterable[str]) -> None:
        self.old, self.new = old, new
        self.paths = list(paths)
        self.moved: dict[str, str] = {}
        self.edited: list[SymbolPair] = []  # Their text differs, or only one release has them.
        self._twins: dict[Symbol, Symbol] = {}  # New to old, where the text is the same.
        self._meanings: dict[tuple[bool, Symbol], str] = {}
        self._lines = cache(lines_of)
        for path in self.paths:
            self._match_scopes(path, old.names.scope(path), path, new.names.scope(path))
        self._match_across_files()
        self._lines.cache_clear()

    def _match_scopes(self, old_path: str, old: Scope, new_path: str, new: Scope) -> None:
        for name in dict.fromkeys([*new.by_name, *old.by_name]):
            before = [b for b in old.by_name.get(name, ()) if b.kind != "import"]
            after = [b for b in new.by_name.get(name, ()) if b.kind != "import"]
            if not before and not after:
                continue
            if not new.owner and _forwards(before, after):
                after = []  # So that the definition is looked for where it went.
            for first, second in namesake_pairs(before, after, likeness_of):
                self._add(
                    Symbol(old_path, first) if first else None,
                    Symbol(new_path, second) if second else None,
                )

    def _add(self, old: Symbol | None, new: Symbol | None) -> None:
        if old and new:
            before, after = self.old.names.dotted(old), self.new.names.dotted(new)
            if before != after:
                self.moved[after] = before
            if before == after and same_text(old.binding, new.binding):
                self._twins[new] = old
                return
            self._match_scopes(old.path, old.binding.members, new.path, new.binding.members)
        self.edited.append(SymbolPair(old, new))

    def _match_across_files(self) -> None:
        def name(symbol: Symbol) -> Hashable:
            return symbol.binding.kind, symbol.binding.name

        def name_and_text(symbol: Symbol) -> Hashable:
            return symbol.binding.name, symbol.binding.text

        def shape(symbol: Symbol) -> Hashable:
            if symbol.binding.kind not in ("function", "method") or is_test_path(symbol.path):
                return None
            said = facts(symbol.binding)
            return said.shape, said.size < _DISTINCTIVE and symbol.path

        def folder(symbol: Symbol) -> Hashable:
            return symbol.binding.kind if symbol.binding.kind in DEFINITIONS else None

        self._match_by(name_and_text, 0)
        self._match_by(name, 0.25)
        self._match_by(shape, 0)
        self._match_by(folder, _SIMILAR)
        self._match_relatives()

    def _leftovers(self) -> tuple[list[Symbol], list[Symbol]]:
        gone = [m.old for m in self.edited if m.old and not m.new]
        return gone, [m.new for m in self.edited if m.new and not m.old]

    def _match_relatives(self) -> None:
        """A short function shares few whole lines with itself, once a local is renamed too."""
        gone, come = (
            [symbol for symbol in side if symbol.binding.kind == "function"]
            for side in self._leftovers()
        )
        phrases, scored = cache(phrases_of), []
        for i, j in related_names(*([s.binding.name for s in side] for side in (gone, come))):
            old, new = gone[i], come[j]
            one, other = phrases(old.binding), phrases(new.binding)
            shared = (one & other).total()
            score = 2 * shared / max(one.total() + other.total(), 1)
            if score >= _SIMILAR_PHRASES and shared >= _DISTINCTIVE:
                scored.append((score + nearness(old.path, new.path), old, new))
        self._take_best(scored)

    def _match_by(self, key: Callable[[Symbol], Hashable], least: float) -> None:
        """Pair leftovers that share a key and at least this share of their lines, best first."""
        gone, come = self._leftovers()
        if not gone or not come:
            return
        groups = defaultdict(list)
        for symbol in gone:
            groups[key(symbol)].append((symbol, self._lines(symbol.binding)))
        groups.pop(None, None)
        scored = []
        for new in come if groups else ():
            others = groups.get(key(new), ())
            second = self._lines(new.binding) if others else frozenset()
            for old, first in others:
                if least and first.isdisjoint(second):
                    continue
                shared = len(first & second)
                score = 2 * shared / max(len(first) + len(second), 1)
                if score >= least and (least < _SIMILAR or shared >= 3):
                    scored.append((score + nearness(old.path, new.path), old, new))
        self._take_best(scored)

    def _take_best(self, scored: list[tuple[float, Symbol, Symbol]]) -> None:
        taken: set[tuple[bool, Symbol]] = set()
        for _, old, new in sorted(scored, key=lambda entry: -entry[0]):
            if (False, old) not in taken and (True, new) not in taken:
                taken |= {(False, old), (True, new)}
                self._add(old, new)
        self.edited = [
            (match)
            for match in self.edited
            if all(match) or (match.new is not None, match.new or match.old) not in taken
        ]

    def differing(self) -> Iterator[SymbolPair]:
        """The statements whose behaviour may differ, those that only read what changed too.

        One at a time, so that the caller finds each one's syntax tree still at hand.
        """
        yield from filter(self._differs, self.edited)
        seen = {match.new for match in self.edited}
        for reader in self._readers():
            if reader not in seen and reader.binding.name:
                seen.add(reader)
                twin = self._twins.get(reader) or self._twin(reader)
                if twin and self._differs(match := SymbolPair(twin, reader)):
                    yield match

    def shifted(self, old: Symbol, new: Symbol) -> set[str]:
        """The words that two versions of a definition share, but that mean something else now."""
        before, after = facts(old.binding).references, facts(new.binding).references
        words = {
            one.name.rpartition(".")[2]
            for one in set(before) & set(after)
            if self.meaning_of(self.old, old, one) != self.meaning_of(self.new, new, one)
        }
        if any(one.origin not in ("", SELF) for one in set(before) ^ set(after)):
            for symbol in (old, new):  # An import in the function may give a name a new meaning.
                origins = statements_of(symbol.binding)[-1].scope.origins
                words |= {name for name, origin in origins.items() if origin}
        return words

    def _twin(self, symbol: Symbol) -> Symbol | None:
        scope = self.old.names.scope(symbol.path)
        *owners, name = symbol.binding.name.split(".")
        for owner in owners:
            scope = next((b.members for b in scope.in_force(owner)), Scope())
        same = (b for b in scope.by_name.get(name, ()) if same_code(b.text, symbol.binding.text))
        return next((Symbol(symbol.path, binding) for binding in same), None)

    def _readers(self) -> Iterator[Symbol]:
        """Statements that mention a constant or an import whose meaning changed."""
        pending = [(path, name) for path in self.paths for name in self.rebound(path)]
        seen = set(pending)
        for path, name in pending:
            for reader in self.new.graph.mentioning(path, name):
                yield reader
                constant = (reader.path, reader.binding.name)
                if reader.binding.kind == "value" and constant not in seen:
                    seen.add(constant)
                    pending += [constant] if self._means_other(*constant) else []
        for _, new in self.edited:
            if new and new.binding.kind == "value" and (owner := new.binding.owner):
                readers = (b for b in owner.members.bindings if new.binding.short_name in b.text)
                yield from (Symbol(new.path, binding) for binding in readers)

    def rebound(self, path: str) -> Iterator[str]:
        """The names that a file binds in another way, and to something else."""

        def said(scope: Scope, name: str) -> list[Hashable]:
            return [
                (b.source, b.imported)
                if b.kind == "import"
                else b.kind in DEFINITIONS or text_of(b)
                for b in scope.in_force(name)
            ]

        old, new = self.old.names.scope(path), self.new.names.scope(path)
        for name in new.by_name:
            differs = name in old.by_name and said(old, name) != said(new, name)
            if differs and not name.startswith("__") and self._means_other(path, name):
                yield name

    def _means_other(self, path: str, name: str) -> bool:
        before, after = (
            self._target_meanings(code, code.names.resolve(path, name))
            for code in (self.old, self.new)
        )
        return before != after

    def _differs(self, match: SymbolPair) -> bool:
        if not match.old or not match.new:
            return True
        if facts(match.old.binding).shape != facts(match.new.binding).shape:
            return not is_version(match.new.binding)
        return self._meaning(self.old, match.old) != self._meaning(self.new, match.new)

    def is_copy(self, old: Symbol, new: Symbol) -> bool:
        """Two definitions with the same code, whatever their names and places."""
        before, after = old.binding.members.bindings, new.binding.members.bindings
        if [b.short_name for b in before] != [b.short_name for b in after]:
            return False
        members = zip(before, after, strict=True)
        return not self._differs(SymbolPair(old, new)) and all(
            self.is_copy(Symbol(old.path, a), Symbol(new.path, b)) for a, b in members
        )

    def _meaning(self, code: CodeIndex, symbol: Symbol) -> str:
        """A digest with constants' values in it, and only the identity of other definitions."""
        if (key := (code is self.new, symbol)) in self._meanings:
            return self._meanings[key]
        self._meanings[key] = ""  # A constant's amendments mention the constant.
        binding = symbol.binding
        if not is_version(binding):
            parts = [facts(binding).shape, *binding.conditions]
            parts += [self.meaning_of(code, symbol, r) for r in facts(binding).references]
            effects = (a for a in binding.amendments if a.kind == "effect")
            parts += [self._meaning(code, Symbol(symbol.path, effect)) for effect in effects]
            self._meanings[key] = digest(*parts)
        return self._meanings[key]

    def meaning_of(self, code: CodeIndex, symbol: Symbol, reference: NameUse) -> str:
        owner = symbol.binding.owner
        root = reference.name.partition(".")[0]
        if reference.origin == SELF and not (owner and root in owner.members.by_name):
            return reference.name
        return self._target_meanings(code, code.names.targets(symbol, reference)) or reference.name

    def _target_meanings(
        self, code: CodeIndex, targets: Iterable[tuple[Symbol | None, str]]
    ) -> str:
        parts = set()
        for found, rest in targets:
            if found and found.binding.kind in DEFINITIONS:
                parts.add(f"{self.identity(code, found)}:{rest}")
            else:
                parts.add(f"{self._meaning(code, found) if found else ''}:{rest}")
        return " ".join(sorted(parts))

    def identity(self, code: CodeIndex, symbol: Symbol) -> str:
        """Its dotted name in the old release."""
        dotted = code.names.dotted(symbol)
        return self.moved.get(dotted, dotted) if code is self.new else dotted
