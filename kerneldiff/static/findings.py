"""A finding within one definition, and the sentence that describes it."""

import math
import string
from collections.abc import Mapping
from dataclasses import dataclass

from kerneldiff.model import Action
from kerneldiff.static.patterns import Site
from kerneldiff.static.rules import Rule
from kerneldiff.static.terms import Term
from kerneldiff.static.traits import dtype_of

_LONGEST_CODE, _LONGEST_VALUE = 240, 60


@dataclass(frozen=True, kw_only=True)
class Finding:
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


def show_number(number: float, digits: int = 6) -> str:
    if number.is_integer() and abs(number) < 1e7 and not str(number).endswith("0000.0"):
        return str(int(number))
    style = "e" if math.isfinite(number) and not 1e-3 <= abs(number) < 1e4 else "g"
    mantissa, _, exponent = f"{number:.{digits - (style == 'e')}{style}}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}" if exponent else mantissa


def show(term: Term, in_full: bool = False) -> str:
    """A value as a reader wants it: the number behind a constant, a dtype's plain name."""
    held = term.resolved
    if term.number is not None:
        return show_number(term.number)
    if held.is_none:
        return "unset"
    if held.op == "." and held.label in ("dtype", "element_ty"):
        owner = (
            held.args[0].args[0]
            if held.label == "element_ty" and held.args[0].args
            else held.args[0]
        )
        return f"the dtype of {shorten(owner.text, _LONGEST_VALUE)}"
    if (
        held.op == "global"
        and held.label.isupper() is False
        and held.label.rpartition(".")[2].isupper()
    ):
        return held.label.rpartition(".")[2]
    text = held.label.strip("'") if held.op == "literal" else held.text
    # A long definition says less than the name that it was given.
    named = term.op == "local" and len(text) > _LONGEST_VALUE
    return dtype_of(term) or shorten(term.label if named and not in_full else text, _LONGEST_VALUE)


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
        return show(value)

    def get_value(self, key: int | str, args: object, kwargs: Mapping[str, object]) -> object:
        return kwargs.get(str(key), "unset")


def sentence(template: str, **fields: Term | str) -> str:
    return _Sentence().format(template, **fields)


def describe_site(template: str, old: Site | None, new: Site | None, differing: list[str]) -> str:
    site = new or old
    assert site

    def values(one: Site | None) -> str:
        if one is None:
            return "unset"
        if "low" in one.settings or "high" in one.settings:
            return _range(one.settings)
        names = differing or list(one.settings)
        shown = {
            name: show(one.settings[name], True) if name in one.settings else "unset"
            for name in names
        }
        return ", ".join(f"{k} {v}" if len(site.settings) > 1 else v for k, v in shown.items())

    fields: dict[str, Term | str] = {**site.captures, "old": values(old), "new": values(new)}
    fields |= {"range": _range(site.settings), "name": _name(site)}
    fields |= {"place": site.form.place, "old_place": old.form.place if old else ""}
    if site.subject:
        fields["x"] = shorten(site.subject.text, _LONGEST_VALUE)
    return sentence(template, **fields)


def _name(site: Site) -> str:
    anchor, statement = site.anchor, site.statement
    if statement.target and statement.term.args[0] is anchor and site.subject is None:
        return site.name or statement.target
    return site.name or (anchor.op if anchor.is_call else anchor.label)


def stress(*sites: Site | None) -> tuple[float, ...]:
    """The magnitudes of the settings that the rule names, in both releases."""
    terms = (s.settings.get(name) for s in sites if s for name in s.rule.stress)
    numbers = {abs(term.number) for term in terms if term and term.number}
    return tuple(sorted(number for number in numbers if math.isfinite(number)))
