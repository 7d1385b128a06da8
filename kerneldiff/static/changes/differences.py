"""Where two expressions differ, if the difference is about numbers."""

from collections.abc import Iterator

from kerneldiff.static.changes.dtypes import picks_float
from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.terms import Term
from kerneldiff.static.matching.alignment import Keys


def computes(term: Term) -> bool:
    """Whether this one operation works out a number."""
    if term.op in vocabulary.OPERATORS:
        held = [arg.resolved for arg in term.args]
        joins = any(a.op in ("tuple", "dict", "for") or a.label.startswith("'") for a in held)
        return not joins and term.number is None
    if term.op == "[]":
        slices = [index for index in term.args[1:] if index.op == ":"]
        return (
            any(not bound.is_none for index in slices for bound in index.args)
            and len(term.args) > 2
        )
    return term.is_call and term.on_arrays and vocabulary.COMPUTING.fullmatch(term.op) is not None


def has_numbers(keys: Keys, term: Term, depth: int = 8) -> bool:
    term = keys.expand(term)
    if keys.is_struck(term) or not depth:
        return False
    return computes(term) or any(has_numbers(keys, p, depth - 1) for p in keys.parts(term))


def differences(keys: Keys, old: Term, new: Term, numeric: bool) -> Iterator[tuple[Term, Term]]:
    """The smallest parts that differ. `numeric`: they are the operands of a computation."""
    if keys.of(old) == keys.of(new) or keys.is_struck(old) or keys.is_struck(new):
        return
    written = old, new
    old, new = without_layout(keys, old), without_layout(keys, new)
    if keys.of(old) == keys.of(new):
        return
    before, after = keys.parts(old), keys.parts(new)
    if (old.op, old.label) == (new.op, new.label) and (before or after):
        numeric = _passes_on(new, numeric)
        if pairs := _corresponding(keys, before, after):
            yield from (d for a, b in pairs for d in differences(keys, a, b, numeric))
        if pairs is None and (computes(new) or (numeric and not new.is_call)):
            yield written
    elif swaps_callee(old, new):
        yield old, new
    elif numeric or has_numbers(keys, old) or has_numbers(keys, new) or _is_decisive(old, new):
        yield written


def _is_decisive(old: Term, new: Term) -> bool:
    """Conditions, fractions and dtypes matter even where nothing near them computes."""
    if picks_float(old, new):
        return True
    if old.number is not None and new.number is not None:
        return not (old.number.is_integer() and new.number.is_integer())
    return {old.op, new.op} <= vocabulary.COMPARISONS or old.op == new.op in ("And", "Or")


def _passes_on(term: Term, numeric: bool) -> bool:
    """Whether the term's arguments are operands of a computation."""
    if computes(term) or term.op in vocabulary.COMPARISONS or term.op in (":", "argument"):
        return True
    return numeric and (not term.is_call or term.on_arrays or term.op.startswith("builtins."))


def without_layout(keys: Keys, term: Term) -> Term:
    term = keys.expand(term)
    while term.op in ("contiguous", "clone", "to", "asarray", "multiple_of") and term.args:
        term = keys.expand(term.args[0])
    return term


def _corresponding(
    keys: Keys, before: list[Term], after: list[Term]
) -> list[tuple[Term, Term]] | None:
    """The arguments to compare; None when there are more on one side."""
    old_named, new_named = ({t.label: t for t in s if t.op == "named"} for s in (before, after))
    old, new = ([t for t in side if t.op != "named"] for side in (before, after))
    named = [(old_named[name], new_named[name]) for name in new_named if name in old_named]
    if len(old) == len(new) == 2 and keys.of(old[0]) != keys.of(new[0]):
        crossed = keys.of(old[0]) == keys.of(new[1]), keys.of(old[1]) == keys.of(new[0])
        if any(crossed):
            return None if all(crossed) else [(old[1], new[0]) if crossed[0] else (old[0], new[1])]
    pairs = [*zip(old, new, strict=True), *named] if len(old) == len(new) else None
    unequal = pairs and any(keys.of(a) != keys.of(b) for a, b in pairs)
    return pairs if unequal else None


def swaps_callee(old: Term, new: Term) -> bool:
    own = all(term.label and (term.is_call or term.op == "function") for term in (old, new))
    namesakes = old.is_call and old.op == new.op
    return (own or namesakes) and old.label != new.label and old.is_call == new.is_call
