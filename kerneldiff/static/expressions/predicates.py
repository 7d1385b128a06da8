"""What a rule's `where` can ask about a term."""

import math
import re
from collections.abc import Callable, Mapping

from kerneldiff.static.expressions import vocabulary
from kerneldiff.static.expressions.spelling import looks_like_dtype
from kerneldiff.static.expressions.terms import Term

Test = Callable[[Term, Mapping[str, Term]], bool]

_INDEX_NAME = re.compile(
    r"(^|_)(idxs?|index|indices|inds?|ids?|pid|offs?|offsets?|pos|positions?|lens?|lengths?"
    r"|seq_?lens?|sizes?|shape|ndim|dims?|counts?|num|starts?|ends?|stop|strides?|ptrs?|bos|eos"
    r"|blocks|pages?|slots?|rank|width|height|labels?|tokens|tiles?|cols?|rows?|bytes"
    r"|stages?)\d*(_|$)"
    r"|^[in]_|^o_[a-z]{1,2}\d?$|^([ijn]|[lu]b|[a-z]_step)$",
    re.IGNORECASE,
)
_INDEX_OPS = vocabulary.words(
    """// % << >> arange iota broadcasted_iota program_id num_programs axis_index cdiv argmax argmin
    argsort searchsorted nonzero size stride numel next_power_of_2 builtins.len builtins.int
    builtins.range sizeof_expression"""
)
_KEEPS_TYPE = vocabulary.words("+ - * neg maximum minimum clip builtins.min builtins.max")
_KEEPS_FIRST = vocabulary.LAYOUT | {"[]", "sum", "cumsum", "max", "min", "load", "abs"}
_SCALE_NAME = re.compile(r"(^|[_.])(scale|scaling|temp|temperature)(_factor)?$", re.IGNORECASE)
_NUMBER_TYPE = re.compile(  # Such as a template's parameter.
    r"[TU]\d?|T[A-Z_]\w*|\w*[a-z]T|Element\w*|\w*(?i:dtype|acc(um)?_?type|scalar_?type|data_?type)"
    r"|\w*(?i:scalar|input|output|out|weight|acc|accum|compute|index|idx|offset|state|cache)\w*_t"
)
_EPSILON_NAME = re.compile(r"(^|[_.])(eps|epsilon|tiny|smallest_normal)(_|\d*$)", re.IGNORECASE)


def dtype_of(term: Term) -> str | None:
    held = term.resolved
    if held.op == "literal":
        return vocabulary.dtype_name(held.label.strip("'"))
    if held.label in ("builtins.int", "builtins.bool", "builtins.float"):
        return held.label.removeprefix("builtins.")
    return held.label if held.op == "dtype" else None


def is_number_type(term: Term) -> bool:
    named = term.op in ("global", ".") and _NUMBER_TYPE.fullmatch(term.label)
    return term.resolved.op == "dtype" or bool(named)


def is_integer_dtype(term: Term) -> bool:
    return re.search(r"int|bool|index|idx", dtype_of(term) or term.label.lower()) is not None


def is_index(term: Term, depth: int = 6) -> bool:
    """An integer: a position, a size or a count. Judged by how it is made, else by its name."""
    if term.op in _INDEX_OPS:
        return True
    if term.integral is not None:
        return term.integral
    if not depth or term.number is not None:
        return False
    if dtype := term.keyword("dtype"):
        return is_integer_dtype(dtype)
    if term.op in ("local", "global", "."):
        if term.value is not None and is_index(term.value, depth - 1):
            return True
        floating = term.value is not None and _is_floating(term.value)
        name = term.text if term.op == "local" else term.label.rpartition(".")[2]
        return not floating and _INDEX_NAME.search(name) is not None
    if term.op == "load" and term.args:
        return _INDEX_NAME.search(_buffer_name(term.args[0])) is not None
    if term.op in _KEEPS_TYPE or term.op in ("if", "where"):
        parts = term.positional[term.op in ("if", "where") :]
        return any(is_index(p, depth - 1) for p in parts) and not any(map(_is_floating, parts))
    return term.op in _KEEPS_FIRST and bool(term.args) and is_index(term.args[0], depth - 1)


