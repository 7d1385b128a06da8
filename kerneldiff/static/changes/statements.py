"""Every changed statement, setting and file that can move a result: what a run must account for."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from kerneldiff.sources import Release
from kerneldiff.static.changes.collecting import swept
from kerneldiff.static.changes.inert import is_inert, is_inert_declaration
from kerneldiff.static.changes.readers import definitions_at, importers, with_methods
from kerneldiff.static.index.code import CodeIndex, Definition, in_force
from kerneldiff.static.index.facts import NameUse, facts
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.outline import DEFINITIONS
from kerneldiff.static.index.paths import is_native_path, is_test_path, is_usable_path
from kerneldiff.static.matching.bodies import Body, Edited, edited_statements
from kerneldiff.static.matching.likeness import same_code
from kerneldiff.static.matching.pairing import Pairing, SymbolPair
from kerneldiff.static.matching.rebinding import Rebinding
from kerneldiff.static.matching.written import FUNCTIONS, Written, statements_of

_CALLABLE = ("function", "method")


@dataclass(frozen=True)
class Lines:
    path: str
    first: int
    last: int


@dataclass(frozen=True)
class ChangedStatement:
    path: str
    function: str  # Qualified in its module; empty at the module's level.
    line: int  # In the new release, or in the old one for a removal; 0 for a whole file.
    old: Lines | None  # Of a compound statement, the header. Neither is given for a whole file.
    new: Lines | None
    kind: str  # statement (a line tracer sees it), setting, data or native.
    users: tuple[Definition, ...] = ()  # Of the new release: what holds, reads or loads it.


class StatementListing:
    """Unless it is `for_run`, it lists only settings and edited data, which become findings."""

    def __init__(self, pairing: Pairing, *, for_run: bool) -> None:
        self._pairing, self._for_run = pairing, for_run
        self.rewritten: set[Definition] = set()  # Functions that are new, or have another text.
        self._matches: list[SymbolPair] = []
        self._found: list[ChangedStatement] = []
        self._reading_settings: list[SymbolPair] = []  # These wait until the settings are known.

    def add(self, match: SymbolPair) -> None:
        old, new = match
        if new and new.binding.kind in _CALLABLE:
            self._add_function(old, new)
            if not old or old.binding.conditions == new.binding.conditions:
                return
        self._matches.append(match)
        if new and not old and new.binding.kind == "class":  # Each of its methods is new code.
            self.rewritten.update(filter(None, [self._pairing.new.definition(new)]))
            for member in new.binding.members.bindings:
                if member.kind in DEFINITIONS:
                    self.add(SymbolPair(None, Symbol(new.path, member)))

    def _add_function(self, old: Symbol | None, new: Symbol) -> None:
        pairing, match = self._pairing, SymbolPair(old, new)
        if not old or old.binding.text != new.binding.text:
            self.rewritten.update(filter(None, [pairing.new.definition(new)]))
        if self._for_run and _counts(pairing, match):
            if old and pairing.shifted(old, new):
                self._reading_settings.append(match)
            else:
                self._found += _in_function(pairing, match, set())

    def statements(self, rebound: list[Rebinding], paths: list[str]) -> list[ChangedStatement]:
        """Within `paths`, the files that differ."""
        pairing = self._pairing
        found = [
            *_settings(pairing, [match for match in self._matches if _counts(pairing, match)]),
            *(_rebound_names(pairing, rebound) if self._for_run else ()),
            *_bare_statements(pairing),
        ]
        explained = {user for setting in found for user in setting.users}
        for match in swept(self._reading_settings):
            found += _in_function(pairing, match, explained)
        if not self._for_run:
            both = pairing.old.release.files.keys() & pairing.new.release.files.keys()
            paths = [path for path in paths if path in both and not is_native_path(path)]
        found += [*self._found, *_resources(pairing.old, pairing.new, paths)]
        found.sort(key=lambda one: not one.users)  # Of two accounts, the one that leads somewhere.
        distinct = {(s.path, s.new or s.old, bool(s.new), s.kind): s for s in found[::-1]}
        return sorted(distinct.values(), key=lambda one: (one.path, one.line))


def unread_files(old: Release, new: Release, paths: Iterable[str]) -> Iterator[ChangedStatement]:
    """Files that were left out or do not parse. Anything in them may have changed."""
    known = set(old.files.values())
    for path in paths:
        differs = path in new.files and (path in old.files or new.files[path] not in known)
        if differs and (_is_code(path) or is_usable_path(path)):
            yield ChangedStatement(path, "", 0, None, None, _file_kind(path))


def _is_code(path: str) -> bool:
    return path.endswith(".py") and not is_test_path(path) and path != "setup.py"


def _file_kind(path: str) -> str:
    return "statement" if path.endswith(".py") else "native" if is_native_path(path) else "data"


def _counts(pairing: Pairing, match: SymbolPair) -> bool:
    symbol = match.new or match.old
    assert symbol
    if not _is_code(symbol.path) or any(one and facts(one.binding).error for one in match):
        return False
    if all(is_inert_declaration(one.binding) for one in match if one):
        return False
    return not match.new or (in_force(symbol) and pairing.new.graph.is_live(symbol))


def _lines(symbol: Symbol | None) -> Lines | None:
    if symbol is None:
        return None
    path, binding = symbol
    return Lines(
        path, binding.start, binding.line if binding.kind in DEFINITIONS else binding.end_line
    )


def _setting(
    old: Symbol | None, new: Symbol | None, users: tuple[Definition, ...]
) -> ChangedStatement:
    symbol = new or old
    assert symbol
    path, binding = symbol
    function = binding.owner.name if binding.owner else ""
    function = binding.name if binding.kind in DEFINITIONS else function
    return ChangedStatement(
        path, function, binding.line, _lines(old), _lines(new), "setting", users
    )


def _settings(pairing: Pairing, matches: list[SymbolPair]) -> Iterator[ChangedStatement]:
    """Constants, aliases, attributes, the headers of classes, and the conditions around any."""
    code = pairing.new
    for old, new in matches:
        if not new:
            assert old
            if heirs := _successors(code, old):
                yield _setting(old, None, definitions_at(code, heirs))
            continue
        binding = new.binding
        if not old:
            if binding.kind == "value" and (users := definitions_at(code, [new])):
                yield _setting(None, new, users)
        elif old.binding.conditions != binding.conditions or _is_restated(old, new):
            yield _setting(old, new, definitions_at(code, with_methods(new)))


def _is_restated(old: Symbol, new: Symbol) -> bool:
    """Otherwise it differs only through what it reads, which is listed by itself."""
    if new.binding.kind in _CALLABLE:
        return False
    if new.binding.kind == "class":
        first, second = facts(old.binding), facts(new.binding)
        return (first.shape, first.references) != (second.shape, second.references)
    return not same_code(old.binding.text, new.binding.text)


def _successors(code: CodeIndex, gone: Symbol) -> list[Symbol]:
    """What a removed name gives now: an inherited member, or the definition that it had hidden."""
    path, binding = gone
    if binding.shadow:
        return []
    if not binding.owner:
        found = code.names.scope(path).in_force(binding.name)
        return [Symbol(path, one) for one in found if one.kind == binding.kind]
    targets = code.names.resolve(path, binding.name)
    return [found for found, rest in targets if found and (not rest or _overrode(gone))]


def _overrode(member: Symbol) -> bool:
    """It may have replaced what a base class from another package offers."""
    binding = member.binding
    hooks = ("forward", "backward", "setup_context", "reset_parameters", "setup")
    return binding.short_name in hooks or binding.short_name.endswith("__")


def _rebound_names(pairing: Pairing, rebound: list[Rebinding]) -> Iterator[ChangedStatement]:
    """Imports and plain aliases that now give something else."""
    old, new = pairing.old, pairing.new
    for path in filter(_is_code, pairing.paths):
        for name in pairing.rebound(path):
            before, after = (code.names.scope(path).in_force(name) for code in (old, new))
            if not before or not after or {b.kind for b in (*before, *after)} == {"value"}:
                continue
            if after[-1].kind in DEFINITIONS or is_inert_declaration(after[-1]):
                continue
            if users := definitions_at(new, importers(new, path, name)):
                yield _setting(Symbol(path, before[-1]), Symbol(path, after[-1]), users)
    for one in rebound:
        statement = one.new.statement
        if statement.binding.kind not in DEFINITIONS:
            meant = filter(None, [one.new.called.symbol])
            users = definitions_at(new, [*importers(new, statement.path, one.name), *meant])
            yield _setting(one.old.statement, statement, users)


def _bare_statements(pairing: Pairing) -> Iterator[ChangedStatement]:
    """Those that bind no name, such as `f.defvjp(...)`, `TABLE[key] = f` and `register(f)`."""
    sides: dict[str, list[list[Symbol]]] = {}
    for path in filter(_is_code, pairing.paths):
        before, after = (_effects(code, path) for code in (pairing.old, pairing.new))
        if [_text(one) for one in before] != [_text(one) for one in after]:
            sides[path] = [before, after]
    keys = [
        {one: _effect_key(pairing, code, one) for both in sides.values() for one in both[side]}
        for side, code in enumerate((pairing.old, pairing.new))
    ]
    counts = [Counter(side.values()) for side in keys]
    for both in sides.values():
        gone, come = (
            [
                one
                for one in both[side]
                if counts[side][keys[side][one]] > counts[1 - side][keys[side][one]]
            ]
            for side in (0, 1)
        )
        for old, new in zip_longest(gone, come):
            affected = [new] if new else _still_named(pairing, old)
            users = definitions_at(pairing.new, affected)
            if new or users:
                yield _setting(old, new, users)


def _text(symbol: Symbol) -> tuple[str, ...]:
    return symbol.binding.text, *symbol.binding.conditions


def _effects(code: CodeIndex, path: str) -> list[Symbol]:
    scope = code.names.scope(path)
    found = [*scope.effects, *(a for b in scope.bindings for a in b.amendments if not a.name)]
    found = sorted(set(found), key=lambda binding: binding.start)
    return [Symbol(path, binding) for binding in found if not is_inert_declaration(binding)]


def _effect_key(pairing: Pairing, code: CodeIndex, symbol: Symbol) -> Hashable:
    said = facts(symbol.binding)
    targets = (code.names.targets(symbol, reference) for reference in said.references)
    meanings = (
        tuple((found and pairing.identity(code, found), rest) for found, rest in each)
        for each in targets
    )
    return said.shape, symbol.binding.conditions, *meanings


def _still_named(pairing: Pairing, effect: Symbol) -> list[Symbol]:
    """What a removed statement bore on, as the new release has it."""
    names = (one.dotted for one in definitions_at(pairing.old, [effect]))
    return [pairing.new.symbol(found) for found in map(pairing.new.lookup, names) if found]


def _in_function(
    pairing: Pairing, match: SymbolPair, explained: set[Definition]
) -> Iterator[ChangedStatement]:
    old, new = match
    assert new
    user = pairing.new.definition(new)
    assert user
    edits: Iterable[Edited]
    if old and old.binding.kind in _CALLABLE:
        if user in explained and same_code(old.binding.text, new.binding.text):
            return
        edits = list(_edits(pairing, old, new, user in explained))
    else:
        edits = [(None, one) for one in _statements(new) if one.parent]
    listed = {side for edit in edits for side in edit}
    for before, after in edits:
        one = after or before
        assert one
        if one.role == "Raise" and one.parent in listed:
            continue  # No valid call gets there, and the condition is what decides.
        if before and after and not after.parent and _only_extends(before, after):
            continue
        first = Lines(old.path, before.first, before.last) if old and before else None
        second = Lines(new.path, after.first, after.last) if after else None
        kind = "statement" if one.parent else "setting"
        yield ChangedStatement(new.path, user.qualname, one.first, first, second, kind, (user,))


def _statements(symbol: Symbol) -> list[Written]:
    return [one for one in statements_of(symbol.binding) if not is_inert(one)]


def _edits(pairing: Pairing, old: Symbol, new: Symbol, explained: bool) -> Iterator[Edited]:
    """With `explained`, a setting stands for any name that the two versions spell alike."""
    common = set(facts(old.binding).references) & set(facts(new.binding).references)

    def body(code: CodeIndex, symbol: Symbol) -> Body:
        @cache
        def meaning(reference: NameUse) -> str:
            if explained and reference in common:
                return reference.name
            return pairing.meaning_of(code, symbol, reference)

        return Body(symbol.binding, _statements(symbol), meaning)

    shifted = pairing.shifted(old, new)
    if explained:
        shifted -= {one.name.rpartition(".")[2] for one in common}
    return edited_statements(body(pairing.old, old), body(pairing.new, new), shifted)


def _only_extends(old: Written, new: Written) -> bool:
    """A signature under another name, or with parameters added or dropped at the end."""
    if not (isinstance(old.node, FUNCTIONS) and isinstance(new.node, FUNCTIONS)):
        return False
    before, after = (
        [(one.arg, "constexpr" in repr(getattr(one.annotation, "attr", ""))) for one in args]
        for args in (old.node.args.args, new.node.args.args)
    )
    names = {name for name, _ in before} & {name for name, _ in after}
    pairs = zip(before, after, strict=False)
    return all(a == b or (a[1] == b[1] and names.isdisjoint((a[0], b[0]))) for a, b in pairs)


def _resources(old: CodeIndex, new: CodeIndex, paths: list[str]) -> Iterator[ChangedStatement]:
    before, after = old.release, new.release
    items = unread_files(before, after, filter(is_usable_path, paths))
    changed = [one.path for one in items if not _same_data(before, after, one.path)]
    users_of = cache(lambda symbols: definitions_at(new, symbols))
    packages = tuple(
        p.removesuffix("__init__.py") for p in after.files if p.endswith("/__init__.py")
    )
    for path, loaders in new.graph.loaders(changed).items():
        users = users_of(tuple(one for one in loaders if _is_code(one.path)))
        if users or is_native_path(path) or path.startswith(packages):
            yield ChangedStatement(path, "", 0, None, None, _file_kind(path), users)
    kept = set(after.files.values())
    gone = [p for p in paths if p not in after.files and before.files[p] not in kept]
    for path, loaders in old.graph.loaders(list(filter(is_usable_path, gone))).items():
        names = (one.dotted for one in definitions_at(old, loaders))
        if not is_native_path(path) and (users := tuple(filter(None, map(new.lookup, names)))):
            yield ChangedStatement(path, "", 0, None, None, "data", users)


def _same_data(old: Release, new: Release, path: str) -> bool:
    """JSON that was only laid out anew."""
    if not path.endswith(".json") or path not in old.files:
        return False
    try:
        return repr(json.loads(old.read(path))) == repr(json.loads(new.read(path)))
    except (ValueError, RecursionError):
        return False
