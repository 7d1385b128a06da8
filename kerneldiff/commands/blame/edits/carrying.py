"""Gives one release the imports, definitions and files that the other's statements need."""

from collections.abc import Iterable
from dataclasses import dataclass

from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import OLD, Passage, Renames, towards
from kerneldiff.commands.blame.edits.matching import place_for
from kerneldiff.commands.blame.edits.statements import Source, SourceStatement


@dataclass(frozen=True)
class Graft:
    """The donor's passage, to stand in place of the base's."""

    place: Passage
    donor: Passage
    renames: Renames  # From the donor's names to the base's.


class Carrier:
    """`base` is the side that is being edited, and the other is the donor."""

    def __init__(self, releases: Counterparts, base: int) -> None:
        self._releases, self._base, self._donor = releases, base, 1 - base
        self._ours, self._theirs = releases.codes[base].names, releases.codes[1 - base].names
        self.grafts: dict[tuple[str, SourceStatement], Graft] = {}
        self.files: set[str] = set()  # The donor's, to be copied whole.
        self._brought: set[tuple[str, str]] = set()

    def supply(self, graft: Graft) -> None:
        source, into = graft.donor.source, graft.place.source
        for name in sorted(graft.donor.uses - graft.renames.keys()):
            if name[0] != "." and not _is_local(name, graft.donor):
                self._bring(name, source, into)
        for statement in graft.donor.walk():
            if statement.imported:
                self._provide(*self.origin(statement, source))
        self._follow(graft.donor.walk(), source)

    def origin(self, statement: SourceStatement, source: Source) -> tuple[str, str]:
        """The module and the name that an import takes, as the base knows them."""
        assert statement.imported
        name, written, taken = statement.imported
        for symbol, rest in self._theirs.resolve(source.path, name) if taken else ():
            if symbol and not rest and (twin := self._releases.twin(self._donor, symbol)):
                return self._ours.release.module_name(twin.path), twin.binding.name
        return self._theirs.absolute(source.path, written), taken

    def _follow(self, statements: Iterable[SourceStatement], source: Source) -> None:
        """What they reach in other files: by an import in a function, or as `module.name`."""
        for statement in statements:
            for _, written, taken in statement.wording.imports:
                self._provide(self._theirs.absolute(source.path, written), taken)
            for chain in sorted(statement.wording.chains):
                root, *attributes = chain.split(".")
                for symbol, module in self._theirs.resolve(source.path, root):
                    for name in () if symbol else attributes:
                        self._provide(module, name)
                        module = f"{module}.{name}"

    def _bring(self, name: str, source: Source, into: Source) -> None:
        if name in into.globals or (into.path, name) in self._brought:
            return
        self._brought.add((into.path, name))
        if self._base == OLD:
            renames = towards(self._base, self._releases.renames(into, source))
        else:
            renames = towards(self._base, self._releases.renames(source, into))
        for statement in source.providers.get(name, ()):
            carried, parent, line = place_for(statement, into.root, renames)
            if (into.path, carried) not in self.grafts:
                place = Passage(into, parent, line, line)
                graft = Graft(place, Passage.of(source, carried), renames)
                self.grafts[into.path, carried] = graft
                self.supply(graft)
        if name not in source.globals and self._theirs.resolve(source.path, name):
            self._bring("*", source, into)
            for symbol, _ in self._theirs.resolve(source.path, name):
                if symbol:
                    self._provide(self._theirs.release.module_name(symbol.path), name)

    def _provide(self, module: str, name: str) -> None:
        """Sees to it that `from module import name` works, if it does in the donor."""
        if module not in self._theirs.modules:
            return
        if "." in module:
            self._provide(module.rpartition(".")[0], "")
        path = self._theirs.modules[module]
        source = self._releases.source(self._donor, path) if path else None
        if path and not self._ours.modules.get(module):
            if path not in self.files:
                self.files.add(path)
                if source:
                    self._complete(source)
        elif name and source and (into := self._releases.source(self._base, path)):
            self._bring(name, source, into)
        if name:
            self._provide(f"{module}.{name}", "")

    def _complete(self, source: Source) -> None:
        """A file that is copied whole keeps its imports as they are written."""
        for statement in source.root.walk(into_definitions=False):
            if statement.imported:
                _, written, taken = statement.imported
                self._provide(self._theirs.absolute(source.path, written), taken)
        self._follow(source.root.walk(), source)


def _is_local(name: str, passage: Passage) -> bool:
    functions = [one for one in passage.parent.lineage() if one.kind == "def"]
    if not functions:
        # Only if every function in the passage that uses the name has it as its own.
        users = [one for one in passage.walk() if name in one.wording.uses]
        return all(any(name in outer.locals for outer in _around(one)) for one in users)
    return any(name in function.locals for function in functions)


def _around(statement: SourceStatement) -> list[SourceStatement]:
    return [one for one in statement.lineage() if one.kind == "def" and one is not statement]
