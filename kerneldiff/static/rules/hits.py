"""A finding within one definition, and the sentence that describes it."""

import math
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from kerneldiff.model import Action
from kerneldiff.static.expressions.predicates import dtype_of
from kerneldiff.static.expressions.terms import Term
from kerneldiff.static.rules.model import Rule
from kerneldiff.static.rules.patterns import Occurrence

_LONGEST_CODE = 240
_LONGEST_VALUE, _LONGEST_LONE_VALUE, _LONGEST_SUBJECT = 44, 64, 24  # Within a sentence.
_TOKEN = re.compile(r"""\s*(?:[\w.]+|"[^"]*"|'[^']*'|[-+*/<>=!]+|\S)""")


@dataclass(frozen=True, kw_only=True)
class Hit:
    rule: Rule
    action: Action
    path: str
    line: int
    before: str | None
    after: str | None
    effect: str
    stress: tuple[float, ...] = ()
    weight: float = 1.0  # Scales the rule's rank.
    origin: object = None  # Findings with one origin, on one line, are one edit.


def shorten(text: str, longest: int = _LONGEST_CODE) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def contrast(old: str, new: str) -> tuple[str, str]:
    """Both texts, cut down to where they differ if either is too long."""
    if fit(old, new):
        return old, new
    sides = [_TOKEN.findall(old), _TOKEN.findall(new)]
    head = _shared(*sides)
    tail = _shared(*(tokens[head:][::-1] for tokens in sides))

    def around(context: int) -> list[str]:
        first, last = max(head - context, 0), max(tail - context, 0)
        middles = ("".join(tokens[first : len(tokens) - last]).strip() for tokens in sides)
        return ["…" * bool(first) + middle + "…" * bool(last) for middle in middles]

    fitting = (texts for texts in map(around, range(12, 1, -1)) if fit(*texts))
    # Where no cut fits, both ends differ. A longer sentence reads better than a torn one.
    whole = [old, new] if max(len(old), len(new)) <= _LONGEST_LONE_VALUE else None
    # Or one side gained a long part: show what leads up to it, and how it begins.
    lead = next((n for n in range(min(head, 8), 1, -1) if _is_brief(sides[0][head - n : head])), 1)
    cut = [shorten(text, _LONGEST_VALUE) for text in around(lead)]
    before, after = next(fitting, None) or whole or cut
    return before, after


def _is_brief(tokens: list[str]) -> bool:
    return sum(map(len, tokens)) <= _LONGEST_SUBJECT


def tell_apart(old: str, new: str) -> tuple[str, str]:
    """As much of the end of each dotted name as tells them apart."""
    names = old.split("."), new.split(".")
    length = next((n for n in range(1, 6) if names[0][-n:] != names[1][-n:]), 1)
    length += length == 1 and "apply" in (names[0][-1], names[1][-1])
    return ".".join(names[0][-length:]), ".".join(names[1][-length:])


def fit(*texts: str) -> bool:
    """Whether they are short enough to share a sentence."""
    return max(map(len, texts)) <= _LONGEST_VALUE


def _shared(first: list[str], second: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, first, second)))


def show_number(number: float, digits: int = 6) -> str:
    if number.is_integer() and abs(number) < 1e7 and not str(number).endswith("0000.0"):
        return str(int(number))
    style = "e" if math.isfinite(number) and not 1e-3 <= abs(number) < 1e4 else "g"
    mantissa, _, exponent = f"{number:.{digits - (style == 'e')}{style}}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}" if exponent else mantissa


def show(term: Term, longest: int = _LONGEST_VALUE) -> str:
    """A value as a reader wants it: the number behind a constant, a dtype's plain name."""
    text = _in_full(term)
    # A long definition says less than the name that it was given.
    return term.label if term.op == "local" and len(text) > longest else shorten(text, longest)


def _in_full(term: Term) -> str:
    held = term.resolved
    if term.number is not None:
        return show_number(term.number)
    if held.is_none:
        return "unset"
    if held.op == "." and held.label in ("dtype", "element_ty"):
        while held.op == "." and held.label in ("dtype", "element_ty", "type"):
            held = held.args[0]
        return f"the dtype of {held.text}"
    if held.op == "global" and (member := held.label.rpartition(".")[2]).isupper():
        return member
    return dtype_of(term) or (held.label.strip("'") if held.op == "literal" else held.text)


def _range(settings: Mapping[str, Term]) -> str:
    low, high = (s if (s := settings.get(k)) and not s.is_none else None for k in ("low", "high"))
    if low and high:
        symmetric = low.number is not None and -low.number == high.number
        return f"±{show(high)}" if symmetric else f"[{show(low)}, {show(high)}]"
    return f"at least {show(low)}" if low else f"at most {show(high)}" if high else "any value"


class _Sentence(string.Formatter):
    def format_field(self, value: Term | str, format_spec: str) -> str:
        if not isinstance(value, Term):
            return value
        if format_spec == "exp":
            known = value.number is not None and value.number < 700
            return show_number(math.exp(value.number or 0), 1) if known else f"exp({show(value)})"
        return show(value, _LONGEST_LONE_VALUE)

    def get_value(self, key: int | str, args: object, kwargs: Mapping[str, object]) -> object:
        return kwargs.get(str(key), "unset")


def sentence(template: str, **fields: Term | str) -> str:
    return _Sentence().format(template, **fields)


def describe_site(
    template: str, old: Occurrence | None, new: Occurrence | None, differing: list[str]
) -> str:
    site = new or old
    assert site

    fields: dict[str, Term | str] = {**site.captures}
    fields["old"], fields["new"] = _settings(old, new, differing or list(site.settings))
    fields |= {"range": _range(site.settings), "name": _name(site)}
    fields |= {"place": site.form.place, "old_place": old.form.place if old else ""}
    if site.subject:
        fields["x"] = _subject(site.subject)
    return sentence(template, **fields)


def _settings(old: Occurrence | None, new: Occurrence | None, names: list[str]) -> tuple[str, str]:
    before, after = (site.settings if site else {} for site in (old, new))
    if {"low", "high"} & {*before, *after}:
        return _range(before), _range(after)
    if before and after and before.keys().isdisjoint(after):  # Two forms of one rule.
        return show(next(iter(before.values()))), show(next(iter(after.values())))
    name = names[0] if names else ""
    was, now = contrast(*(_in_full(s[name]) if name in s else "unset" for s in (before, after)))
    return was, f"{name} {now}" if len(before or after) > 1 else now


def _subject(term: Term) -> str:
    """Long code is known by the name that it is assigned to."""
    if len(term.text) <= _LONGEST_SUBJECT:
        return term.text
    return term.statement.target or (f"{term.op}(…)" if term.is_call else "the result")


def _name(site: Occurrence) -> str:
    anchor, statement = site.anchor, site.statement
    if statement.target and statement.term.args[0] is anchor and site.subject is None:
        return site.name or statement.target
    return site.name or (anchor.op if anchor.is_call else anchor.label)


def stress(*sites: Occurrence | None) -> tuple[float, ...]:
    """The magnitudes of the settings that the rule names, in both releases."""
    terms = (s.settings.get(name) for s in sites if s for name in s.rule.stress)
    numbers = {abs(term.number) for term in terms if term and term.number}
    return tuple(sorted(number for number in numbers if math.isfinite(number)))