def _buffer_name(pointer: Term) -> str:
    """`x` for `x_ptr + offsets`: what is loaded is like the buffer, not like the offsets."""
    while (held := pointer.resolved).op in ("+", "-", "[]", "make_block_ptr") and held.args:
        pointer = held.args[0]
    return re.sub(r"(?i)_?ptrs?$", "", pointer.label)


def _is_floating(term: Term) -> bool:
    if term.integral is not None:
        return not term.integral
    held = term.resolved
    if held.op == "literal":
        return held.number is not None and not held.label.isdigit()
    if dtype := held.keyword("dtype"):
        return "float" in (dtype_of(dtype) or "")
    return held.op in ("/", "exp", "log", "sqrt", "rsqrt", "softmax", "sigmoid", "dot", "einsum")


def _limit_of_type(term: Term) -> str | None:
    """`min` for `finfo(dtype).min`, or for a multiple of it."""
    for part in term.resolved.ancestry(1):
        if part.op == "." and part.args[0].resolved.op == "finfo":
            small = sum(1 for _ in term.resolved.walk()) < 14
            return part.label if small else None
    return None


def is_tiny(term: Term) -> bool:
    if term.number is not None and 0 < abs(term.number) <= 1e-3:
        return True
    while term.op == "cast" and term.args:
        term = term.args[0]
    named = term.op in ("local", "global", ".") and _EPSILON_NAME.search(term.label)
    return bool(named) or _limit_of_type(term) in ("eps", "tiny", "smallest_normal")


def is_constant(term: Term) -> bool:
    return term.number is not None or _limit_of_type(term) is not None


def _is_part_of(term: Term, whole: Term, depth: int = 8) -> bool:
    """Made of nothing but numbers and elements picked from `whole`, as its first or last row is."""
    held = term.resolved
    if not depth:
        return False
    if held.op == "[]":
        base, *indices = held.args
        picks = any(p.number is not None for index in indices for p in index.walk())
        array = whole.args[0] if whole.op == "[]" else whole
        same = base.op == array.op == "local" and base.label == array.label
        return (same and picks) or _is_part_of(base, whole, depth - 1)
    if held.op in vocabulary.OPERATORS:
        parts = [arg for arg in held.args if arg.number is None]
        return bool(parts) and all(_is_part_of(arg, whole, depth - 1) for arg in parts)
    passes = held.op in vocabulary.LAYOUT and bool(held.args)
    return passes and _is_part_of(held.args[0], whole, depth - 1)


def _is_maximum(term: Term, depth: int = 4) -> bool:
    held = term.resolved
    if held.op in ("max", "maximum", "pmax", "logsumexp"):
        return True
    if held.op in ("where", "if") and depth:
        return any(_is_maximum(arg, depth - 1) for arg in held.args[1:])
    passes = held.op in _KEEPS_FIRST or held.op in ("cast", ".")
    if passes and held.args and depth and _is_maximum(held.args[0], depth - 1):
        return True
    return re.search(r"(^|_)(max|lse)(_|$)|^m(_|$)", term.label) is not None


def _is_condition(term: Term) -> bool:
    held = term.resolved
    if held.op in vocabulary.COMPARISONS or held.op in ("&", "|", "BitInvert"):
        return True
    if held.op in _KEEPS_FIRST and held.args and _is_condition(held.args[0]):
        return True
    return re.search(r"(^|_)(mask|valid)(_|$)", term.label) is not None


def _is_class_check(term: Term) -> bool:
    if term.op in ("Not", "And", "Or"):
        return all(map(_is_class_check, term.args))
    if len(term.args) != 2 or not {"builtins.isinstance", "builtins.type"} & {
        term.op,
        term.args[0].op,
    }:
        return False
    classes = term.args[1]
    return all(
        one.op == "function" for one in (classes.args if classes.op == "tuple" else [classes])
    )


