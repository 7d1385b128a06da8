"""Which statement of a function became which, through renamed and new temporaries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.terms import Statement, Term

_SIMILAR = 0.6


class Keys:
    """Equal keys mean equal code. `local` gives a local's name, or the term to put in its place."""

    def __init__(
        self,
        local: Callable[[Term], Term | str],
        replaced: dict[Term, Term | None] | None = None,
    ) -> None:
        self._local, self._replaced = local, replaced or {}
        self._keys: dict[Term, int] = {}

    def of(self, term: Term) -> int:
        if term not in self._keys:
            self._keys[term] = self._compute(term)
        return self._keys[term]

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
        return any(self._replaced.get(one, one) is None for one in (term, inner))

    def _compute(self, written: Term) -> int:
        term = self.expand(written)
        if term is not written:
            return self.of(term)
        if self.is_struck(term):
            return 0
        if term.op == "local":
            return hash(("local", self._local(term)))
        if term.op == "literal" and (dtype := vocabulary.dtype_name(term.label.strip("'"))):
            return hash(("dtype", dtype))
        if term.number is not None and not any(p.op in ("local", "cast") for p in term.walk()):
            return hash(repr(term.number))
        parts = [self.of(arg) for arg in self.parts(term)]
        if term.op in vocabulary.COMMUTATIVE or term.op == "dict":
            parts.sort()
        return hash((term.op, term.label, *parts))


def likeness(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / max(first.total() + second.total(), 1)


class Alignment:
    def __init__(self, old: list[Statement], new: list[Statement]) -> None:
        self.old, self.new = old, new
        self.partner: dict[Statement, Statement] = {}
        self.unchanged: set[Statement] = set()  # Paired, and the same as written.
        self._in_new = set(new)
        self._renamed: dict[str, str] = {}
        self._find_renames()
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

    def _find_renames(self) -> None:
        old_names, new_names = (
            {name for statement in side for name in _names(statement)}
            for side in (self.old, self.new)
        )
        common = old_names & new_names
        if common in (old_names, new_names):
            return
        keys = Keys(lambda term: term.label if term.label in common else "?")

        def blind(statement: Statement) -> Hashable:
            return (
                statement.kind,
                statement.target in common and statement.target,
                keys.value(statement),
            )

        votes: Counter[tuple[str, str]] = Counter()
        for old, new in _common_subsequence(self.old, self.new, blind):
            before, after = ([n for n in _names(s) if n not in common] for s in (old, new))
            votes.update(zip(before, after, strict=False))
        for (first, second), _ in votes.most_common():
            if second not in self._renamed and first not in self._renamed.values():
                self._renamed[second] = first

    def _pair_identical(self) -> None:
        keys = Keys(lambda term: self.name(term.label, term.statement))

        def written(statement: Statement) -> Hashable:
            return statement.kind, self.name(statement.target, statement), keys.value(statement)

        for old, new in _common_subsequence(self.old, self.new, written):
            self._join(old, new)
        self._pair_equal(written)
        self.unchanged = set(self.partner)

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
        scored = []
        for first in old:
            for second in new:
                if (first.kind, first.target) != (second.kind, self.name(second.target, second)):
                    continue
                score = likeness(words[first], words[second]) + 0.3 * (gaps[first] == gaps[second])
                score += 0.3 * bool(first.target or first.kind == "return")
                if score >= _SIMILAR or first.kind == "default":
                    scored.append((score, first, second))
        for _, first, second in sorted(scored, key=lambda entry: -entry[0]):
            if first not in self.partner and second not in self.partner:
                self._join(first, second)

    def in_rewrite(self, statement: Statement) -> bool:
        """It has no partner, and took the place of other statements that have none."""
        return statement not in self.partner and any(
            self.gaps[other] is self.gaps[statement] and other not in self.partner
            for other in (self.old if self.is_new(statement) else self.new)
        )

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


def _common_subsequence(
    old: list[Statement], new: list[Statement], key: Callable[[Statement], Hashable]
) -> Iterator[tuple[Statement, Statement]]:
    matcher = SequenceMatcher(None, list(map(key, old)), list(map(key, new)), autojunk=False)
    for i, j, size in matcher.get_matching_blocks():
        yield from zip(old[i : i + size], new[j : j + size], strict=True)


def terms_of(statements: Iterable[Statement]) -> Iterator[Term]:
    return (term for statement in statements for term in statement.term.walk())
