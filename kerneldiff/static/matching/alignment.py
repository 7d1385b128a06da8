"""Which statement of a function became which, through renamed and new temporaries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from functools import cached_property

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.matching.aligning import (
    Skeleton,
    alike_pairs,
    equal_pairs,
    overlap,
    renamed_locals,
)

_SIMILAR = 0.6
_EXPANDING = ("local", "global", "+", "-")


class Keys:
    """Equal keys mean equal code. `local` gives a local's name, or the term to put in its place."""

    def __init__(
        self,
        local: Callable[[Term], Term | str],
        replaced: Mapping[Term, Term | None] | None = None,
    ) -> None:
        self._local, self._replaced = local, replaced or {}
        self._keys: dict[Term, int] = {}

    def of(self, term: Term) -> int:
        if (key := self._keys.get(term)) is None:
            key = self._keys[term] = self._compute(term)
        return key

    def value(self, statement: Statement) -> int:
        return self.of(statement.value)

    def expand(self, term: Term) -> Term:
        """The term that stands in this one's place."""
        other = self._replaced.get(term)
        if other is None and term.op == "local":
            other = inner if isinstance(inner := self._local(term), Term) else None
        if other is None and term.op == "global":
            other = term.value
        if other is None and term.op in ("+", "-") and term.args[1].label in ("0", "0.0"):
            other = term.args[0]  # A way to copy an array.
        return term if other is None else self.expand(other)

    def parts(self, term: Term) -> list[Term]:
        """Its arguments, less those that a finding has struck out."""
        return [arg for arg in term.args if not self.is_struck(arg)]

    def is_struck(self, term: Term) -> bool:
        inner = term.args[0] if term.op == "named" else term
        return self._replaced.get(term, term) is None or self._replaced.get(inner, inner) is None

    def _compute(self, term: Term) -> int:
        op, altered = term.op, bool(self._replaced)
        if op == "local" and not altered:  # As below, for the commonest case.
            inner = self._local(term)
            return hash(("local", inner)) if isinstance(inner, str) else self.of(inner)
        if (altered or op in _EXPANDING) and (other := self.expand(term)) is not term:
            return self.of(other)
        if altered and self.is_struck(term):
            return 0
        if op == "local":
            return hash(("local", self._local(term)))
        if op == "literal" and (dtype := vocabulary.dtype_name(term.label.strip("'"))):
            return hash(("dtype", dtype))
        if term.number is not None and not any(p.op in ("local", "cast") for p in term.walk()):
            return hash(repr(term.number))
        if not term.args:
            return hash((op, term.label))
        parts = [self.of(arg) for arg in (self.parts(term) if altered else term.args)]
        if op in vocabulary.COMMUTATIVE or op == "dict":
            parts.sort()
        return hash((op, term.label, *parts))


