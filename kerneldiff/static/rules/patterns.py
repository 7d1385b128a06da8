"""Find the places where a rule's patterns match."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import libcst as cst

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.conversion import Expressions, Meaning
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.rules.model import Rule, RuleForm

SUBJECT, ANCHOR, FUNCTION = "x", "site", "function"
Captures = dict[str, Term]
_Entry = tuple[int, Rule, RuleForm, Term]  # A pattern, with its place in the order of priority.

_BUILTINS = {name: f"builtins.{name}" for name in ("min", "max", "range")}
# A pattern's inner parts match through these.
_WRAPPERS = vocabulary.LAYOUT | {"cast", "clip", "[]"}
_DEPTH = 4  # How many of them.


@dataclass(eq=False)
class Occurrence:
    rule: Rule
    form: RuleForm
    anchor: Term  # The operation that the rule is about.
    whole: Term  # All that the pattern matched, such as the `exp` around the anchor.
    subject: Term | None  # What it acts on.
    settings: Captures  # Its bounds, dtype, fill value and so on.
    captures: Captures
    name: str = ""  # Of the variable or keyword, for a form with `named`.

    @property
    def statement(self) -> Statement:
        return self.anchor.statement


@cache
def compile_pattern(text: str) -> Term:
    """Raises ValueError."""
    reader = Expressions(lambda used: Meaning(_BUILTINS.get(used.name, used.name)))
    reader.statement = Statement("effect", "", 0, [])
    try:
        return reader.read(cst.parse_expression(text))
    except cst.ParserSyntaxError:
        raise ValueError(f"{text!r} is not a Python expression") from None


def captures_of(text: str) -> set[str]:
    parts = list(compile_pattern(text).walk())
    names = {part.label for part in parts if part.op == "global"}
    return names | {FUNCTION for part in parts if part.op == FUNCTION}


class Matcher:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_name: dict[tuple[str, str], list[_Entry]] = {}
        self._by_op: dict[str, list[_Entry]] = defaultdict(list)
        forms = ((r, f) for r in sorted(rules, key=lambda r: -r.priority) for f in r.forms)
        for order, (rule, form) in enumerate(forms):
            for pattern in map(compile_pattern, form.match):
                op = "named" if form.named else pattern.op
                self._by_op[op].append((order, rule, form, pattern))

    def sites(self, statements: Sequence[Statement]) -> list[Occurrence]:
        """Each operation belongs to the first rule, by priority, that matches it."""
        found = []
        for statement in statements:
            for term in statement.term.walk():
                if term.op not in self._by_op and not term.is_call:
                    continue
                inputs = None
                for order, rule, form, pattern in self._candidates(term):
                    if not form.named and (needed := _inner_ops(pattern)):
                        inputs = inputs or _input_ops(term.args)
                        if not needed <= inputs:
                            continue
                    if site := _site(rule, form, pattern, term):
                        found.append((order, site))
        claimed: dict[tuple[Term, str], Occurrence] = {}
        for _, site in sorted(found, key=lambda entry: entry[0]):
            claimed.setdefault((site.anchor, site.rule.name if site.rule.shares else ""), site)
        if not claimed:
            return []
        position = {t: i for i, t in enumerate(t for s in statements for t in s.term.walk())}
        inside = (site for site in claimed.values() if site.anchor in position)
        return sorted(inside, key=lambda site: position[site.anchor])

    def _candidates(self, term: Term) -> Sequence[_Entry]:
        """The patterns that the term's operation or name does not rule out."""
        if term.op != "named" and not term.is_call:
            return self._by_op.get(term.op, ())
        if (key := (term.op, "" if term.is_call else term.label)) not in self._by_name:
            found = self._by_op.get(term.op, [])
            found = [e for e in found if not e[2].named or e[2].named.search(term.label)]
            if term.is_call:
                name = Term("literal", (), term.statement, term.op)
                found += [e for e in self._by_op[FUNCTION] if _admits(e[2], name)]
            self._by_name[key] = found
        return self._by_name[key]


