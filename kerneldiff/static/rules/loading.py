"""Reads rules from their TOML files."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from kerneldiff.errors import InputError
from kerneldiff.model import Family
from kerneldiff.static.rules.model import Example, Rule, RuleForm


def load_rules(folders: Sequence[Path] = ()) -> tuple[Rule, ...]:
    """The built-in rules, then the user's. A file replaces an earlier one of the same name."""
    rules = {rule.name: rule for rule in _built_in()}
    for folder in folders:
        if not (found := _users_rules(Path(folder))):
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
    """A test checks these files, which spares every run the start of pydantic."""
    package = Path(__file__).parents[2]
    paths = _files(package / "rules") or _files(package.parent / "rules")
    return [_rule(path.stem, _read(path)) for path in paths]


def _users_rules(folder: Path) -> list[Rule]:
    from kerneldiff.static.rules.schema import check_rule_file

    tables = {path: _read(path) for path in _files(folder)}
    for path, table in tables.items():
        check_rule_file(path, table)
    return [_rule(path.stem, table) for path, table in tables.items()]


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.toml"))


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _rule(name: str, table: dict[str, Any]) -> Rule:
    """The keys that need no conversion are the fields of `Rule`."""
    from kerneldiff.static.expressions.predicates import compile_regex

    del table["format"]
    effects = table.pop("effect")
    return Rule(
        name=name,
        family=Family(table.pop("family")),
        effects=effects,
        forms=tuple(_form(form, effects) for form in table.pop("form", ())),
        examples=tuple(Example(**example) for example in table.pop("example", ())),
        files=compile_regex(files) if (files := table.pop("files", "")) else None,
        text=compile_regex(text) if (text := table.pop("text", "")) else None,
        stress=_strings(table.pop("stress", [])),
        **table,
    )


def _form(table: dict[str, Any], inherited: Mapping[str, str]) -> RuleForm:
    from kerneldiff.static.expressions.predicates import compile_regex, compile_test

    where = table.pop("where", {})
    return RuleForm(
        match=_strings(table.pop("match")),
        tests=tuple((name, compile_test(text)) for name in where for text in _strings(where[name])),
        named=compile_regex(named) if (named := table.pop("named", "")) else None,
        ignore=_strings(table.pop("ignore", [])),
        effects={**inherited, **table.pop("effect", {})},
        **table,
    )


def _strings(value: str | list[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)
