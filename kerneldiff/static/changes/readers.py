"""The definitions whose results a setting can move."""

from collections.abc import Iterable, Iterator

from kerneldiff.static.index.code import CodeIndex, Definition, in_force
from kerneldiff.static.index.graph import closure, outermost
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.split import holds_word


def definitions_at(code: CodeIndex, symbols: Iterable[Symbol]) -> tuple[Definition, ...]:
    """Each symbol if it is a definition, or else those that read it, through constants too."""

    def step(symbol: Symbol) -> Iterable[Symbol]:
        if code.definition(symbol):
            return ()
        if symbol.binding.kind == "effect":
            return _affected(code, symbol)
        if symbol.binding.owner:
            return _attribute_readers(code, symbol)
        readers = code.graph.mentioning(symbol.path, symbol.binding.name)
        return [one for one in readers if one.binding.kind != "class"]

    found = (code.definition(one) for one in closure(symbols, step) if in_force(one))
    return tuple(sorted(filter(None, found)))


def importers(code: CodeIndex, path: str, name: str) -> Iterator[Symbol]:
    """The statements that use a name of this file, and the definition that it gives."""
    targets = code.names.resolve(path, name)
    yield from (found for found, _ in targets if found and code.definition(found))
    yield from (s for s in code.graph.mentioning(path, name) if s.binding.kind != "class")


def with_methods(symbol: Symbol) -> list[Symbol]:
    members = (one for one in symbol.binding.members.bindings if one.kind == "method")
    return [symbol, *(Symbol(symbol.path, member) for member in members)]


def _attribute_readers(code: CodeIndex, symbol: Symbol) -> list[Symbol]:
    """An instance's type is not known, so any `.name` in a file that meets the class counts."""
    assert symbol.binding.owner
    graph, owner = code.graph, Symbol(symbol.path, symbol.binding.owner)
    top, name = outermost(symbol.binding).name, symbol.binding.short_name
    lineage = closure([owner], code.names.bases)
    files = {symbol.path, *code.names.mentions.users(code.release.module_name(symbol.path), top)}
    for one in code.names.scope(symbol.path).bindings:
        if one.kind == "value" and top in one.text:  # An instance that other files import.
            files |= {*code.names.mentions.users(code.release.module_name(symbol.path), one.name)}
    files = {file for file in files if code.names.mentions.has_attribute(file, name)}
    near = [one for file in sorted(files) for one in graph.holding(file, {f".{name}"})]
    near += [m for base in lineage for m in with_methods(base) if f".{name}" in m.binding.text]
    ours = {base.binding for base in lineage}

    def reads(one: Symbol) -> bool:
        """`self.name` in an unrelated class is another attribute."""
        holder, text = one.binding.owner, one.binding.code
        if one.binding.kind == "class":
            return False
        if (
            not holder
            or holder in ours
            or owner in closure([Symbol(one.path, holder)], code.names.bases)
        ):
            return holds_word(text, f".{name}")
        return holds_word(text.replace(f"self.{name}", ""), f".{name}")

    readers = list(filter(reads, near))
    siblings = (b for b in owner.binding.members.bindings if b.kind == "value")
    readers += [Symbol(symbol.path, b) for b in siblings if holds_word(b.text, name)]
    # Its methods, and code that is handed an instance, are reached through the class.
    outside = any(reader.binding.owner not in ours for reader in readers)
    return readers if outside else [*readers, owner]


def _affected(code: CodeIndex, effect: Symbol) -> list[Symbol]:
    """What a bare statement sets up or registers; if it names nothing, its whole file."""
    graph = code.graph
    named = [*graph.users(effect), *graph.uses(effect)]
    return named or [one for one in code.names.walk(effect.path) if code.definition(one)]
