"""The files that a report lists: new, gone, not analysed, or holding a finding."""

import difflib
import re
from collections.abc import Collection, Iterator
from itertools import islice

from kerneldiff.model import FileChange
from kerneldiff.sources import Release
from kerneldiff.static.index.paths import is_native_path, is_test_path

_NUMBERS = re.compile(
    r"\.(bin|npy|npz|pt|safetensors)$"
    r"|(^|/)[^/]*(autotun|tuned|tuning|configs?/)[^.]*.*\.(json|ya?ml|csv)$",
    re.IGNORECASE,
)
_LONGEST_DIFF = 3_000  # Lines.
_LARGEST_FILE = 2_000_000  # Bytes. `difflib` would take too long on more.


def file_changes(
    old: Release, new: Release, paths: list[str], with_findings: Collection[str]
) -> Iterator[FileChange]:
    """`paths` are those that differ. A file that only moved is not listed."""
    gone = {old.files[path] for path in paths if path not in new.files}
    come = {new.files[path] for path in paths if path not in old.files}
    for path in paths:
        status = "added" if path not in old.files else "removed" if path not in new.files else ""
        if status and (new.files.get(path) in gone or old.files.get(path) in come):
            continue
        if is_test_path(path) and path not in with_findings:
            continue
        if is_native_path(path) or _NUMBERS.search(path):
            status, diff = "not-analysed", unified_diff(old, new, path)
        elif status and path.endswith(".py"):
            diff = ""
        elif path in with_findings:
            status, diff = "modified", unified_diff(old, new, path)
        else:
            continue
        yield FileChange(path=path, status=status, release=new.version, diff=diff)


def unified_diff(old: Release, new: Release, path: str) -> str:
    sides = []
    for release in (old, new):
        data = release.read(path) if path in release.files else b""
        if b"\0" in data[:8_000] or len(data) > _LARGEST_FILE:
            return ""
        sides.append(release.text(path).removesuffix("\n").split("\n") if data else [])
    lines = difflib.unified_diff(sides[0], sides[1], f"a/{path}", f"b/{path}", lineterm="")
    return "".join(f"{line}\n" for line in islice(lines, _LONGEST_DIFF))
