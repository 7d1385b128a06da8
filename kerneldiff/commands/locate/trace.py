"""One hunk through a package's releases."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from kerneldiff.commands.locate.match import NOWHERE, HunkMatch, Lexed, Lexer, Pattern, sets_version
from kerneldiff.commands.locate.statements import Followed, Statements
from kerneldiff.model import Hunk
from kerneldiff.sources import FilePatch, Release, find_path
from kerneldiff.static import is_test_path

IsLive = Callable[[Release, str, int, str], bool | None]


@dataclass(frozen=True)
class _Sighting:
    path: str = ""
    match: HunkMatch = NOWHERE


@lru_cache(maxsize=32)
def _lexed(text: str, lexer: Lexer) -> Lexed:
    return Lexed(text, lexer)


class PatchTrace:
    def __init__(
        self,
        patch: FilePatch,
        pattern: Pattern,
        releases: Sequence[Release],
        statements: Statements,
    ) -> None:
        self._patch, self._releases, self._statements = patch, releases, statements
        self._pattern = pattern
        self._matches: dict[str, HunkMatch] = {}
        self._seen = self._sightings()

    def result(self, is_live: IsLive) -> Hunk:
        first = self._first()
        if first is None:
            note = self._why_not()
            return Hunk(path=self._patch.path, release=None, altered=None, dropped=None, note=note)
        release, path = self._releases[first], self._seen[first].path
        lines = self._seen[first].match.lines
        here = self._statements.on_lines(release, path, lines) if path.endswith(".py") else []
        line = next((n for n in lines if here and n >= (here[0].line or 0)), lines[0])
        function = here[0].function if here else ""
        live = is_live(release, path, line, function)

        notes = []
        if any(seen.match.holds for seen in self._seen[:first]) and self._pattern.added:
            notes.append("earlier releases had the same code, before the edit that this undoes")
        if first == 0:
            notes.append("already in the oldest release that was read")
        lasting = [item for item in here if item.function or not sets_version(item.text)]
        if self._pattern.added and not self._pattern.lasting and not function:
            shares = [1.0] * len(self._releases[first:])
            notes.append("it only sets the version number, so later releases do not count")
        elif lasting and self._pattern.added:
            shares, last = self._by_statement(first, lasting)
            notes += self._where_it_ends(last, path, live, is_live)
        else:
            shares = [self._share(seen.match) for seen in self._seen[first:]]
        versions = [later.version for later in self._releases[first:]]
        states = list(zip(versions, shares, strict=True))
        dropped = next((version for version, share in states if share == 0), None)
        altered = next((version for version, share in states if share < 1), None)
        if altered and shares[-1] == 1:
            again = versions[max(n for n, share in enumerate(shares) if share < 1) + 1]
            notes.append(f"back in full from {again}")
        return Hunk(
            path=path,
            release=release.version,
            altered=None if altered == dropped else altered,
            dropped=dropped,
            line=line,
            function=function,
            live=live,
            note="; ".join(notes),
        )

    def _sightings(self) -> list[_Sighting]:
        """At the patch's own path if it can be: a twin elsewhere may have had the edit first."""
        releases = self._releases
        names = [name for name in (self._patch.new, self._patch.old) if name]
        seen = [
            self._best(r, filter(None, (find_path(n, r.files) for n in names))) for r in releases
        ]
        if not any(sighting.match.holds for sighting in seen):
            anchored = [n for n, sighting in enumerate(seen) if sighting.match.anchored]
            for n, release in enumerate(releases):
                if not anchored:
                    seen[n] = self._elsewhere(release, release.files)
                elif n > anchored[0] and not seen[n].match.anchored:
                    seen[n] = self._carried(seen[n - 1], releases[n - 1], release)
        for n in reversed(range(len(releases) - 1)):
            if not seen[n].match.anchored:
                seen[n] = self._carried(seen[n + 1], releases[n + 1], releases[n])
        for n in range(1, len(releases)):
            if not seen[n].match.anchored and seen[n - 1].match.holds:
                seen[n] = self._carried(seen[n - 1], releases[n - 1], releases[n])
        return seen

    def _carried(self, known: _Sighting, neighbour: Release, release: Release) -> _Sighting:
        """The code that a neighbouring release has, in a file that had or lacks it there."""
        if not known.match.anchored:
            return _Sighting()
        same = self._best(release, [known.path] if known.path in release.files else [])
        if same.match.anchored:
            return same
        differing = (p for p, digest in release.files.items() if neighbour.files.get(p) != digest)
        return self._elsewhere(
            release,
            (
                path
                for path in differing
                if path not in neighbour.files or not self._worth(neighbour, path).anchored
            ),
        )

    def _elsewhere(self, release: Release, paths: Iterable[str]) -> _Sighting:
        own = self._patch.path
        suffix = own[own.rfind(".") :]
        alike = (p for p in paths if p.endswith(suffix) and is_test_path(p) == is_test_path(own))
        return self._best(release, (p for p in alike if self._worth(release, p).anchored))

    def _worth(self, release: Release, path: str) -> HunkMatch:
        """Like `_match`, but gives up on a file that lacks the hunk's names."""
        digest, words = release.files[path], self._pattern.words
        if digest not in self._matches:
            data = release.read(path)
            if 2 * sum(word in data for word in words) <= len(words):
                self._matches[digest] = NOWHERE
        return self._match(release, path)

    def _match(self, release: Release, path: str) -> HunkMatch:
        digest = release.files[path]
        if digest not in self._matches:
            file = _lexed(release.text(path), self._pattern.lexer)
            self._matches[digest] = self._pattern.match(file)
        return self._matches[digest]

    def _best(self, release: Release, paths: Iterable[str]) -> _Sighting:
        sightings = (_Sighting(path, self._match(release, path)) for path in paths)
        return max(sightings, key=lambda s: (s.match.anchored, s.match.holds), default=_Sighting())

    def _first(self) -> int | None:
        """A revert restores old code, so a release that follows the hunk's old side comes first."""
        holding = [n for n, seen in enumerate(self._seen) if seen.match.holds]
        lacking = [n for n, seen in enumerate(self._seen) if self._is_old_side(seen.match)]
        after = [n for n in holding if lacking and n > lacking[0]]
        if lacking and not self._pattern.added:
            return next(iter(after), None)
        return next(iter(after or holding), None)

    def _is_old_side(self, match: HunkMatch) -> bool:
        return match.anchored and not match.added and match.removed == self._pattern.removed

    def _why_not(self) -> str:
        seen = zip(self._seen, self._releases, strict=True)
        anchored = [(s.match, release.version) for s, release in seen if s.match.anchored]
        if not anchored:
            return "no release has the code that it edits"
        match, version = anchored[-1]
        if match.added:
            return f"{version} has {match.added} of its {self._pattern.added} added lines"
        if self._is_old_side(match):
            return f"{version} still has the code from before it"
        return f"{version} has other code in its place"

    def _share(self, match: HunkMatch) -> float:
        """How much of the hunk is left, going by its text."""
        if not self._pattern.added:
            return 1 - match.anchored * match.removed / self._pattern.removed
        if self._pattern.lasting:
            return match.anchored * match.lasting / self._pattern.lasting
        return match.anchored * match.added / self._pattern.added

    def _by_statement(self, first: int, here: list[Followed]) -> tuple[list[float], list[Followed]]:
        shares = [1.0]
        for old, new in zip(self._releases[first:], self._releases[first + 1 :], strict=False):
            here = self._statements.follow(here, old, new)
            shares.append(sum(item.line is not None for item in here) / len(here))
        return shares, here

    def _where_it_ends(
        self, last: list[Followed], path: str, live: bool | None, is_live: IsLive
    ) -> list[str]:
        newest, notes = self._releases[-1], []
        if (item := next((item for item in last if item.line), None)) and item.line:
            if item.path != path:
                notes.append(f"in {newest.version} it is in {item.path}")
            now = is_live(newest, item.path, item.line, item.function)
            if None not in (live, now) and now != live:
                notes.append(f"in {newest.version} it is {'live' if now else 'dead code'}")
        return notes
