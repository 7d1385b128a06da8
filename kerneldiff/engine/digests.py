"""What an entry point's results are keyed by: the code that it reaches, or that it really ran."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from kerneldiff.static import CodeIndex, Definition, usable_files
from kerneldiff.support import cache_key

Keyed = tuple[str, frozenset[str] | None]  # A digest, and the files that it covers; None: all.


class Escaped(Exception):
    """A run executed files that the call graph did not foresee, so its key may be too narrow."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = frozenset(paths)


def whole_digest(code: CodeIndex) -> str:
    sources = (path for path in code.release.files if path.endswith(".py"))
    return cache_key(_of_files(code, sources), _of_resources(code))


@lru_cache(maxsize=64)
def _of_resources(code: CodeIndex) -> str:
    """No trace shows which data file or library a run read, so each of them counts."""
    return _of_files(code, usable_files(code))


def _of_files(code: CodeIndex, paths: Iterable[str]) -> str:
    return cache_key(*(f"{path} {code.release.files[path]}" for path in sorted(paths)))


def keyed_by(code: CodeIndex, definition: Definition, extra: Collection[str] | None) -> Keyed:
    """By its reach and that of the `extra` files, or with None by the whole release."""
    if extra is None:
        return whole_digest(code), None
    roots = [definition]
    for path in sorted(path for path in extra if path in code.release.files):
        roots += code.definitions(path)
    covered = frozenset(one.path for root in roots for one in code.reach(root)).union(extra)
    digests = [code.reach_digest(root) for root in roots]
    return cache_key(*digests, _of_resources(code)), covered
