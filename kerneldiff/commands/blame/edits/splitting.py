"""Splits the difference between two files into edits of single statements."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import NEW, OLD, Edit, Passage, Renames, towards
from kerneldiff.commands.blame.edits.matching import (
    by_name,
    in_order,
    line_for,
    renamed,
    renames_within,
)
from kerneldiff.commands.blame.edits.statements import Source, SourceStatement
from kerneldiff.static import Graph, Symbol, is_version


def split(releases: Counterparts, paths: tuple[Collection[str], Collection[str]]) -> Iterator[Edit]:
    """The edits in these files of the old release and of the new.

    A module's name that only one side has is no edit: the edits that use it carry it.
    """
    for before, after in releases.files:
        if (before in paths[OLD] or after in paths[NEW]) and (
            splitter := _splitter(releases, before, after)
        ):
            yield from splitter.bodies(*(source.root for source in splitter.sources))
    for old, new in releases.moves:
        wanted = old.path in paths[OLD] or new.path in paths[NEW]
        if wanted and (old.path, new.path) not in releases.files:
            yield from _moved(releases, old, new)


def _splitter(releases: Counterparts, before: str, after: str) -> "_Splitter | None":
    old, new = releases.source(OLD, before), releases.source(NEW, after)
    return _Splitter(releases, (old, new), releases.renames(old, new)) if old and new else None


def _moved(releases: Counterparts, old: Symbol, new: Symbol) -> Iterator[Edit]:
    """A definition that went to another file is edited where it stands on each side."""
    if splitter := _splitter(releases, old.path, new.path):
        first = splitter.sources[OLD].at(old.binding.line)
        second = splitter.sources[NEW].at(new.binding.line)
        if first and second:
            renames = {**splitter.renames, old.binding.name: new.binding.name}
            yield from replace(splitter, renames=renames).pair(first, second)


@dataclass(frozen=True)
class _Splitter:
    releases: Counterparts
    sources: tuple[Source, Source]
    renames: Renames

    def pair(self, old: SourceStatement, new: SourceStatement) -> Iterator[Edit]:
        if renamed(old.tokens, self.renames) == new.tokens:
            return
        if not _same_frame(old, new):
            yield self._edit(Passage.of(self.sources[OLD], old), Passage.of(self.sources[NEW], new))
            return
        inner = self
        if old.kind == "def" and old.parent and old.parent.scope.kind != "def":
            passed = self.releases.keywords & (_parameters(old) | _parameters(new))
            found = renames_within(old, new, self.renames, passed)
            inner = replace(self, renames={**self.renames, **found})
        if renamed(old.wording.tokens, inner.renames) != new.wording.tokens:
            yield inner._edit(
                Passage.of(self.sources[OLD], old, is_header=True),
                Passage.of(self.sources[NEW], new, is_header=True),
            )
        yield from inner.bodies(old, new)

    def bodies(self, old: SourceStatement, new: SourceStatement) -> Iterator[Edit]:
        if old.kind == "compound":
            yield from self.pair(old.body[0], new.body[0])
            yield from self._in_order(old, new, skip=1)
        elif old.scope.kind == "def":
            yield from self._in_order(old, new)
        else:
            yield from self._by_name(old, new)

    def _in_order(
        self, old: SourceStatement, new: SourceStatement, skip: int = 0
    ) -> Iterator[Edit]:
        blocks = old.body[skip:], new.body[skip:]
        for before, after in in_order(*blocks, self.renames):
            if len(before) == len(after) == 1:
                yield from self.pair(blocks[OLD][before[0]], blocks[NEW][after[0]])
            else:
                yield self._edit(
                    self._stretch(OLD, old, before.start + skip, before.stop + skip),
                    self._stretch(NEW, new, after.start + skip, after.stop + skip),
                )

    def _stretch(self, side: int, parent: SourceStatement, start: int, stop: int) -> Passage:
        if start < stop:
            return Passage.of(self.sources[side], *parent.body[start:stop])
        line = parent.body[start - 1].end if start else parent.body[0].start
        return Passage(self.sources[side], parent, line, line)

    def _by_name(self, old: SourceStatement, new: SourceStatement) -> Iterator[Edit]:
        before, after = (
            [one for one in parent.body if not self._is_no_edit(side, one)]
            for side, parent in enumerate((old, new))
        )
        for first, second in by_name(before, after, self.renames):
            if first and second:
                yield from self.pair(first, second)
            elif first and not self._is_carried(OLD, first):
                yield self._edit(Passage.of(self.sources[OLD], first), self._gap(NEW, new, first))
            elif second and not self._is_carried(NEW, second):
                yield self._edit(self._gap(OLD, old, second), Passage.of(self.sources[NEW], second))

    def _gap(self, side: int, parent: SourceStatement, absent: SourceStatement) -> Passage:
        line = line_for(absent, parent, towards(side, self.renames))
        return Passage(self.sources[side], parent, line, line)

    def _is_no_edit(self, side: int, statement: SourceStatement) -> bool:
        """An import of the same thing as before, a version, or what moved to another file."""
        paths = [source.path for source in self.sources]
        if statement.imported:
            name = statement.imported[0]
            names = [name, name]
            names[1 - side] = towards(1 - side, self.renames).get(name, name)
            old, new = (self.releases.meaning(one, paths[one], names[one]) for one in (OLD, NEW))
            return name != "*" and old == new
        for symbol in self._symbols(side, statement):
            twin = self.releases.twin(side, symbol)
            if is_version(symbol.binding) or (twin and twin.path != paths[1 - side]):
                return True
        return False

    def _is_carried(self, side: int, statement: SourceStatement) -> bool:
        """It defines, or sets up, something of which the other side knows nothing."""
        assert statement.parent
        if statement.parent.scope.kind != "module" or "*" in statement.binds:
            return False
        if any(map(Graph.is_registered, self._symbols(side, statement))):
            return False
        known = self.sources[1 - side].globals | set(towards(1 - side, self.renames))
        names = self.sources[side].subjects(statement)
        return bool(names) and not names & known

    def _symbols(self, side: int, statement: SourceStatement) -> list[Symbol]:
        path = self.sources[side].path
        scope = self.releases.codes[side].names.scope(path)
        bindings = (one for name in statement.binds for one in scope.by_name.get(name, ()))
        return [Symbol(path, one) for one in bindings if one.line == statement.line]

    def _edit(self, old: Passage, new: Passage) -> Edit:
        return Edit((old, new), self.renames)


def _parameters(function: SourceStatement) -> set[str]:
    nested = (one for one in function.walk() if one.kind == "def")
    return {name for one in nested for name in one.wording.binds}


def _same_frame(old: SourceStatement, new: SourceStatement) -> bool:
    """Whether their bodies can be compared statement by statement."""
    if not (old.body and new.body and old.kind == new.kind):
        return False
    if old.kind != "compound":
        return True
    loops = isinstance(old.node, ast.For | ast.While) and isinstance(new.node, ast.For | ast.While)
    return loops or type(old.node) is type(new.node)
