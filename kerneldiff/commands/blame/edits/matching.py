"""Which statement of one release is which of the other."""

import ast
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import product

from kerneldiff.commands.blame.edits.edit import Renames
from kerneldiff.commands.blame.edits.statements import SourceStatement
from kerneldiff.commands.blame.edits.wording import NAME, STRUCTURE
from kerneldiff.static import dotted_name

_ALIKE = 0.5
# Old statements and new ones that stand for each other, as ranges of their two blocks.
Stretch = tuple[range, range]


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
        pairs = list(product(before, after))
        if len(pairs) > 1:
            pairs.sort(key=lambda pair: -_overlap(pair[0], pair[1], renames))
        for first, second in pairs:
            if first in before and second in after:
                before.remove(first)
                after.remove(second)
                yield first, second
        yield from ((statement, None) for statement in before)
        yield from ((None, statement) for statement in after)


def in_order(
    old: Sequence[SourceStatement], new: Sequence[SourceStatement], renames: Renames
) -> Iterator[Stretch]:
    """Where two blocks differ: statement for statement if they are alike, else run for run."""
    keys = [renamed(one.tokens, renames) for one in old], [one.tokens for one in new]
    for tag, a, b, c, d in SequenceMatcher(None, *keys, autojunk=False).get_opcodes():
        if tag != "equal":
            gap = range(a, b), range(c, d)
            scores = {(i, j): _likeness(old[i], new[j], renames) for i, j in product(*gap)}
            yield from _divide(*gap, scores)


def _divide(old: range, new: range, scores: dict[tuple[int, int], float]) -> Iterator[Stretch]:
    best = max(product(old, new), key=scores.__getitem__, default=None)
    if best and scores[best] >= _ALIKE:
        i, j = best
        yield from _divide(range(old.start, i), range(new.start, j), scores)
        yield range(i, i + 1), range(j, j + 1)
        yield from _divide(range(i + 1, old.stop), range(j + 1, new.stop), scores)
    elif best:
        yield old, new
    else:
        yield from ((range(i, i + 1), new) for i in old)
        yield from ((old, range(j, j + 1)) for j in new)


def _likeness(old: SourceStatement, new: SourceStatement, renames: Renames) -> float:
    if old.kind != new.kind or renames.get(old.name, old.name) != new.name:
        return 0.0
    overlap = _overlap(old, new, renames)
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
    return overlap + _ALIKE * same_role


def _overlap(old: SourceStatement, new: SourceStatement, renames: Renames) -> float:
    one, other = (
        Counter(token for token in tokens if token[:1] != STRUCTURE)
        for tokens in (renamed(old.tokens, renames), new.tokens)
    )
    return 2 * (one & other).total() / max(one.total() + other.total(), 1)


def renamed_locals(
    old: SourceStatement, new: SourceStatement, renames: Renames, fixed: frozenset[str]
) -> Renames:
    """Locals that only one version of a function has, paired by the places where they stand.

    Any such pairing keeps the function's meaning, so a poor guess costs only precision.
    """
    names = [{t[1:] for t in one.tokens if t[:1] == NAME} for one in (old, new)]
    bound = [
        {name for one in own.walk() for name in one.wording.binds | {one.name}} - {own.name}
        for own in (old, new)
    ]
    only = [(bound[side] & names[side]) - names[1 - side] - fixed for side in (0, 1)]
    if not all(only):
        return {}
    shapes: list[list[tuple[str, ...]]] = [[], []]
    hidden: list[list[list[str]]] = [[], []]
    for side, function in enumerate((old, new)):
        marked = {NAME + name for name in only[side]}
        for statement in function.walk():
            tokens = renamed(statement.wording.tokens, {} if side else renames)
            shapes[side].append(tuple(NAME if token in marked else token for token in tokens))
            hidden[side].append([token[1:] for token in tokens if token in marked])
    matcher = SequenceMatcher(None, shapes[0], shapes[1], autojunk=False)
    votes = Counter(
        pair
        for i, j, size in matcher.get_matching_blocks()
        for step in range(size)
        for pair in zip(hidden[0][i + step], hidden[1][j + step], strict=True)
    )
    found: dict[str, str] = {}
    for (before, after), _ in votes.most_common():
        if before not in found and after not in found.values():
            found[before] = after
    return found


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
