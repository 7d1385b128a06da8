"""Apply a patch to a release, in memory."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from kerneldiff.errors import InputError
from kerneldiff.options import Progress
from kerneldiff.sources.patches.reading import FilePatch, PatchHunk
from kerneldiff.sources.release.metadata import read_metadata
from kerneldiff.sources.release.model import Release

_FUZZ = 2  # Lines of context at each end that may differ, as in `patch`.
_WRAPPER = re.compile(r"src|.*-\d.*")  # Folders that are no part of a module's name.
_OFTEN_UNSHIPPED = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?|scripts?)/|(?<!\.py)$")


def find_path(path: str, paths: Collection[str]) -> str | None:
    """The release's path for a patch's, which may have more folders in front (`src/`), or fewer."""
    if path in paths:
        return path
    longer = [other for other in paths if other.endswith(f"/{path}")]
    if len(longer) == 1:
        return longer[0]
    parts = path.split("/")
    # A bare name is too little to go by, unless nothing else can be meant.
    wrapped = len(parts) > 1 and _WRAPPER.fullmatch(parts[-2])
    last = len(parts) if len(paths) == 1 or wrapped else len(parts) - 1
    return next((tail for n in range(1, last) if (tail := "/".join(parts[n:])) in paths), None)


def apply_patch(
    release: Release, patches: Sequence[FilePatch], name: str, progress: Progress
) -> Release:
    """A series of commits is applied in order."""
    patched = release
    for patch in patches:
        source = _source(patch, patched, only=len(patches) == 1)
        if patch.binary or (patch.old and not source and _OFTEN_UNSHIPPED.search(patch.path)):
            why = "it is binary" if patch.binary else "the release does not ship it"
            progress(f"Leaving {patch.path} out of the patch: {why}")
            continue
        try:
            changes = _changes(patch, source, patched)
        except InputError as error:
            where = f"{release.name} {release.version}"
            raise InputError(f"{name} does not apply to {where}: {error}") from None
        patched = patched.with_files(changes, f"{release.version}+patch")
    if patched is release:
        raise InputError(f"{name} touches no file of {release.name} {release.version}")
    before, after = (read_metadata(r.files, r.load).requires for r in (release, patched))
    return patched if before == after else replace(patched, requires=after or ())


def _source(patch: FilePatch, release: Release, only: bool) -> str | None:
    if patch.old is None:
        return None
    if only and len(release.files) == 1:
        return next(iter(release.files))
    return find_path(patch.old, release.files) or find_path(patch.path, release.files)


def _changes(patch: FilePatch, source: str | None, release: Release) -> dict[str, bytes | None]:
    if patch.old and not source:
        raise InputError(f"it has no file {patch.old}")
    target = source if source and not patch.moved else _new_path(patch.path, release)
    if not source and release.files.get(target) and release.read(target):
        raise InputError(f"it already has {target}")
    data = _apply(release.read(source) if source else b"", patch.hunks, target)
    changes: dict[str, bytes | None] = {source: None} if source and not patch.copied else {}
    return changes | ({target: data} if patch.new else {})


def _new_path(path: str, release: Release) -> str:
    """Beside the files of the nearest folder that the release has."""
    folders = {
        "/".join(parts[:depth])
        for parts in (file.split("/") for file in release.files)
        for depth in range(1, len(parts))
    }
    parts = path.split("/")
    for depth in range(len(parts) - 1, 0, -1):
        if folder := find_path("/".join(parts[:depth]), folders):
            return "/".join((folder, *parts[depth:]))
    return path


def _apply(data: bytes, hunks: Sequence[PatchHunk], path: str) -> bytes:
    lines = re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="surrogateescape"))
    keys = [_key(line) for line in lines]
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result: list[str] = []
    done = offset = 0
    for number, hunk in enumerate(hunks, 1):
        placed = _place(hunk, keys, done, offset)
        if placed is None:
            applied = _matches([_key(line) for line in hunk.side("+")], keys, 0)
            why = "is already applied" if applied else f"does not match (line {hunk.start + 1})"
            raise InputError(f"hunk {number} of {path} {why}")
        at, offset, body = placed
        result += lines[done:at]
        for sign, text in body:
            if sign != "-":
                result.append(lines[at] if sign == " " else text.replace("\n", ending))
            at += sign != "+"
        done = at
    return "".join((*result, *lines[done:])).encode(errors="surrogateescape")


def _place(
    hunk: PatchHunk, keys: list[str], done: int, offset: int
) -> tuple[int, int, Sequence[tuple[str, str]]] | None:
    """Where the hunk goes, how far that is from where it says, and the part of it that fits."""
    if not hunk.side("-"):
        at = hunk.start + offset
        return (at, offset, hunk.lines) if done <= at <= len(keys) else None
    signs = "".join(sign for sign, _ in hunk.lines)
    leading, trailing = len(signs) - len(signs.lstrip()), len(signs) - len(signs.rstrip())
    for fuzz in range(_FUZZ + 1):
        head, tail = (max(min(fuzz, context - 1), 0) for context in (leading, trailing))
        body = hunk.lines[head : len(signs) - tail]
        found = _matches([_key(text) for sign, text in body if sign != "+"], keys, done)
        if found and (fuzz == 0 or len(found) == 1):
            at = min(found, key=lambda place: abs(place - hunk.start - offset))
            return at, at - head - hunk.start, body
        if _matches([_key(text) for sign, text in body if sign != "-"], keys, done):
            break  # Already applied: with less context, an insertion could go in twice.
    return None


def _matches(wanted: list[str], keys: list[str], start: int) -> list[int]:
    return [
        at
        for at in range(start, len(keys) - len(wanted) + 1)
        if wanted and keys[at] == wanted[0] and keys[at : at + len(wanted)] == wanted
    ]


def _key(line: str) -> str:
    return line.removeprefix("\ufeff").rstrip()