@cache
def _inner_ops(pattern: Term) -> frozenset[str]:
    """The operations that must give a term's arguments, if the pattern is to match it."""
    if pattern.op == ":=":
        return _inner_ops(pattern.args[0])
    parts = (part.args[0] if part.op == ":=" else part for part in pattern.positional)
    return frozenset(p.op for p in parts if p.args and p.number is None) - {FUNCTION, ":="}


def _input_ops(terms: Iterable[Term], depth: int = _DEPTH) -> set[str]:
    """Those that `_match` can reach."""
    found = set()
    for term in terms:
        found.add((held := term.resolved).op)
        if depth and (inner := _wrapped(held)):
            found |= _input_ops(inner, depth - 1)
    return found


def _wrapped(term: Term) -> tuple[Term, ...]:
    return term.args[1:] if term.op == "if" else term.args[: term.op in _WRAPPERS]


def _admits(form: RuleForm, function: Term) -> bool:
    return all(test(function, {}) for name, test in form.tests if name == FUNCTION)


def _site(rule: Rule, form: RuleForm, pattern: Term, term: Term) -> Occurrence | None:
    whole = [(pattern, term.args[0])] if form.named else None
    matches = _match_all(whole, {}) if whole else _match_here(pattern, term, {})
    for captures in matches:
        captures.setdefault(ANCHOR, term)
        if all(test(captures[name], captures) for name, test in form.tests if name in captures):
            settings = {
                name: value
                for name, value in captures.items()
                if name not in (SUBJECT, ANCHOR) and name[0] != "_" and name not in form.ignore
            }
            anchor, name = captures[ANCHOR], term.label if form.named else ""
            return Occurrence(
                rule, form, anchor, term, captures.get(SUBJECT), settings, captures, name
            )
    return None


def _match(
    pattern: Term, term: Term, captures: Captures, depth: int = _DEPTH
) -> Iterator[Captures]:
    held = term.resolved
    yield from _match_here(pattern, held, captures)
    if depth:
        for inner in _wrapped(held):
            yield from _match(pattern, inner, captures, depth - 1)


def _is_same(first: Term, second: Term) -> bool:
    one, other = first.resolved, second.resolved
    alike = (one.op, one.label, len(one.args)) == (other.op, other.label, len(other.args))
    return one is other or (alike and all(map(_is_same, one.args, other.args)))


def _match_here(pattern: Term, term: Term, captures: Captures) -> Iterator[Captures]:
    if pattern.op == ":=":
        yield from _match_here(pattern.args[0], term, captures | {pattern.label: term})
    elif pattern.number is not None or pattern.op in ("literal", "dtype"):
        numeric = pattern.number is not None
        if pattern.number == term.number if numeric else pattern.label == term.label:
            yield captures
    elif pattern.op == term.op or (pattern.op == FUNCTION and term.is_call):
        if pattern.op == FUNCTION:
            captures = captures | {FUNCTION: Term("literal", (), term.statement, term.op)}
        wanted, given = _positional(pattern), term.positional
        if len(given) < len(wanted):
            return
        named = [(a.args[0], _keyword(term, a.label)) for a in pattern.args[len(wanted) :]]
        for order in (given, given[::-1])[: 1 + (term.op in _EITHER_WAY and len(given) == 2)]:
            yield from _match_all([*zip(wanted, order, strict=False), *named], captures)


@cache
def _positional(pattern: Term) -> list[Term]:
    return pattern.positional


def _keyword(call: Term, name: str) -> Term:
    return call.keyword(name) or Term("literal", (), call.statement, "None")


_EITHER_WAY = vocabulary.COMMUTATIVE | {"builtins.min", "builtins.max"}


def _match_all(pairs: list[tuple[Term, Term]], captures: Captures) -> Iterator[Captures]:
    for index, (pattern, term) in enumerate(pairs):
        if pattern.op != "global":
            for found in _match(pattern, term, captures):
                yield from _match_all(pairs[index + 1 :], found)
            return
        if pattern.label in captures:
            if not _is_same(captures[pattern.label], term):
                return
        elif pattern.label != "_":
            captures = captures | {pattern.label: term}
    yield captures
