"""Two releases side by side: which files, definitions and names correspond."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

from kerneldiff.commands.blame.edits.edit import NEW, OLD, Renames
from kerneldiff.commands.blame.edits.statements import Source
from kerneldiff.static import CodeIndex, Symbol


class Counterparts:
    """`moved` maps new dotted names to old ones."""

    def __init__(self, old: CodeIndex, new: CodeIndex, moved: Mapping[str, str]) -> None:
        self.codes = old, new
        self._moved = moved
        self._sources: dict[tuple[int, str], Source | None] = {}
        self._renames: dict[tuple[str, str], Renames] = {}
        before, after = old.release.files, new.release.files
        self.changed = sorted({path for path, _ in before.items() ^ after.items()})

    def source(self, side: int, path: str) -> Source | None:
        """None for a file that is missing or cannot be read."""
        release = self.codes[side].release
        if (side, path) not in self._sources:
            try:
                found = Source(release, path) if path in release.files else None
            except (SyntaxError, RecursionError):
                found = None
            self._sources[side, path] = found
        return self._sources[side, path]

    @cached_property
    def moves(self) -> list[tuple[Symbol, Symbol]]:
        """Of a module's own statements. A method moves with its class."""
        found = (
            (self._symbol(OLD, old), self._symbol(NEW, new)) for new, old in self._moved.items()
        )
        return [(old, new) for old, new in found if old and new]

    @cached_property
    def files(self) -> list[tuple[str, str]]:
        """The Python files that changed. One that is gone is paired with its chief heir."""
        before, after = (code.release.files for code in self.codes)
        pairs = {p: p for p in self.changed if p.endswith(".py") and p in before and p in after}
        heirs = Counter((old.path, new.path) for old, new in self.moves)
        for (old, new), _ in heirs.most_common():
            if not (old in after or new in before or old in pairs or new in pairs.values()):
                pairs[old] = new
        return list(pairs.items())

    def meaning(self, side: int, path: str, name: str) -> frozenset[str]:
        """What a name stands for, in the old release's terms."""
        names, moved = self.codes[side].names, self._moved if side == NEW else {}
        found = set()
        for symbol, rest in names.resolve(path, name):
            dotted = names.dotted(symbol) if symbol else ""
            found.add(f"{moved.get(dotted, dotted)}:{rest}")
        return frozenset(found)

    def renames(self, old: Source, new: Source) -> Renames:
        """The global names that differ between two files and stand for the same thing."""
        if (key := (old.path, new.path)) not in self._renames:
            before = {
                self.meaning(OLD, old.path, name): name
                for name in sorted(old.globals - new.globals)
            }
            self._renames[key] = {
                before.pop(meaning): name
                for name in sorted(new.globals - old.globals)
                if (meaning := self.meaning(NEW, new.path, name)) and meaning in before
            }
        return self._renames[key]

    def twin(self, side: int, symbol: Symbol) -> Symbol | None:
        """What a moved statement of this side is on the other."""
        return next((pair[1 - side] for pair in self.moves if pair[side] == symbol), None)

    @cached_property
    def keywords(self) -> frozenset[str]:
        """Names that changed code may pass by keyword, so that to rename them is an edit."""
        return frozenset(
            word.decode() for data in self._texts() for word in re.findall(rb"(\w+)=[^=]", data)
        )

    def _texts(self) -> Iterator[bytes]:
        for release in (code.release for code in self.codes):
            paths = (path for path in self.changed if path.endswith(".py"))
            yield from (release.read(path) for path in paths if path in release.files)

    def _symbol(self, side: int, dotted: str) -> Symbol | None:
        names = self.codes[side].names
        module, _, name = dotted.rpartition(".")
        path = names.modules.get(module)
        bindings = names.scope(path).by_name.get(name, ()) if path else ()
        own = [binding for binding in bindings if binding.kind != "import"]
        return Symbol(path, own[-1]) if path and own else None
