"""Generates the end of docs/rules.md. Run `python -m tests.static.rule_reference` to rewrite it."""

import re
from pathlib import Path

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
    families = ", ".join(dict.fromkeys(f"`{rule.family}`" for rule in rules))
    lines += ["", "## Families", "", f"{families}. `kerneldiff rules` lists the rules of each."]
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
