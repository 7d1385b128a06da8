"""The edits that experiments choose among: statements, or failing those whole files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from kerneldiff.commands.blame.describing import change_in, edit_cause, file_cause
from kerneldiff.commands.blame.edits.applying import Files
from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import Edit
from kerneldiff.commands.blame.edits.selection import ReachedEdits, Roots, reached_edits
from kerneldiff.model import Cause, Change, Family
from kerneldiff.static import is_test_path

_WHOLE_FILE = 1000  # Counts as this many statements.


@dataclass(frozen=True)
class Suspect:
    """Equal for the same edit, whichever entry point reaches it."""

    cause: Cause
    spans: tuple[tuple[int, int], ...] = ()  # In the old release and the new.
    functions: tuple[tuple[str, str], ...] = ()  # Likewise: the path, and the bare name or "".
    rank: float = 0.0
    sensitive: bool = False  # A rule knows it as more than arithmetic.
    size: int = 1

    @property
    def group(self) -> tuple[str, str]:
        return self.cause.path, self.cause.function


class EditSet(Protocol):
    @property
    def suspects(self) -> Sequence[Suspect]: ...

    def closure(self, base: int, chosen: Iterable[Suspect]) -> frozenset[Suspect]:
        """With the edits that they cannot do without."""

    def files(self, base: int, chosen: Iterable[Suspect]) -> Files:
        """What changes when they are applied to the old release, or undone in the new one."""


class StatementEdits:
    def __init__(self, releases: Counterparts, roots: Roots, changes: Sequence[Change]) -> None:
        self._selection = ReachedEdits(releases, reached_edits(releases, roots))
        self._suspects = {edit: _suspect(edit, changes) for edit in self._selection.edits}
        self._edits = {suspect: edit for edit, suspect in self._suspects.items()}
        self.suspects = list(self._edits)

    def closure(self, base: int, chosen: Iterable[Suspect]) -> frozenset[Suspect]:
        edits = self._selection.closure(base, map(self._edits.__getitem__, chosen))
        return frozenset(map(self._suspects.__getitem__, edits))

    def files(self, base: int, chosen: Iterable[Suspect]) -> Files:
        return self._selection.files(base, map(self._edits.__getitem__, chosen))


def _suspect(edit: Edit, changes: Sequence[Change]) -> Suspect:
    change = change_in(edit, changes)
    return Suspect(
        edit_cause(edit, change),
        tuple((side.start, side.end) for side in edit.sides),
        tuple(
            (side.source.path, side.function.rpartition(".")[2] * side.in_function)
            for side in edit.sides
        ),
        change.rank if change else 0.0,
        bool(change and change.family is not Family.ARITHMETIC),
    )


class FileEdits:
    """For data files, and for code that does not parse or that statements cannot rebuild."""

    def __init__(self, releases: Counterparts) -> None:
        self._releases = releases

    @cached_property
    def suspects(self) -> list[Suspect]:
        old, new = (code.release for code in self._releases.codes)
        return [
            Suspect(
                file_cause(old, new, path),
                rank=path.endswith(".py") - 2.0 * is_test_path(path),
                size=_WHOLE_FILE,
            )
            for path in self._releases.changed
        ]

    def closure(self, base: int, chosen: Iterable[Suspect]) -> frozenset[Suspect]:
        return frozenset(chosen)

    def files(self, base: int, chosen: Iterable[Suspect]) -> Files:
        donor = self._releases.codes[1 - base].release
        paths = (suspect.cause.path for suspect in chosen)
        return {path: donor.read(path) if path in donor.files else None for path in paths}
