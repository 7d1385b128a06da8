"""Changed files as a patch that `git apply` takes."""

import difflib
import re
from collections.abc import Iterator

from kerneldiff.commands.blame.edits.applying import Files
from kerneldiff.sources import Release

_NO_NEWLINE = "\n\\ No newline at end of file\n"


def as_patch(release: Release, files: Files) -> str | None:
    """None if a file is not UTF-8 text, which a report cannot hold."""
    try:
        return "".join(
            line
            for path in sorted(files)
            for line in _file(
                path, release.read(path) if path in release.files else None, files[path]
            )
        )
    except UnicodeError:
        return None


def _file(path: str, before: bytes | None, after: bytes | None) -> Iterator[str]:
    if before == after:
        return
    old, new = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {old} {new}\n"
    if before is None:
        yield "new file mode 100644\n"
    elif after is None:
        yield "deleted file mode 100644\n"
    # Git ends a line at LF alone.
    sides = [re.findall(r"[^\n]*\n|[^\n]+", (data or b"").decode()) for data in (before, after)]
    names = "/dev/null" if before is None else old, "/dev/null" if after is None else new
    for line in difflib.unified_diff(sides[0], sides[1], *names):
        yield line if line.endswith("\n") else line + _NO_NEWLINE


def _quoted(name: str) -> str:
    if re.fullmatch(r"[!#-\[\]-~]+", name):
        return name
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in name.encode())
    return f'"{"".join(plain)}"'
