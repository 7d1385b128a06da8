"""The floating dtypes that an expression can pick."""

from kerneldiff.static.expressions.predicates import dtype_of
from kerneldiff.static.expressions.spelling import looks_like_dtype
from kerneldiff.static.expressions.terms import Term
from kerneldiff.static.rules.hits import show


def outcomes(term: Term) -> list[Term]:
    held = term.resolved
    return [one for arm in held.args[1:] for one in outcomes(arm)] if held.op == "if" else [term]


def picks_float(*terms: Term) -> bool:
    """All are dtypes, or choices between dtypes, and one names a floating dtype outright."""
    picked = [one for term in terms for one in outcomes(term)]
    named = any("float" in (dtype_of(one) or "") for one in picked)
    return named and all(map(looks_like_dtype, picked))


def choices(term: Term) -> list[str]:
    return list(dict.fromkeys(map(show, outcomes(term))))


def listed(term: Term) -> str:
    *others, last = choices(term)
    return f"{', '.join(others)} or {last}" if others else last
