"""What an entry point's results are keyed by: the code that it reaches, or that it really ran."""

from collections.abc import Collection, Iterable

from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import cache_key

Keyed = tuple[str, frozenset[str] | None]  # A digest, and the files that it covers; None: all.


class Escaped(Exception):
    """A run executed files that the call graph did not foresee, so its key may be too narrow."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = frozenset(paths)


def whole_digest(code: CodeIndex) -> str:
    files = code.release.files
    return cache_key(*(f"{path} {files[path]}" for path in sorted(files) if path.endswith(".py")))


def keyed_by(code: CodeIndex, definition: Definition, extra: Collection[str] | None) -> Keyed:
    """By its reach and that of the `extra` files, or with None by the whole release."""
    if extra is None:
        return whole_digest(code), None
    roots = [definition]
    for path in sorted(path for path in extra if path in code.release.files):
        roots += code.definitions(path)
    covered = frozenset(one.path for root in roots for one in code.reach(root)).union(extra)
    digests = [code.reach_digest(root) for root in roots]
    return cache_key(*digests) if extra else digests[0], covered
