"""`locate`: which release first shipped each hunk of a patch, and which one dropped it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from kerneldiff.commands.locate.match import Pattern
from kerneldiff.commands.locate.statements import Statements
from kerneldiff.commands.locate.trace import PatchTrace
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.model import Hunk, ReleaseInfo, Report, Skipped
from kerneldiff.options import Options, is_named
from kerneldiff.sources import FilePatch, Listed, Release, find_path, list_releases, read_patch
from kerneldiff.static import CodeIndex, is_test_path
from kerneldiff.support import in_parallel


def locate_hunks(
    package: str,
    patch: Path,
    options: Options,
    start: str | None = None,
    end: str | None = None,
    tags: bool = False,
) -> Report:
    patches = [p for p in read_patch(patch) if _within(p.path, options.path)]
    if not patches:
        raise InputError(f"--path {options.path} matches no file of {patch.name}")
    # A repository's commits are not narrowed to --path: the code may have lived elsewhere.
    listed = list_releases(package, replace(options, path=None), start, end, tags)
    fetched = in_parallel(_fetch, listed, options.jobs)
    releases = [item for item in fetched if isinstance(item, Release)]
    unread = [item for item in fetched if isinstance(item, Skipped)]
    if not releases:
        raise CouldNotCheck(unread[-1].why)

    options.progress(f"Looking for {patch.name} in {len(releases)} releases")
    hunks = [_with_doubt(hunk, fetched) for hunk in _hunks(patches, releases, options)]
    if options.only:
        hunks = [h for h in hunks if is_named(f"{h[0].path}.{h[0].function}", options.only)]
        if not hunks:
            raise InputError(f"--only {', '.join(options.only)} matches no hunk of {patch.name}")
    textless = [p for p in patches if p.binary or not (p.hunks or p.moved or p.new is None)]
    return Report(
        command="locate",
        package=releases[-1].name,
        releases=tuple(
            ReleaseInfo(
                name=releases[-1].name,
                version=item.version,
                date=item.date.isoformat() if item.date else None,
                yanked=item.yanked,
            )
            for item in listed
        ),
        static=True,
        complete=bool(hunks) and all(certain for _, certain in hunks),
        hunks=tuple(hunk for hunk, _ in hunks),
        skipped=(*unread, *(Skipped(what=p.path, why="its patch has no text") for p in textless)),
    )


def _within(path: str, part: str | None) -> bool:
    return part is None or f"/{part.removeprefix('./').strip('/')}/" in f"/{path}/"


def _fetch(listed: Listed) -> Release | Skipped:
    try:
        return listed.fetch()
    except CouldNotCheck as failure:
        return Skipped(what=listed.version, why=str(failure))


def _hunks(
    patches: Sequence[FilePatch], releases: Sequence[Release], options: Options
) -> Iterator[Hunk]:
    statements = Statements()
    code_of = lru_cache(maxsize=4)(lambda release: CodeIndex(release, options))

    def is_live(release: Release, path: str, line: int, function: str) -> bool | None:
        if not path.endswith(".py") or is_test_path(path):
            return None
        code = code_of(release)
        around = [d for d in code.definitions(path) if d.line <= line <= d.end_line]
        # A function that is not among those in force has been shadowed.
        return code.is_live(max(around, key=lambda d: d.line)) if around else not function

    for patch in patches:
        if patch.new is None or (patch.moved and not patch.hunks):
            yield _whole_file(patch, releases)
            continue
        for hunk in patch.hunks:
            pattern = Pattern(hunk)
            if pattern.added or pattern.removed:
                yield PatchTrace(patch, pattern, releases, statements).result(is_live)
            else:
                note = "it changes only blank space"
                yield Hunk(path=patch.path, release=None, altered=None, dropped=None, note=note)


def _whole_file(patch: FilePatch, releases: Sequence[Release]) -> Hunk:
    """A file that is removed, or moved with no edit."""

    def has(release: Release, path: str | None) -> bool:
        return path is not None and find_path(path, release.files) is not None

    done = [has(r, patch.new) if patch.new else not has(r, patch.old) for r in releases]
    first = next((n for n in range(1, len(done)) if done[n] and not done[n - 1]), None)
    undone = next((n for n in range(first or len(done), len(done)) if not done[n]), None)
    return Hunk(
        path=patch.path,
        release=releases[first].version if first else None,
        altered=None,
        dropped=releases[undone].version if undone else None,
        note=f"moves {patch.old} here" if patch.new else "removes the file",
    )


def _with_doubt(hunk: Hunk, fetched: Sequence[Release | Skipped]) -> tuple[Hunk, bool]:
    """The hunk, and whether its answer stands whatever the unread releases hold."""
    doubted: list[str] = []
    for item in fetched:
        if isinstance(item, Skipped):
            doubted.append(item.what)
        elif item.version == hunk.release:
            break
        else:
            doubted = []
    if not doubted:
        return hunk, True
    doubt = f"it may be in {', '.join(doubted)}, which could not be read"
    return replace(hunk, note="; ".join(filter(None, (hunk.note, doubt)))), False
