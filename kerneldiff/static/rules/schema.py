"""What a rule's file may hold. Every complaint names the file and the key."""

import string
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from kerneldiff.errors import InputError
from kerneldiff.model import Action, Family
from kerneldiff.static.expressions.predicates import compile_regex, compile_test
from kerneldiff.static.rules.model import FORMAT
from kerneldiff.static.rules.patterns import ANCHOR, captures_of, compile_pattern

SCOPES = ("kernels", "anywhere", "tests")
ORDERS = ("dtype", "precision", "number")
DETECTORS = (
    *("arithmetic", "order", "dtype", "requirement"),
    *("redefinition", "delegation", "callee", "rebinding"),
)
EFFECTS = (*Action, "moved", "set", "unset")
FIELDS = ("old", "new", "name", "range", "place", "old_place")
_STYLES = ("", "exp")

# By pydantic's name for the error.
_COMPLAINTS = {"missing": "is missing", "extra_forbidden": "is not a known key"}
_TYPES = {"string_type": "str", "model_type": "table", "dict_type": "table"}


class _FaultyKeyError(ValueError):
    """For a check of a whole table, whose fault lies in one of its keys."""

    def __init__(self, key: str, complaint: str) -> None:
        super().__init__(complaint)
        self.key = key


def _one_of(choices: Collection[str]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        return value

    return AfterValidator(check)


def _as_strings(value: object) -> list[str]:
    values: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(one, str) for one in values):
        raise ValueError("must be a string or a list of strings")
    return values


def _known_format(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"this kerneldiff reads format {FORMAT}, not {version}")
    return version


def _share(rank: float) -> float:
    if not 0 <= rank <= 1:
        raise ValueError("must be from 0 to 1")
    return rank


def _captures(patterns: list[str]) -> set[str]:
    return {name for text in patterns for name in captures_of(text)}


def _patterns(texts: list[str]) -> list[str]:
    _captures(texts)
    return texts


def _tests(texts: list[str]) -> list[str]:
    for text in texts:
        compile_test(text)
    return texts


def _sentence(text: str) -> str:
    list(string.Formatter().parse(text))
    return text


def _check_fields(prefix: str, effects: Mapping[str, str], captures: set[str]) -> None:
    known = sorted({*FIELDS, *captures})
    for action, text in effects.items():
        for _, field, style, conversion in string.Formatter().parse(text):
            if field is not None and (field not in known or conversion or style not in _STYLES):
                complaint = f"cannot fill in {{{field}}}; the fields are {', '.join(known)}"
                raise _FaultyKeyError(f"{prefix}effect.{action}", complaint)


Strings = Annotated[list[str], BeforeValidator(_as_strings)]
Regex = Annotated[str, AfterValidator(lambda text: compile_regex(text).pattern)]
Effects = dict[Annotated[str, _one_of(EFFECTS)], Annotated[str, AfterValidator(_sentence)]]


class _RuleTable(BaseModel):
    """Only for checking: the defaults that count are those of `Rule` and its parts."""

    model_config = ConfigDict(extra="forbid", strict=True)


class _FormTable(_RuleTable):
    match: Annotated[Strings, AfterValidator(_patterns)]
    named: Regex | None = None
    where: dict[str, Annotated[Strings, AfterValidator(_tests)]] = {}
    effect: Effects = {}
    place: str | None = None
    ignore: Strings | None = None

    @model_validator(mode="after")
    def _fits_its_patterns(self) -> Self:
        bare = any(compile_pattern(text).op == "global" for text in self.match)
        if not self.match or (bare and not self.named):
            raise _FaultyKeyError(
                "match", "needs a call or an operator, unless the form has `named`"
            )
        for name in sorted(self.where.keys() - _captures(self.match) - {ANCHOR}):
            raise _FaultyKeyError(f"where.{name}", "no pattern of this form captures that name")
        return self


class _ExampleTable(_RuleTable):
    before: str
    after: str
    action: Annotated[str, _one_of(list(Action))] | None = None
    says: str | None = None
    path: str | None = None


class _RuleFile(_RuleTable):
    format: Annotated[int, AfterValidator(_known_format)]  # First, as it may explain the rest.
    family: Annotated[str, _one_of(list(Family))]
    summary: str
    effect: Effects = {}
    rank: Annotated[float, AfterValidator(_share)] | None = None
    priority: int | None = None
    scope: Annotated[str, _one_of(SCOPES)] | None = None
    order: Annotated[str, _one_of(ORDERS)] | None = None
    detector: Annotated[str, _one_of(DETECTORS)] | None = None
    files: Regex | None = None
    text: Regex | None = None
    stress: Strings | None = None
    new_code: bool | None = None
    shares: bool | None = None
    rewrites: bool | None = None
    form: list[_FormTable] = []
    example: list[_ExampleTable] = []

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.form or self.detector or (self.files and self.text)):
            raise _FaultyKeyError("form", "is missing")
        if not self.effect:
            raise _FaultyKeyError("effect", "is missing")
        if not self.form:
            _check_fields("", self.effect, set())
        for number, form in enumerate(self.form, 1):
            _check_fields(f"form[{number}].", self.effect | form.effect, _captures(form.match))
        return self


def check_rule_file(path: Path, table: dict[str, Any]) -> None:
    """Raises InputError."""
    try:
        _RuleFile.model_validate(table)
    except ValidationError as failure:
        error = failure.errors()[0]
        kind, cause = error["type"], error.get("ctx", {}).get("error")
        steps = [*error["loc"], *([cause.key] if isinstance(cause, _FaultyKeyError) else [])]
        key = "".join(
            f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in steps if s != "[key]"
        )
        wanted = _TYPES.get(kind, kind.removesuffix("_type"))
        mistyped = f"must be of type {wanted}, not {type(error['input']).__name__}"
        complaint = cause or _COMPLAINTS.get(kind, mistyped)
        raise InputError(f"{path}: key '{key[1:]}': {complaint}") from None
