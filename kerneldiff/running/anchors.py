"""Carries an outcome's line numbers to another release, where the same functions have moved."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from kerneldiff.environments import fingerprint
from kerneldiff.sources import Release
from kerneldiff.support import Memo
from kerneldiff.worker.protocol import Outcome

Span = tuple[int, int]
# By path: the file's digest, and where each function that has a reported line lay in it.
Anchors = dict[str, tuple[str, dict[str, Span]]]
_SPANS: Memo[str, dict[str, Span]] = Memo(1024)


def anchors_of(outcome: Outcome, release: Release) -> Anchors:
    reported = {path: set(lines) for path, lines in outcome.lines.items()}
    for path, lines in outcome.guarded_lines.items():
        reported.setdefault(path, set()).update(lines)
    for overflow in outcome.overflows:
        reported.setdefault(overflow.path, set()).add(overflow.line)
    return {
        path: (release.files[path], _holding(lines, _spans(release, path)))
        for path, lines in reported.items()
        if path in release.files
    }


def relocated(outcome: Outcome, anchors: Anchors, release: Release) -> Outcome | None:
    """None unless each of those functions has the very same text in this release."""
    moves: dict[str, dict[int, int]] = {}
    for path, (digest, spans) in anchors.items():
        if release.files.get(path) != digest:
            here = _spans(release, path) if path in release.files else {}
            if not spans or not spans.keys() <= here.keys():
                return None
            moves[path] = {
                line: line - first + here[name][0]
                for name, (first, last) in spans.items()
                for line in range(first, last + 1)
            }

    def move(path: str, line: int) -> int:
        return moves.get(path, {}).get(line, line)

    lines, guarded = (
        {path: tuple(sorted(move(path, line) for line in found)) for path, found in part.items()}
        for part in (outcome.lines, outcome.guarded_lines)
    )
    overflows = tuple(replace(one, line=move(one.path, one.line)) for one in outcome.overflows)
    return replace(outcome, lines=lines, guarded_lines=guarded, overflows=overflows)


def _holding(lines: set[int], spans: dict[str, Span]) -> dict[str, Span]:
    return {
        name: (first, last)
        for name, (first, last) in spans.items()
        if not lines.isdisjoint(range(first, last + 1))
    }


def _spans(release: Release, path: str) -> dict[str, Span]:
    return _SPANS.get(release.files[path], lambda: _spans_in(release.read(path)))


def _spans_in(source: bytes) -> dict[str, Span]:
    """Each function, or other statement of the module or a class, by a digest of its text."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    lines, spans = source.splitlines(), {}
    for owner, (first, last) in _members(tree.body, ""):
        name = fingerprint(owner, b"\n".join(lines[first - 1 : last]).decode("latin-1"))
        while name in spans:
            name += "'"
        spans[name] = first, last
    return spans


def _members(body: list[ast.stmt], owner: str) -> Iterator[tuple[str, Span]]:
    for node in body:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        if isinstance(node, ast.ClassDef):
            yield owner, (first, max(first, node.body[0].lineno - 1))
            yield from _members(node.body, f"{owner}.{node.name}")
        else:
            yield owner, (first, node.end_lineno or first)
