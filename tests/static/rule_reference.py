"""Generates the end of docs/rules.md. Run `python -m tests.static.rule_reference` to rewrite it."""

import difflib
import re
from pathlib import Path

from kerneldiff.options import Options
from kerneldiff.static.changes.examples import example_changes
from kerneldiff.static.expressions.predicates import RELATIONS, TRAITS
from kerneldiff.static.rules.loading import load_rules

PAGE = Path(__file__).resolve().parents[2] / "docs" / "rules.md"
MARK = "<!-- The rest is generated: python -m tests.static.rule_reference -->\n"


def documented_rule():
    """The rule that the page teaches with."""
    return re.search(r"```toml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]


def page():
    rules = sorted(load_rules(), key=lambda rule: (rule.family, rule.name))
    tests = {name: meaning for name, (meaning, _) in TRAITS.items()} | RELATIONS
    lines = ["", "### Tests for `where`", "", "| Test | The capture… |", "|---|---|"]
    lines += [f"| `{name}` | {meaning} |" for name, meaning in tests.items()]
    lines += [
        "",
        "## Built-in rules",
        "",
        "| Family | Rule | Rank | Looks for |",
        "|---|---|---|---|",
    ]
    lines += [f"| {r.family} | [{r.name}](#{r.name}) | {r.rank} | {r.summary} |" for r in rules]
    for rule in rules:
        lines += _example(rule)
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "\n".join(lines) + "\n"


def _example(rule):
    example = next(example for example in rule.examples if example.action)
    (change,) = example_changes(example, Options())
    edit = difflib.ndiff(example.before.splitlines(), example.after.splitlines())
    code = [line for line in edit if not line.startswith("?")]
    return [
        "",
        f"### {rule.name}",
        "",
        "```diff",
        *code,
        "```",
        "",
        f"{change.action.title()}: {change.effect}",
    ]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
