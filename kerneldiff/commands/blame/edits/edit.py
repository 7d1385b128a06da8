"""One edit: a passage of the old release, and what stands in its place in the new one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from kerneldiff.commands.blame.edits.statements import Source, SourceStatement

OLD, NEW = 0, 1  # The sides, which index every pair.
Renames = Mapping[str, str]  # Old names to new ones.


def towards(side: int, renames: Renames) -> Renames:
    """From the other side's names to this side's."""
    return renames if side == NEW else {new: old for old, new in renames.items()}


@dataclass(frozen=True, eq=False)
class Passage:
    """Whole statements, or the header of one, or the place where the other side has some."""

    source: Source
    parent: SourceStatement
    start: int
    end: int
    statements: tuple[SourceStatement, ...] = ()
    is_header: bool = False

    @classmethod
    def of(cls, source: Source, *statements: SourceStatement, is_header: bool = False) -> "Passage":
        first, last = statements[0], statements[-1]
        assert first.parent
        end = last.header_end if is_header else last.end
        # One name of an import cannot be cut out, but a statement below it rebinds the name.
        start = end if first.shares_lines else first.start
        return cls(source, first.parent, start, end, statements, is_header)

    @property
    def line(self) -> int:
        return self.statements[0].line if self.statements else self.start + 1

    @property
    def indent(self) -> bytes:
        if siblings := self.statements[:1] or self.parent.body:
            return self.source.indent(siblings[-1])
        return b"" if self.parent.kind == "module" else self.source.indent(self.parent) + b"    "

    @property
    def function(self) -> str:
        """Qualified within the module. A nested function counts as the one around it."""
        names = []
        innermost = self.statements[0] if len(self.statements) == 1 else self.parent
        for one in reversed(list(innermost.lineage())):
            names += [one.name] * bool(one.name)
            if one.kind == "def":
                break
        return ".".join(names)

    @property
    def in_function(self) -> bool:
        return any(one.kind == "def" for one in (*self.statements, *self.parent.lineage()))

    def walk(self) -> Iterator[SourceStatement]:
        for statement in self.statements:
            yield from [statement] if self.is_header else statement.walk()

    @cached_property
    def uses(self) -> frozenset[str]:
        return frozenset(name for one in self.walk() for name in one.wording.uses)

    @cached_property
    def binds(self) -> frozenset[str]:
        return frozenset(
            name
            for one in self.statements
            for name in (one.wording.binds if self.is_header else one.binds)
        )


@dataclass(frozen=True, eq=False)
class Edit:
    sides: tuple[Passage, Passage]
    renames: Renames

    @property
    def shown(self) -> Passage:
        """In the new release, or in the old one for removed code."""
        return self.sides[NEW if self.sides[NEW].statements else OLD]

    def code(self, side: int) -> list[tuple[int, str]]:
        """The numbered lines of one side, without comments and indentation."""
        passage = self.sides[side]
        start = passage.statements[0].start if passage.statements else passage.end
        lines = enumerate(passage.source.lines[start : passage.end], start + 1)
        stripped = ((number, text.decode(errors="replace").strip()) for number, text in lines)
        return [(number, text) for number, text in stripped if text and text[0] != "#"]

    def differing(self, side: int) -> list[tuple[int, str]]:
        """Those lines that the other side lacks."""
        other = {text for _, text in self.code(1 - side)}
        return [line for line in self.code(side) if line[1] not in other] or self.code(side)
