"""One question put to kerneldiff, whose answer we know."""

from dataclasses import dataclass
from enum import StrEnum


class Half(StrEnum):
    TUNING = "tuning"
    MEASURED = "measured"


class Sort(StrEnum):
    HARMFUL = "harmful"
    HARMLESS = "harmless"
    FIX = "fix"


@dataclass(frozen=True, kw_only=True)
class Trial:
    id: str  # From its content, so a stored result can never belong to another edit.
    sort: Sort
    half: Half
    package: str
    framework: str
    kind: str
    summary: str
    sources: tuple[str, ...]  # The arguments of `diff`.
    patch: str = ""
    path: str = ""
    lines: tuple[int, int] = (0, 0)  # First and last.
    places: tuple[str, ...] = ()
