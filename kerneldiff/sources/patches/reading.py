"""Read a patch: git's, `format-patch`, plain `diff -u`, or copied from a web diff viewer."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unidiff import PatchSet, UnidiffParseError

from kerneldiff.errors import InputError
from kerneldiff.support import decode, limits

_HUNK_HEADER = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_MOVE = re.compile(r"\{([^{}]*?) (?:→|=>|->) ([^{}]*)\}")
_TITLE = re.compile(r"(\S+)(?: (?:→|=>|->) (\S+))?(?: (?:ADDED|CHANGED|DELETED|RENAMED))?")
_EDIT = re.compile(r"\+|-(?!-)")  # `--` begins a header, or a mail's signature.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TRIMMED_LINES = 3  # Blank context that an editor may have cut from a patch's end.
_ABSENT = "/dev/null"


@dataclass(frozen=True)
class PatchHunk:
    start: int  # The index, from 0, of its first line in the old file.
    section: str  # What follows `@@`: often the function that it lies in.
    lines: tuple[tuple[str, str], ...]  # " ", "-" or "+", and the text with its line end.

    def side(self, sign: str) -> list[str]:
        """The lines before ("-") or after ("+") the hunk is applied."""
        return [text for mark, text in self.lines if mark in (" ", sign)]


@dataclass(frozen=True)
class FilePatch:
    old: str | None  # None for a file that is added.
    new: str | None  # None for one that is removed.
    hunks: tuple[PatchHunk, ...]
    binary: bool = False
    moved: bool = False  # Renamed or copied; otherwise `old` and `new` are one file's names.
    copied: bool = False

    @property
    def path(self) -> str:
        return self.new or self.old or ""


def read_patch(path: Path) -> list[FilePatch]:
    try:
        with path.open("rb") as file:
            data = file.read(limits.PATCH_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the patch {path}: {error.strerror}") from error
    if len(data) > limits.PATCH_BYTES:
        raise InputError(f"The patch {path} is larger than {limits.mebibytes(limits.PATCH_BYTES)}")
    return parse_patch(data, str(path))


def parse_patch(data: bytes, name: str) -> list[FilePatch]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = decode(data)
    else:  # The bytes of a file in another encoding pass through unchanged.
        text = data.decode("utf-8-sig", errors="surrogateescape")
    if text.startswith("\x1b["):
        text = _COLOUR.sub("", text)
    lines = [line.rstrip("\r") for line in text.removesuffix("\n").split("\n")]
    try:
        patches = [_file_patch(file) for file in PatchSet(f"{x}\n" for x in _unified(lines))]
    except (UnidiffParseError, ValueError) as error:
        raise InputError(f"{name} is not a valid patch: {str(error).strip()[:200]!r}") from None
    if not patches:
        raise InputError(f"{name} is not a patch in unified format (as from `diff -u`)")
    return patches


def _unified(lines: list[str]) -> Iterator[str]:
    """The lines, with `---` and `+++` for each file that a web viewer gave only a title."""
    title = None
    old = new = 0  # The lines that the current hunk still owes.
    in_file = False  # Not in prose, such as a commit's message.
    for line in lines:
        if old > 0 or new > 0:
            old -= line[:1] in ("", " ", "-")
            new -= line[:1] in ("", " ", "+")
        elif header := _HUNK_HEADER.match(line):
            old, new = (int(count or 1) for count in header.groups())
            if title:
                yield from (f"--- {title[0]}", f"+++ {title[1]}")
            title, in_file = None, True
        elif line.startswith("+++ "):
            title, in_file = None, True
        elif in_file and line.startswith("@@"):
            raise ValueError(f"cannot read the hunk header {line}")
        elif in_file and _EDIT.match(line):
            raise ValueError(f"a hunk has more lines than its header says: {line}")
        else:
            title, in_file = _title(line) or title, in_file and line[:1] in (" ", "\\")
        yield line
    if old == new <= _TRIMMED_LINES:
        yield from [" "] * old


def _title(line: str) -> tuple[str, str] | None:
    if line.startswith(("+", "-", " ", "\\")) or len(line) > limits.PATH_BYTES:
        return None
    old, new = (_TITLE.fullmatch(_MOVE.sub(side, line.rstrip())) for side in (r"\1", r"\2"))
    if old and new and re.search(r"[./]", old[1]):
        return old[1], new[2] or new[1]
    return None


def _file_patch(file: Any) -> FilePatch:
    old, new = _unquoted(file.source_file), _unquoted(file.target_file)
    info = str(file.patch_info or "")
    moved = re.search(r"(?m)^(rename|copy) from (.+)\n\1 to (.+)$", info)
    if moved:
        old, new = _unquoted(moved[2]), _unquoted(moved[3])
    else:
        old, new = _without_prefixes(old, new)
    # Without context, `-0,0` is also how an insertion at the top of a file looks.
    added = old == _ABSENT or (file.is_added_file and "diff --git" not in info)
    removed = new == _ABSENT or (file.is_removed_file and "diff --git" not in info)
    if added and removed:
        raise ValueError("a file is both added and removed")
    return FilePatch(
        None if added else _relative(old),
        None if removed else _relative(new),
        tuple(map(_hunk, file)),
        binary=file.is_binary_file,
        moved=moved is not None,
        copied=bool(moved and moved[1] == "copy"),
    )


def _unquoted(name: str) -> str:
    """git quotes unusual names; `diff -u` may follow one with its time, after spaces."""
    name = re.sub(r"\s+\d{4}-\d\d-\d\d[ T].*", "", name).strip()
    if len(name) > 1 and name[0] == name[-1] == '"':
        escapes = {b"t": b"\t", b"n": b"\n"}
        raw = re.sub(
            rb"\\([0-3][0-7]{2}|.)",
            lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else escapes.get(m[1], m[1]),
            name[1:-1].encode(errors="surrogateescape"),
        )
        return raw.decode(errors="surrogateescape")
    return name


def _without_prefixes(old: str, new: str) -> tuple[str, str]:
    """Drop `a/` and `b/`, or the two folders that were compared."""
    if _ABSENT in (old, new):
        return old.removeprefix("a/"), new.removeprefix("b/")
    olds, news = old.split("/"), new.split("/")
    shared = 0
    while shared < min(len(olds), len(news)) and olds[-1 - shared] == news[-1 - shared]:
        shared += 1
    if shared:
        return ("/".join(news[-shared:]),) * 2
    # Such as `kernel.py.orig` and `kernel.py`: one file, under either name.
    return old.removeprefix("a/"), new.removeprefix("b/")


def _relative(name: str) -> str:
    if path := limits.safe_path(name.lstrip("/")):
        return path
    raise ValueError(f"the path {name} is empty or leaves the tree")


def _hunk(hunk: Any) -> PatchHunk:
    lines: list[tuple[str, str]] = []
    for line in hunk:
        if line.line_type == "\\" and lines:  # No newline at end of file.
            lines[-1] = lines[-1][0], lines[-1][1].removesuffix("\n")
        elif line.line_type in (" ", "-", "+"):
            lines.append((line.line_type, line.value))
    start = hunk.source_start - 1 if hunk.source_length else hunk.source_start
    return PatchHunk(max(start, 0), hunk.section_header, tuple(lines))
