"""Which edits cannot be made without which others."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from kerneldiff.commands.blame.edits.applying import graft_of
from kerneldiff.commands.blame.edits.carrying import Carrier
from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import NEW, OLD, Edit, Passage, towards
from kerneldiff.commands.blame.edits.matching import renamed
from kerneldiff.commands.blame.edits.statements import SourceStatement

Needs = dict[Edit, set[Edit]]
_DISTINCTIVE_LENGTH = 3  # Pairs are everywhere.


def needs(releases: Counterparts, edits: Sequence[Edit]) -> tuple[Needs, Needs]:
    """For each base: the edits that must go with each one."""
    found: tuple[Needs, Needs] = defaultdict(set), defaultdict(set)
    for side in (OLD, NEW):
        mentions = {edit: _mentions(releases, edit, side) for edit in edits}
        ties = [*_locals(edits, side), *_moves(edits, side), *_tuples(edits)]
        for provider in edits:
            if names := _interfaces(provider, side):
                ties += [(user, provider) for user in edits if mentions[user] & names]
        for user, provider in ties:
            # While the user is as on this side, the provider must be too.
            found[1 - side][user].add(provider)
            found[side][provider].add(user)
    return found


def _mentions(releases: Counterparts, edit: Edit, side: int) -> set[str]:
    """The names in one side of an edit, and in all that it carries."""
    carrier = Carrier(releases, 1 - side)
    carrier.supply(graft_of(edit, 1 - side))
    carried = [one for graft in carrier.grafts.values() for one in graft.donor.walk()]
    sources = filter(None, (releases.source(side, path) for path in carrier.files))
    carried += [one for source in sources for one in source.root.walk()]
    own, names = edit.sides[side], releases.codes[side].names
    starred = any(names.resolve(own.source.path, n) for n in own.uses - own.source.globals)
    return set(own.uses).union(["*"] * starred, *(one.wording.uses for one in carried))


def _functions(passage: Passage) -> list[SourceStatement]:
    """Those around it, the innermost first."""
    first = passage.statements[0] if passage.is_header else passage.parent
    return [one for one in first.lineage() if one.kind == "def"]


def _by_function(edits: Sequence[Edit], side: int) -> list[list[Edit]]:
    groups = defaultdict(list)
    for edit in edits:
        if functions := _functions(edit.sides[side]):
            groups[functions[-1]].append(edit)
    return list(groups.values())


def _locals(edits: Sequence[Edit], side: int) -> Iterator[tuple[Edit, Edit]]:
    """A local that the other side has not bound by then comes from other edits."""
    for group in _by_function(edits, side):
        for user in group:
            own, other = user.sides[side], user.sides[1 - side]
            renames, known = towards(1 - side, user.renames), _bound_before(other)
            missing = {n for n in own.uses if n[0] != "." and renames.get(n, n) not in known}
            # What this side no longer binds here, it binds elsewhere or not at all.
            back = towards(side, user.renames)
            dropped = {back.get(name, name) for name in other.binds - known} - own.binds
            around = _functions(own)
            for provider in group:
                passage = provider.sides[side]
                scope = _functions(passage)[0]
                earlier = passage.start <= own.start or scope is not around[0]
                supplies = earlier and scope in around and passage.binds & missing
                taken_over = passage.binds & dropped if scope is around[0] else None
                if supplies or (taken_over and taken_over - _bound_before(passage)):
                    yield user, provider


def _bound_before(passage: Passage) -> set[str]:
    if not (functions := _functions(passage)):
        return set()
    names = {name for outer in functions[1:] for name in outer.locals}
    if functions[0] not in passage.statements:
        names |= functions[0].wording.binds
    for statement in (one for top in functions[0].body for one in top.walk(False)):
        if statement.line <= passage.start:
            names |= {statement.name} if statement.name else statement.wording.binds
    return names


def _moves(edits: Sequence[Edit], side: int) -> Iterator[tuple[Edit, Edit]]:
    """A statement that moved within its function is taken away and put back as one."""
    for group in _by_function(edits, side):
        gone = {
            renamed(statement.tokens, towards(1 - side, edit.renames)): edit
            for edit in group
            for statement in edit.sides[side].statements
        }
        for edit in group:
            for statement in edit.sides[1 - side].statements:
                if other := gone.get(statement.tokens):
                    yield from ((edit, other), (other, edit))


def _tuples(edits: Sequence[Edit]) -> Iterator[tuple[Edit, Edit]]:
    """Residuals are packed and unpacked far apart, so only their length connects the two."""
    packing: dict[tuple[int, int], list[Edit]] = defaultdict(list)
    unpacking: dict[tuple[int, int], list[Edit]] = defaultdict(list)
    for edit in edits:
        for group, context in ((packing, ast.Load), (unpacking, ast.Store)):
            old, new = (_lengths(passage, context) for passage in edit.sides)
            if (old - new).total() == (new - old).total() == 1:
                group[max(old - new), max(new - old)].append(edit)
    for lengths, packers in packing.items():
        yield from product(packers, unpacking[lengths])
        yield from product(unpacking[lengths], packers)


def _lengths(passage: Passage, context: type[ast.expr_context]) -> Counter[int]:
    nodes = (n for one in passage.walk() if one.kind == "simple" for n in ast.walk(one.node))
    tuples = (n for n in nodes if isinstance(n, ast.Tuple) and isinstance(n.ctx, context))
    return Counter(len(one.elts) for one in tuples if len(one.elts) >= _DISTINCTIVE_LENGTH)


def _interfaces(edit: Edit, side: int) -> set[str]:
    """What this side of an edit offers to other functions, and the other side does not."""
    own, other = edit.sides[side], edit.sides[1 - side]
    names = {name for name in own.binds - other.binds if name[0] == "."}
    if own.parent.scope.kind == "class" and not own.is_header:
        names |= {f".{name}" for name in own.binds - other.binds}
    elif own.parent.scope.kind == "module" and not own.is_header:
        names |= own.binds - (other.source.globals - {"*"})
    nodes = [[one.node for one in passage.statements] for passage in (own, other)]
    match nodes:
        case [[ast.FunctionDef() as mine], [ast.FunctionDef() as theirs]]:
            if not _accepts_calls_to(theirs.args, mine.args):
                names |= _called_as(own.statements[0])
        case [[*_, ast.Return(value=returned)], [*_, ast.Return(value=instead)]]:
            if len(getattr(returned, "elts", "1")) != len(getattr(instead, "elts", "1")):
                names |= _called_as(own.parent.scope)
    return names


def _called_as(function: SourceStatement) -> set[str]:
    names = {function.name, f".{function.name}"}
    if function.parent and function.parent.kind == "class":
        names.add(function.parent.name)  # Its constructor, or `Function.apply`.
    return names


def _accepts_calls_to(wider: ast.arguments, narrower: ast.arguments) -> bool:
    positional, given = ([a.arg for a in (*x.posonlyargs, *x.args)] for x in (wider, narrower))
    named = {a.arg for a in narrower.kwonlyargs} <= {
        a.arg for a in (*wider.args, *wider.kwonlyargs)
    }
    return named and positional[: len(given)] == given and _required(wider) <= _required(narrower)


def _required(given: ast.arguments) -> set[str]:
    positional = [*given.posonlyargs, *given.args]
    keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    required = positional[: len(positional) - len(given.defaults)]
    return {a.arg for a in required} | {a.arg for a, default in keywords if default is None}
