"""Follows the code under `--path` back into the files that it was moved from.

Read within the path alone, moved code looks new, and its old faults look introduced by the move.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kerneldiff.options import Options
from kerneldiff.static import (
    CodeIndex,
    Pairing,
    StaticResult,
    Symbol,
    diff_code,
    is_test_path,
    is_within,
)
from kerneldiff.support import short

Place = tuple[str, str]  # A path, and a top-level name in it.
_MOST_NAMED = 3


def follow_moves(
    codes: Sequence[CodeIndex], results: Sequence[StaticResult], options: Options
) -> tuple[list[StaticResult], list[str]]:
    """The steps, with the edits made to the code while it lay elsewhere; and a note per move."""
    steps = list(results)
    notes: list[str] = []
    followed: set[Place] = set()  # Outside the path, in the newer release of a step.
    for index in reversed(range(len(steps) if options.path else 0)):
        old, new = codes[index], codes[index + 1]
        homes = {path for path, _ in followed}
        # Nothing can have come from a new file, and a commit may add hundreds.
        paths = {
            path
            for path in _differing(old, new)
            if path in old.release.files or path in homes or is_within(path, options.path)
        }
        touched = not homes.isdisjoint(paths)
        if not (touched or _may_have_moved_in(steps[index], old, paths, options.path)):
            continue
        origins = {
            place: origin
            for place, origin in _origins(old, new, paths).items()
            if place in followed or is_within(place[0], options.path)
        }
        outside = {at: was for at, was in origins.items() if was and not _inside(was, options)}
        if touched or outside:
            steps[index] = _read(old, new, paths, followed | {*outside.values()}, options)
            notes[:0] = _notes(new.release.version, outside)
            followed = (followed - origins.keys()) | {*outside.values()}
    return steps, notes


def _inside(place: Place, options: Options) -> bool:
    return is_within(place[0], options.path)


def _differing(old: CodeIndex, new: CodeIndex) -> set[str]:
    paths = (path for path, _ in old.release.files.items() ^ new.release.files.items())
    return {path for path in paths if path.endswith(".py")}


def _may_have_moved_in(
    step: StaticResult, old: CodeIndex, paths: set[str], part: str | None
) -> bool:
    """Spares most steps the pairing of files outside the path."""
    gained = any(p.new and not (p.old and is_within(p.old.path, part)) for p in step.changed)
    return gained and any(path in old.release.files and not is_within(path, part) for path in paths)


def _origins(old: CodeIndex, new: CodeIndex, paths: set[str]) -> dict[Place, Place | None]:
    """Where each definition that moved or changed was before. None if it is new."""
    first, second = sorted((old, new), key=id)
    with first.lock, second.lock:
        pairing = Pairing(old, new, sorted(path for path in paths if not is_test_path(path)))
        return {
            _place(after): _place(before) if before else None
            for before, after in pairing.edited
            if after and not after.binding.owner and new.definition(after)
        }


def _place(symbol: Symbol) -> Place:
    return symbol.path, symbol.binding.name.partition(".")[0]


def _read(
    old: CodeIndex, new: CodeIndex, paths: set[str], places: set[Place], options: Options
) -> StaticResult:
    """The step within the path, and at these places outside it."""
    homes = {path for path, _ in places}

    def in_file(path: str) -> bool:
        return path in homes or is_within(path, options.path)

    def wanted(path: str, function: str) -> bool:
        # An edit at module level may be to a constant that the code reads.
        place = path, function.partition(".")[0]
        return place in places or _inside(place, options) or (path in homes and not function)

    step = diff_code(old, new, replace(options, path=None), set(filter(in_file, paths)))
    return replace(
        step,
        changes=tuple(one for one in step.changes if wanted(one.path, one.function)),
        files=tuple(file for file in step.files if in_file(file.path)),
        changed=tuple(
            pair
            for pair in step.changed
            if any(one and wanted(one.path, one.qualname) for one in (pair.old, pair.new))
        ),
    )


def _notes(version: str, origins: Mapping[Place, Place]) -> Iterator[str]:
    moves = defaultdict(list)
    for (path, name), (source, _) in sorted(origins.items()):
        if source != path:
            moves[source, path].append(name)
    for (source, path), names in moves.items():
        what = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} definitions"
        yield f"{short(version)} moved {what} from {source} to {path}; the history covers both"
