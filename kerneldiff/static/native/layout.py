"""Which of a release's files are C++ of its own, and which belong to a library that it bundles."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from kerneldiff.sources import Release
from kerneldiff.static.index.paths import is_test_path

_SOURCE = re.compile(r"\.(cuh?|c|cc|cpp|cxx|h|hh|hpp|hxx|inl|inc|hip)$")
_BUNDLED = re.compile(r"(.*/)?((third|3rd)[_-]?party|extern(al)?|_?vendor(ed)?|_?deps)/[^/]+/")
_PUBLIC_HEADERS = re.compile(r"(.+/)include/([^/]+)/")
_LIBRARY_HEADERS = 100  # So many under `include/NAME/` make a folder a library in its own right.


def is_cpp_path(path: str) -> bool:
    return _SOURCE.search(path) is not None


def is_header(path: str) -> bool:
    return not path.endswith((".cu", ".c", ".cc", ".cpp", ".cxx", ".hip"))


def bundled_folders(releases: Iterable[Release], wanted: str | None) -> tuple[str, ...]:
    """With a slash at the end. One that `--path` points into is read like the release's own."""
    folders = set()
    for release in releases:
        own = re.sub(r"\W|_", "", release.name).lower()
        headers: Counter[str] = Counter()
        for path in filter(is_cpp_path, release.files):
            if found := _BUNDLED.match(path):
                folders.add(found[0])
            elif (found := _PUBLIC_HEADERS.match(path)) and found[2].replace("_", "") not in own:
                headers[found[1]] += 1
        folders |= {folder for folder, count in headers.items() if count >= _LIBRARY_HEADERS}
    inside = f"{(wanted or '').removeprefix('./').strip('/')}/"
    outermost = (f for f in folders if not f.startswith(tuple(folders - {f})))
    return tuple(sorted(folder for folder in outermost if not inside.startswith(folder)))


def own_sources(paths: Iterable[str], bundled: tuple[str, ...]) -> list[str]:
    return [p for p in paths if is_cpp_path(p) and not (is_test_path(p) or p.startswith(bundled))]


def shared_length(sequences: Iterable[Sequence[str]]) -> int:
    """How far they all begin alike."""
    columns = zip(*sequences, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
