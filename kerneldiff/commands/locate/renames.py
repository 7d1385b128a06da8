"""Which locals of a function a release has renamed.

A statement is kept as text in which each local is marked, so that two can be compared by shape.
"""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence

_LOCAL = re.compile(r"⟬(\w+)⟭")


def mark_locals(function: ast.AST) -> None:
    """In place, and in its nested functions too."""
    nodes = list(ast.walk(function))
    parameters = [node for node in nodes if isinstance(node, ast.arg)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in parameters}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    for parameter in parameters:
        parameter.arg = f"⟬{parameter.arg}⟭"
    for name in names:
        if name.id in bound:
            name.id = f"⟬{name.id}⟭"


def plain(marked: str) -> str:
    return _LOCAL.sub(r"\1", marked)


def shape(marked: str) -> str:
    return _LOCAL.sub("_", marked)


def renamed(marked: str, names: Mapping[str, str]) -> str:
    return _LOCAL.sub(lambda local: f"⟬{names.get(local[1], local[1])}⟭", marked)


def renames(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """Old name to new, from the statements of a function's two versions.

    The one name must have gone and the other be new: to read another local is an edit.
    """
    before, after = _first_mentions(old), _first_mentions(new)
    gone, fresh = before.keys() - after.keys(), after.keys() - before.keys()
    if not (gone and fresh):
        return {}
    votes: Counter[tuple[str, str]] = Counter()
    matcher = difflib.SequenceMatcher(None, [*map(shape, old)], [*map(shape, new)], autojunk=False)
    for i, j in (
        (a + n, b + n) for a, b, size in matcher.get_matching_blocks() for n in range(size)
    ):
        pairs = zip(_LOCAL.findall(old[i]), _LOCAL.findall(new[j]), strict=False)
        differing = [(a, b) for a, b in pairs if a != b]
        if all(a in gone and b in fresh for a, b in differing):
            for a, b in differing:
                # Where both are defined outweighs where they are used.
                votes[a, b] += len(old) if (before[a], after[b]) == (i, j) else 1
    names: dict[str, str] = {}
    for (a, b), _ in votes.most_common():
        if a not in names and b not in names.values():
            names[a] = b
    return names


def _first_mentions(statements: Sequence[str]) -> dict[str, int]:
    numbered = reversed(list(enumerate(statements)))
    return {name: index for index, marked in numbered for name in _LOCAL.findall(marked)}
