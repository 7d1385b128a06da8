"""The edits that bear on some code, and the releases that subsets of them make."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from kerneldiff.commands.blame.edits.applying import Files, edited_files
from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import Edit, Passage
from kerneldiff.commands.blame.edits.splitting import split
from kerneldiff.commands.blame.edits.ties import needs
from kerneldiff.static import Definition, Names, Symbol, closure

Roots = tuple[Collection[Definition], Collection[Definition]]  # In the old release and the new.


class ReachedEdits:
    """Applied to the old release (`base` OLD), or undone in the new one (`base` NEW)."""

    def __init__(self, releases: Counterparts, edits: Sequence[Edit]) -> None:
        self.releases, self.edits = releases, edits
        self._needs = needs(releases, edits)

    def closure(self, base: int, chosen: Iterable[Edit]) -> frozenset[Edit]:
        """With the edits that they cannot do without."""
        found = set(pending := list(chosen))
        for edit in pending:
            pending += self._needs[base][edit] - found
            found |= self._needs[base][edit]
        return frozenset(found)

    def files(self, base: int, chosen: Iterable[Edit]) -> Files:
        complete = self.closure(base, chosen)
        return edited_files(self.releases, base, (one for one in self.edits if one in complete))


def reached_edits(releases: Counterparts, roots: Roots) -> list[Edit]:
    """The edits to code that these definitions reach, in either release."""
    old, new = (_Reach(releases, side, own) for side, own in enumerate(roots))
    return [
        edit
        for edit in split(releases, (old.paths, new.paths))
        if any(map(_Reach.holds, (old, new), edit.sides))
    ]


class _Reach:
    def __init__(self, releases: Counterparts, side: int, roots: Collection[Definition]) -> None:
        code = releases.codes[side]

        def step(symbol: Symbol) -> list[Symbol]:
            owner = symbol.binding.owner
            return [*code.graph.uses(symbol), *([Symbol(symbol.path, owner)] if owner else [])]

        self._spans: dict[str, list[range]] = defaultdict(list)
        self._words: set[str] = set()
        with code.lock:
            for path, binding in closure(map(code.symbol, roots), step):
                self._spans[path].append(range(binding.start, binding.end_line + 1))
                self._words.update(re.findall(r"\w+", binding.text))
            self.paths = set(self._spans)
            self._follow_imports(code.names)
        # Importing a module runs the packages above it.
        for path in self._spans:
            while path := path.rpartition("/")[0]:
                self.paths.add(f"{path}/__init__.py")

    def _follow_imports(self, names: Names) -> None:
        """The call graph looks straight through a re-export or an alias, which can be edited."""
        pending = [
            (path, name)
            for path in self._spans
            for name in self._words & set(names.scope(path).by_name)
        ]
        seen = set(pending)
        for path, name in pending:
            self.paths.add(path)
            self._words.add(name)
            for binding in names.scope(path).in_force(name):
                steps = [(path, binding.source.partition(".")[0])]
                if binding.kind == "import":
                    module = names.absolute(path, binding.source)
                    steps = [(names.modules.get(module, ""), binding.imported)]
                    whole = f"{module}.{binding.imported}".rstrip(".")
                    self.paths.add(names.modules.get(whole, ""))
                pending += [step for step in steps if all(step) and step not in seen]
                seen.update(steps)

    def holds(self, passage: Passage) -> bool:
        path = passage.source.path
        if not passage.statements or path not in self.paths:
            return False
        spans = self._spans.get(path, ())
        if any(one.line in span for one in passage.walk() for span in spans):
            return True
        first = passage.statements[0]
        if first.name or passage.parent.scope.kind != "module":
            return False
        names = {name for name in first.binds if name[0] not in ".*"}
        return not names or bool(names & self._words)
