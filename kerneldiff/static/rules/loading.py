"""Reads rules from their TOML files."""

import string
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from kerneldiff.errors import InputError
from kerneldiff.model import Action, Family
from kerneldiff.static.rules.model import Example, Rule, RuleForm
from kerneldiff.static.rules.tables import Table

FORMAT = 1
SCOPES = ("kernels", "anywhere", "tests")
ORDERS = ("dtype", "precision", "number")
DETECTORS = (
    *("arithmetic", "order", "dtype", "requirement"),
    *("redefinition", "delegation", "callee", "rebinding"),
)
EFFECTS = (*Action, "moved", "set", "unset")
_STYLES = ("", "exp")
FIELDS = ("old", "new", "name", "range", "place", "old_place")


def load_rules(folders: Sequence[Path] = ()) -> tuple[Rule, ...]:
    """The built-in rules, then the user's. A file replaces an earlier one of the same name."""
    rules = {rule.name: rule for rule in _built_in()}
    for folder in folders:
        if not (found := _read_folder(Path(folder))):
            raise InputError(f"{folder} is not a folder with rules (*.toml) in it")
        for rule in found:
            if rule.name in rules and (needed := rules[rule.name].detector) != rule.detector:
                complaint = f"must be {needed!r}" if needed else "must be left out"
                raise InputError(
                    f"{Path(folder, rule.name)}.toml: key 'detector': {complaint}, "
                    "as in the rule that this file replaces"
                )
            rules[rule.name] = rule
    return tuple(rules[name] for name in sorted(rules))


@cache
def _built_in() -> list[Rule]:
    package = Path(__file__).parents[2]
    return _read_folder(package / "rules") or _read_folder(package.parent / "rules")


def _read_folder(folder: Path) -> list[Rule]:
    return [_read_rule(path) for path in sorted(folder.glob("*.toml"))]


def _read_rule(path: Path) -> Rule:
    from kerneldiff.static.expressions.predicates import compile_regex

    try:
        table = Table(path, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    if (version := table.take("format", int)) != FORMAT:
        with table.about("format"):
            raise ValueError(f"this kerneldiff reads format {FORMAT}, not {version}")
    effects = _read_effects(table)
    rule = Rule(
        name=path.stem,
        family=Family(table.take("family", str, among=list(Family))),
        summary=table.take("summary", str),
        effects=effects,
        rank=table.take("rank", float, 0.5),
        priority=table.take("priority", int, 0),
        scope=table.take("scope", str, "kernels", SCOPES),
        order=table.take("order", str, "", ORDERS),
        detector=table.take("detector", str, "", DETECTORS),
        files=table.converted("files", compile_regex),
        text=table.converted("text", compile_regex),
        stress=table.strings("stress", ()),
        new_code=table.take("new_code", bool, True),
        shares=table.take("shares", bool, False),
        rewrites=table.take("rewrites", bool, False),
        forms=tuple(_read_form(form, effects) for form in table.tables("form")),
        examples=tuple(map(_read_example, table.tables("example"))),
    )
    table.finish()
    problems = {
        "form": not (rule.forms or rule.detector or (rule.files and rule.text)) and "is missing",
        "effect": not effects and "is missing",
        "rank": not 0 <= rule.rank <= 1 and "must be from 0 to 1",
    }
    for key, problem in problems.items():
        with table.about(key):
            if problem:
                raise ValueError(problem)
    if not rule.forms:
        _check_fields(table, effects, set())
    return rule


def _read_effects(owner: Table) -> dict[str, str]:
    table = owner.table("effect")
    effects = {str(key): table.take(key, str) for key in EFFECTS if key in table.values}
    table.finish()
    return effects


def _check_fields(table: Table, effects: Mapping[str, str], captures: set[str]) -> None:
    known = sorted({*FIELDS, *captures})
    for action, text in effects.items():
        with table.about(f"effect.{action}"):
            for _, field, style, conversion in string.Formatter().parse(text):
                if field is not None and (field not in known or conversion or style not in _STYLES):
                    raise ValueError(
                        f"cannot fill in {{{field}}}; the fields are {', '.join(known)}"
                    )


def _read_form(table: Table, inherited: Mapping[str, str]) -> RuleForm:
    from kerneldiff.static.expressions.predicates import compile_regex, compile_test
    from kerneldiff.static.rules.patterns import captures_of, compile_pattern

    match, named = table.strings("match"), table.converted("named", compile_regex)
    with table.about("match"):
        captures = {name for text in match for name in captures_of(text)}
        if not match or (not named and any(compile_pattern(t).op == "global" for t in match)):
            raise ValueError("needs a call or an operator, unless the form has `named`")
    where, tests = table.table("where"), []
    for name in list(where.values):
        texts = where.strings(name)
        with where.about(name):
            if name not in captures | {"site"}:
                raise ValueError("no pattern of this form captures that name")
            tests += [(name, compile_test(text)) for text in texts]
    effects = {**inherited, **_read_effects(table)}
    _check_fields(table, effects, captures)
    place, ignore = table.take("place", str, ""), table.strings("ignore", ())
    return RuleForm(match, tuple(tests), named, place, ignore, effects)


def _read_example(table: Table) -> Example:
    return Example(
        before=table.take("before", str),
        after=table.take("after", str),
        action=table.take("action", str, None, list(Action)),
        says=table.take("says", str, ""),
        path=table.take("path", str, "kernel.py"),
    )