def _is_fraction(term: Term) -> bool:
    return term.number is not None and math.isfinite(term.number) and not term.number.is_integer()


def _is_scalar(term: Term) -> bool:
    held = term.resolved
    if term.number is not None or _SCALE_NAME.search(term.label) or is_index(term):
        return True
    if held.op in vocabulary.OPERATORS or held.op in ("builtins.float", "sqrt", "rsqrt", "cast"):
        return any(map(_is_scalar, held.positional)) and (
            held.op == "**" or all(map(_is_scalar, held.positional))
        )
    return _SCALE_NAME.search(held.label) is not None


def _is_root(term: Term) -> bool:
    held = term.resolved
    if held.op == "/" and held.args[0].number == 1:
        return _is_root(held.args[1])
    halves = held.op == "**" and held.args[1].number in (0.5, -0.5)
    return (halves or held.op in ("sqrt", "rsqrt")) and any(map(is_index, held.args[:1]))


def _is_size(term: Term) -> bool:
    if term.number is not None:
        return term.number.is_integer() and term.number > 1
    picks = term.op in ("builtins.min", "builtins.max", "if", "constexpr")
    return picks and any(map(_is_size, term.args))


TRAITS: dict[str, tuple[str, Callable[[Term], bool]]] = {
    "given": ("is not None or left out", lambda term: not term.is_none),
    "constant": ("is a number, or a limit from `finfo`", is_constant),
    "zero": ("is 0", lambda term: term.number == 0),
    "one": ("is 1 or -1", lambda term: term.number in (1, -1)),
    "tiny": ("is at most 0.001, or is named like an epsilon", is_tiny),
    "fraction": ("is a number that is not whole", _is_fraction),
    "scalar": ("is made of numbers, sizes and names like `scale`", _is_scalar),
    "root": ("is the square root of a size, or one over it", _is_root),
    "size": ("is a whole number above 1, or picks one with `min`, `max` or `if`", _is_size),
    "single": ("is a call with one argument", lambda term: len(term.args) == 1),
    "statement": ("is a whole statement or decorator", lambda term: term is term.statement.term),
    "condition": ("is a comparison, or is named like a mask", _is_condition),
    "class-check": ("only asks which of the release's classes a value has", _is_class_check),
    "import": ("is an import statement", lambda term: "import " in term.label),
    "infinite": ("is an infinity", lambda term: math.isinf(term.number or 0)),
    "index": ("is an integer position, size or count", is_index),
    "maximum": ("is a maximum of other values", _is_maximum),
    "dtype": ("is a dtype", looks_like_dtype),
    "number-type": ("is a dtype, or in C++ is named like one", is_number_type),
    "integer-dtype": ("is an integer or Boolean dtype", is_integer_dtype),
}
RELATIONS = {
    "named REGEX": "has a name, or calls a function, that the expression finds",
    "holds REGEX": "is written with, or assigned from, such a name or function",
    "part-of CAPTURE": "is made of elements picked from another capture",
}


def compile_test(text: str) -> Test:
    """Raises ValueError."""
    word, _, rest = text.partition(" ")
    if word == "not":
        inner = compile_test(rest)
        return lambda term, captures: not inner(term, captures)
    if word == "part-of" and rest:
        return lambda term, captures: rest in captures and _is_part_of(term, captures[rest])
    if word in ("named", "holds") and rest:
        pattern = compile_regex(rest)

        def is_named(term: Term) -> bool:
            name = term.op if term.is_call else term.label.rpartition(".")[2]
            return pattern.search(name) is not None

        if word == "named":
            return lambda term, _: is_named(term) or is_named(term.resolved)
        return lambda term, _: any(map(is_named, term.ancestry()))
    if text not in TRAITS:
        raise ValueError(f"unknown test {text!r}; the tests are {', '.join([*TRAITS, *RELATIONS])}")
    return lambda term, _: TRAITS[text][1](term)


def compile_regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
