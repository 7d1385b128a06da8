"""What a report says and in which order, before any format draws it.

Every string here may hold a release's text: the formats escape all of them.
"""

from dataclasses import dataclass
from typing import Literal

from kerneldiff.model import Cell, Edge, Health

Tone = Literal["bad", "good", "warn", "plain", "faint"]


@dataclass(frozen=True)
class Line:
    text: str
    lead: str = ""  # Stands out before the text: a place in the source, or a dtype.
    aside: str = ""  # Set to the right: a figure.
    kind: Literal["plain", "note", "removed", "added", "code"] = "plain"
    place: tuple[str, int] | None = None  # The path and line that the lead stands for.


@dataclass(frozen=True, kw_only=True)
class Item:
    head: str
    label: str = ""
    tone: Tone = "plain"
    tags: str = ""  # After the head, fainter.
    aside: str = ""
    lines: tuple[Line, ...] = ()
    details: tuple[Line, ...] = ()  # Shown on request.
    summarises: bool = False  # The details tell all that the lines do.
    edges: tuple[tuple[str, Edge], ...] = ()  # Each with what it is of.
    patches: tuple[str, ...] = ()
    weight: float = 0.0  # A list that is cut keeps its heaviest items.


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Consecutive releases in which every kernel fares the same."""

    releases: str
    cells: tuple[Cell, ...]


@dataclass(frozen=True, kw_only=True)
class Grid:
    kernels: tuple[str, ...]
    stretches: tuple[Stretch, ...]


HEALTH_WORDS = {
    Health.CLEAN: "ok",
    Health.WRONG: "wrong",
    Health.ABSENT: "absent",
    Health.UNKNOWN: "unknown",
}


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    lead: str = ""
    items: tuple[Item, ...] = ()
    grid: Grid | None = None
    limit: int | None = None  # How many items a terminal shows unasked.
    folded: bool = False  # Background: pages fold it away.
    headless: bool = False  # The answer itself, which needs no title in a terminal.

    def shown(self, limit: int | None) -> tuple[Item, ...]:
        """The heaviest items, in their own order."""
        by_weight = sorted(range(len(self.items)), key=lambda i: -self.items[i].weight)
        return tuple(self.items[i] for i in sorted(by_weight[:limit]))


@dataclass(frozen=True, kw_only=True)
class Outline:
    title: str
    context: str = ""  # Where it ran.
    summary: str
    tone: Tone = "plain"
    notes: tuple[str, ...] = ()
    sections: tuple[Section, ...] = ()
    parts: tuple["Outline", ...] = ()  # One for each package of `watch`.