class Alignment:
    def __init__(
        self, old: list[Statement], new: list[Statement], kept: Set[str] = frozenset()
    ) -> None:
        """`kept` are names that both versions have, although these statements may not show it."""
        self.old, self.new = old, new
        self.partner: dict[Statement, Statement] = {}
        self.unchanged: set[Statement] = set()  # Paired, and the same as written.
        self._in_new = set(new)
        self._renamed = {
            now: was for was, now in _renames(old, new).items() if kept.isdisjoint((was, now))
        }
        self.written = Keys(lambda term: self.name(term.label, term.statement))
        self._pair_identical()
        self._pair_equivalent()
        self._pair_similar()

    def is_new(self, statement: Statement) -> bool:
        return statement in self._in_new

    def name(self, name: str, statement: Statement) -> str:
        """A local's name in the old release."""
        return self._renamed.get(name, name) if self.is_new(statement) else name

    def local(self, term: Term) -> Term | str:
        """A temporary that only one release has is replaced by what it holds."""
        if term.value is not None and (source := term.definitions[0]).target:
            if source not in self.partner:
                return term.value if source.kind != "default" else term.label
            if self.is_new(source):
                return self.partner[source].target
        return self.name(term.label, term.statement)

    def words(self, term: Term, depth: int = 2) -> Counter[str]:
        found: Counter[str] = Counter()
        for part in term.walk():
            if part.op != "local":
                found[f"{part.op} {part.label}"] += 1
            elif isinstance(local := self.local(part), str):
                found[local] += 1
            elif depth:
                found += self.words(local, depth - 1)
        return found

    def unpaired(self) -> tuple[list[Statement], list[Statement]]:
        old, new = ([s for s in side if s not in self.partner] for side in (self.old, self.new))
        return old, new

    def _join(self, old: Statement, new: Statement) -> None:
        self.partner[old], self.partner[new] = new, old

    def _pair_identical(self) -> None:
        keys = self.written

        def written(statement: Statement) -> Hashable:
            return statement.kind, self.name(statement.target, statement), keys.value(statement)

        for i, j in equal_pairs([*map(written, self.old)], [*map(written, self.new)]):
            self._join(self.old[i], self.new[j])
        self._prefer_same_block(written)
        self._pair_equal(written)
        self.unchanged = set(self.partner)

    def _prefer_same_block(self, key: Callable[[Statement], Hashable]) -> None:
        """Of two equal statements, the one that came or went is the one in another block."""
        for spare in (one for side in self.unpaired() for one in side):
            if header := spare.parent and self.partner.get(spare.parent):
                for other in self.old if self.is_new(spare) else self.new:
                    fits = other.parent is header and other.in_else == spare.in_else
                    rival = self.partner.get(other) if fits else None
                    if rival and rival.parent is not spare.parent and key(rival) == key(spare):
                        del self.partner[rival]
                        self._join(other, spare)
                        break

    def _pair_equivalent(self) -> None:
        keys = Keys(self.local)
        self._pair_equal(lambda s: (s.kind, self.name(s.target, s), keys.value(s)))
        self._pair_equal(lambda s: (s.kind, s.kind == "default" and s.target, keys.value(s)))

    def _pair_equal(self, key: Callable[[Statement], Hashable]) -> None:
        old, new = self.unpaired()
        waiting = defaultdict(list)
        for statement in old:
            waiting[key(statement)].append(statement)
        for statement, found in [(statement, key(statement)) for statement in new]:
            if waiting[found]:
                self._join(waiting[found].pop(0), statement)

    def _pair_similar(self) -> None:
        old, new = self.unpaired()
        words = {s: self.words(s.value) for s in (*old, *new)}
        gaps = self.gaps

        def likeness(first: Statement, second: Statement) -> float:
            score = overlap(words[first], words[second]) + 0.3 * (gaps[first] == gaps[second])
            score += 0.3 * bool(first.target or first.kind == "return")
            return score + (first.kind == "default")

        roles: dict[Hashable, tuple[list[Statement], ...]] = defaultdict(lambda: ([], []))
        for one in (*old, *new):
            roles[one.kind, self.name(one.target, one)][self.is_new(one)].append(one)
        for before, after in roles.values():
            for first, second in alike_pairs(before, after, likeness, _SIMILAR):
                self._join(first, second)

    def in_rewrite(self, statement: Statement) -> bool:
        """It has no partner, and took the place of other statements that have none."""
        other_side = self.gaps[statement], not self.is_new(statement)
        return statement not in self.partner and other_side in self._unpaired_gaps

    @cached_property
    def _unpaired_gaps(self) -> set[tuple[Statement | None, bool]]:
        return {(self.gaps[one], self.is_new(one)) for side in self.unpaired() for one in side}

    @cached_property
    def keys(self) -> Keys:
        """Through renamed locals, and temporaries that only one version has."""
        return Keys(self.local)

    @cached_property
    def feeding(self) -> set[Statement]:
        """The statements whose values a statement of both versions reads."""
        return {source for term in terms_of(self.partner) for source in term.definitions}

    @cached_property
    def read(self) -> set[str]:
        """The locals that either version reads."""
        return {term.label for term in terms_of((*self.old, *self.new)) if term.op == "local"}

    @cached_property
    def gaps(self) -> dict[Statement, Statement | None]:
        """For each statement, the unchanged one before it, as the old release has it."""
        found: dict[Statement, Statement | None] = {}
        for side in (self.old, self.new):
            last = None
            for statement in side:
                if statement in self.unchanged:
                    last = self.partner[statement] if side is self.new else statement
                found[statement] = last
        return found


def _names(statement: Statement) -> list[str]:
    used = [term.label for term in statement.term.walk() if term.op == "local"]
    return [statement.target, *used] if statement.target else used


def _renames(old: list[Statement], new: list[Statement]) -> dict[str, str]:
    names = {statement: _names(statement) for statement in (*old, *new)}
    before, after = ({name for one in side for name in names[one]} for side in (old, new))
    if before <= after or after <= before:
        return {}  # This spares working out the shapes.
    keys = Keys(lambda _: "?")
    return renamed_locals(
        *([Skeleton((s.kind, keys.value(s)), names[s]) for s in side] for side in (old, new))
    )


def terms_of(statements: Iterable[Statement]) -> Iterator[Term]:
    return (term for statement in statements for term in statement.term.walk())
