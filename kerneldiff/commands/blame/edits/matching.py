"""Which statement of one release is which of the other."""

import ast
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from kerneldiff.commands.blame.edits.edit import Renames
from kerneldiff.commands.blame.edits.statements import SourceStatement
from kerneldiff.commands.blame.edits.wording import NAME, STRUCTURE
from kerneldiff.static import (
    Skeleton,
    Stretch,
    differing_runs,
    dotted_name,
    gaps_between,
    namesake_pairs,
    ordered_pairs,
    overlap,
    renamed_locals,
)

_ALIKE = 0.5


def renamed(tokens: Sequence[str], renames: Renames) -> tuple[str, ...]:
    if not renames:
        return tuple(tokens)
    return tuple(NAME + renames.get(t[1:], t[1:]) if t[:1] == NAME else t for t in tokens)


def identity(statement: SourceStatement, renames: Renames) -> Hashable:
    """What a statement of a module or a class is known by, wherever in it it stands."""
    if statement.kind == "compound":
        first = statement.body[0]
        return renamed(first.wording.tokens, renames), first.kind == "try" and first.binds
    if statement.imported and statement.imported[0] == "*":
        return statement.imported
    if names := statement.binds:
        return frozenset(renames.get(name, name) for name in names)
    match statement.node:
        case ast.Expr(value=ast.Call(func=subject)) | ast.Assign(targets=[subject]):
            root, dot, rest = (dotted_name(subject) or ast.unparse(subject)).partition(".")
            return renames.get(root, root) + dot + rest
    return statement.kind


def by_name(
    old: Sequence[SourceStatement], new: Sequence[SourceStatement], renames: Renames
) -> Iterator[tuple[SourceStatement | None, SourceStatement | None]]:
    """Pairs the statements of a module or a class. Of namesakes, the most alike."""
    groups: dict[Hashable, tuple[list[SourceStatement], list[SourceStatement]]] = {}
    for side, statements in enumerate((old, new)):
        for statement in statements:
            key = identity(statement, {} if side else renames)
            groups.setdefault(key, ([], []))[side].append(statement)
    for before, after in groups.values():
        yield from namesake_pairs(before, after, partial(_overlap, renames=renames))


def in_order(
    old: Sequence[SourceStatement], new: Sequence[SourceStatement], renames: Renames
) -> Iterator[Stretch]:
    """Where two blocks differ: statement for statement if they are alike, else run for run."""
    keys = [renamed(one.tokens, renames) for one in old], [one.tokens for one in new]
    for gone, come in differing_runs(*keys):
        sides = old[gone.start : gone.stop], new[come.start : come.stop]
        alike = ordered_pairs(*sides, partial(_likeness, renames=renames), _ALIKE)
        pairs = [(gone[i], come[j]) for i, j in alike]
        found = [(range(i, i + 1), range(j, j + 1)) for i, j in pairs]
        for before, after in gaps_between(pairs, gone, come):
            if before and after:
                found.append((before, after))
            else:  # Statements that only come, or only go, are an edit each.
                found += [(range(i, i + 1), after) for i in before]
                found += [(before, range(j, j + 1)) for j in after]
        yield from sorted(found, key=lambda stretch: (stretch[0].start, stretch[1].start))


def _likeness(old: SourceStatement, new: SourceStatement, renames: Renames) -> float:
    if old.kind != new.kind or renames.get(old.name, old.name) != new.name:
        return 0.0
    shared = _overlap(old, new, renames)
    if old.kind == "compound":
        old, new = old.body[0], new.body[0]
        if old.kind != new.kind:
            return 0.0
    if old.body:
        same_role = bool(old.name) or renamed(old.wording.tokens, renames) == new.wording.tokens
    elif new.binds:
        same_role = {renames.get(name, name) for name in old.binds} == new.binds
    else:
        same_role = isinstance(old.node, ast.Return) and isinstance(new.node, ast.Return)
    return shared + _ALIKE * same_role


def _overlap(old: SourceStatement, new: SourceStatement, renames: Renames) -> float:
    one, other = (
        Counter(token for token in tokens if token[:1] != STRUCTURE)
        for tokens in (renamed(old.tokens, renames), new.tokens)
    )
    return overlap(one, other)


def renames_within(
    old: SourceStatement, new: SourceStatement, renames: Renames, fixed: frozenset[str]
) -> Renames:
    """The locals of a function that have another name now, but for the `fixed` ones."""
    names = [{t[1:] for t in one.tokens if t[:1] == NAME} for one in (old, new)]
    bound = [
        {name for one in own.walk() for name in one.wording.binds | {one.name}} - {own.name}
        for own in (old, new)
    ]
    only = [(bound[side] & names[side]) - names[1 - side] - fixed for side in (0, 1)]

    def skeletons(function: SourceStatement, own: set[str], known: Renames) -> list[Skeleton]:
        marked = {NAME + name for name in own}
        rows = (renamed(statement.wording.tokens, known) for statement in function.walk())
        return [
            Skeleton(
                tuple(NAME if token in marked else token for token in row),
                [token[1:] for token in row if token in marked],
            )
            for row in rows
        ]

    return renamed_locals(skeletons(old, only[0], renames), skeletons(new, only[1], {}))


def place_for(
    statement: SourceStatement, root: SourceStatement, renames: Renames
) -> tuple[SourceStatement, SourceStatement, int]:
    """Where a statement of a module belongs in the other release's, whose `root` this is.

    Returns the statement (or the block around it, if that is missing too), its parent there,
    and the line to put it before.
    """
    assert statement.parent
    parent = root
    for step in reversed(list(statement.lineage())[:-1]):
        twin = _twin(step, parent, renames) if step is not statement else None
        if twin is None or not twin.body:
            if parent.kind == "compound" and parent.parent and step.parent:
                step, parent = step.parent, parent.parent
            return step, parent, line_for(step, parent, renames)
        parent = twin
    raise AssertionError("the last step has no twin")


def line_for(statement: SourceStatement, parent: SourceStatement, renames: Renames) -> int:
    """Below all that precedes it in its own release and that `parent` has too."""
    assert statement.parent
    siblings = statement.parent.body
    earlier = siblings[: siblings.index(statement)]
    counts = Counter(identity(one, renames) for one in earlier)
    line = parent.body[0].start if parent.body else parent.end
    for one in parent.body:
        key = identity(one, {})
        if counts[key] > 0 or (one.imported and one.imported[1] == "__future__"):
            counts[key] -= 1
            line = one.end
    return line


def _twin(
    statement: SourceStatement, parent: SourceStatement, renames: Renames
) -> SourceStatement | None:
    if parent.kind == "compound":
        header = renamed(statement.wording.tokens, renames)
        return next((one for one in parent.body if one.wording.tokens == header), None)
    key = identity(statement, renames)
    return next((one for one in parent.body if identity(one, {}) == key), None)
