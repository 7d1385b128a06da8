"""The part of a release that an entry point's check concerns."""

import posixpath
from collections.abc import Collection, Iterable

from kerneldiff.static import CodeIndex, Definition, is_within

_MOST_BELOW = 400


def below(code: CodeIndex, start: Definition) -> frozenset[Definition]:
    """What it reaches. In a framework that is everything, so there only what is near."""
    reach = code.reach(start)
    if len(reach) <= _MOST_BELOW:
        return reach
    folder = posixpath.dirname(start.path)
    called = {one for first in code.callees(start) for one in (first, *code.callees(first))}
    near = called if len(called) < _MOST_BELOW / 4 else code.callees(start)
    return frozenset({start, *near, *(one for one in reach if is_within(one.path, folder))})


def files_in_use(codes: Iterable[CodeIndex], only: Collection[str]) -> frozenset[str]:
    """By the definitions that `--only` names."""
    named = ((code, found) for code in codes for text in only for found in code.find(text))
    return frozenset(one.path for code, found in named for one in below(code, found))
