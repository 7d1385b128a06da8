"""A C++ call in the rules' vocabulary.

An intrinsic is the exact operation inside a wrapper that says how it departs from it: `__expf(x)`
is `fast(exp(x))`, and `__fadd_rz(a, b)` is `rounded(a + b, 'rz')`. So one rule finds the wrapper
come or go, and the others still see the operation.
"""

from collections.abc import Callable

from kerneldiff.static.expressions.terms import Term
from kerneldiff.static.expressions.vocabulary import OPERATORS
from kerneldiff.static.native import vocabulary

_MODES = {"rn": "to nearest", "rz": "toward zero", "ru": "up", "rd": "down"}


def call_term(make: Callable[..., Term], name: str, args: list[Term]) -> Term:
    def call(op: str, *given: Term) -> Term:
        op = vocabulary.SIGNS.get(op, op) if len(given) > 1 else op
        term: Term = make(op, *given)
        term.is_call, term.on_arrays = op not in OPERATORS, True
        return term

    def named(label: str, value: Term) -> Term:
        return make("named", value, label=label)

    def rounded(term: Term, mode: str | None) -> Term:
        return call("rounded", term, make("literal", label=f"'{_MODES[mode]}'")) if mode else term

    def clip(value: Term, low: Term, high: Term) -> Term:
        return call("clip", value, named("max", high), named("min", low))

    if name == "cast" and len(args) == 2:
        return call("cast", args[0], named("dtype", args[1]))
    if found := vocabulary.FAST.fullmatch(name):
        return call("fast", call(found[1] or found[2], *args), make("literal", label=name))
    if found := vocabulary.ARITHMETIC.fullmatch(name):
        return rounded(call(found[1], *args), found[2])
    found = vocabulary.CONVERSION.fullmatch(name)
    if found and len(args) == 1 and (dtype := vocabulary.dtype_named(found[1])):
        cast = call("cast", args[0], named("dtype", make("dtype", label=dtype)))
        return rounded(cast, None if found[2] == "rn" and "float" in dtype else found[2])
    if name == "clamp" and len(args) == 3:
        return clip(*args)
    if name == "__saturatef" and args:
        return clip(args[0], make("literal", label="0"), make("literal", label="1"))
    if name == "__ldg" and len(args) == 1:  # A load, through another cache.
        place = args[0]
        return (
            place.args[0]
            if place.op == "address"
            else make("[]", place, make("literal", label="0"))
        )
    if vocabulary.BARRIER.fullmatch(name):
        return call("barrier", make("literal", label=name), *args)
    if not (found := vocabulary.MATHS.fullmatch(name)):
        return call(vocabulary.SYNONYMS.get(name, name), *args)
    term = call(found[1], *(arg for arg in args if arg.op != "named"))
    return bounded(term, clip) or term


def bounded(term: Term, clip: Callable[[Term, Term, Term], Term]) -> Term | None:
    """`min(max(x, low), high)`, in any order, is a clip."""
    other = {"minimum": "maximum", "maximum": "minimum"}.get(term.op)
    if not other or len(term.args) != 2:
        return None
    inner, outer = sorted(term.args, key=lambda arg: arg.op != other)
    if inner.op != other or len(inner.args) != 2 or outer.number is None:
        return None
    value, bound = sorted(inner.args, key=lambda arg: arg.number is not None)
    return clip(value, bound, outer) if other == "maximum" else clip(value, outer, bound)
