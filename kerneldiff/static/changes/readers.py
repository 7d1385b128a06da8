"""The definitions whose results a setting can move."""

import re
from collections.abc import Iterable, Iterator

from kerneldiff.static.index.code import CodeIndex, Definition, in_force
from kerneldiff.static.index.graph import closure
from kerneldiff.static.index.names import Symbol


def definitions_at(code: CodeIndex, symbols: Iterable[Symbol]) -> tuple[Definition, ...]:
    """Each symbol if it is a definition, or else those that read it, through constants too."""

    def step(symbol: Symbol) -> Iterable[Symbol]:
        if code.definition(symbol):
            return ()
        if symbol.binding.kind == "effect":
            return _affected(code, symbol)
        return (
            _attribute_readers(code, symbol) if symbol.binding.owner else code.graph.users(symbol)
        )

    found = (code.definition(one) for one in closure(symbols, step) if in_force(one))
    return tuple(sorted(filter(None, found)))


def importers(code: CodeIndex, path: str, name: str) -> Iterator[Symbol]:
    """The statements that use a name of this file, whatever it is bound to."""
    targets = code.names.resolve(path, name)
    yield from (found for found, _ in targets if found and code.definition(found))
    files = code.names.mentions.users(code.release.module_name(path), name)
    files[path].add(name)
    for file, words in files.items():
        word = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b")
        for symbol in code.graph.holding(file, words):
            if symbol.binding.kind != "class" and word.search(symbol.binding.text):
                yield symbol


def with_methods(symbol: Symbol) -> list[Symbol]:
    members = (one for one in symbol.binding.members.bindings if one.kind == "method")
    return [symbol, *(Symbol(symbol.path, member) for member in members)]


def _attribute_readers(code: CodeIndex, symbol: Symbol) -> list[Symbol]:
    """An instance's type is not known, so any `.name` in code that meets the class counts.

    Where nothing is seen to read it, it is the class's own.
    """
    assert symbol.binding.owner
    graph, owner = code.graph, Symbol(symbol.path, symbol.binding.owner)

    def holders(one: Symbol) -> list[Symbol]:
        return graph.users(one) if one.binding.kind in ("class", "value") else []

    meeting = closure([owner], holders)
    meeting += (lineage := closure([owner], code.names.bases))
    near = [member for one in meeting for member in with_methods(one)]
    near += [used for one in meeting if one.binding.kind != "class" for used in graph.uses(one)]
    attribute = re.compile(rf"""[."']{re.escape(symbol.binding.short_name)}\b""")
    near += graph.holding(symbol.path, {symbol.binding.short_name})
    readers = [s for s in near if s.binding.kind != "class" and attribute.search(s.binding.text)]
    readers += [user for user in graph.users(symbol) if user != owner]
    # An inherited method sees the attribute only when it is called through this class.
    bases = {base.binding for base in lineage[1:]}
    inherited = any(reader.binding.owner in bases for reader in readers)
    return [*readers, owner] if inherited or not readers else readers


def _affected(code: CodeIndex, effect: Symbol) -> list[Symbol]:
    """What a bare statement sets up or registers; if it names nothing, its whole file."""
    graph = code.graph
    named = [*graph.users(effect), *graph.uses(effect)]
    return named or [one for one in code.names.walk(effect.path) if code.definition(one)]
