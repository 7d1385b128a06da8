"""Poetry's dependency tables, as PEP 508."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from kerneldiff.sources.release.requirements import parse_requirement

_CLAUSE = re.compile(r"(\^|~=|~|[<>!=]=?=?)?\s*v?(\d+(?:\.\d+)*)([^\s,]*)")


def poetry_requirements(table: Mapping[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        if name.lower() != "python":
            choices = value if isinstance(value, list) else [value]
            yield from (poetry_requirement(name, choice) for choice in choices)


def poetry_requirement(name: str, choice: Any) -> str:
    table = choice if isinstance(choice, dict) else {"version": choice}
    line = name + ",".join(_clauses(table.get("version")))
    conditions = [
        f'python_version {operator} "{version}"'
        for clause in _clauses(table.get("python"))
        for operator, version in re.findall(r"(\D+)(.*)", clause)
    ]
    conditions += [f'sys_platform == "{table["platform"]}"'] if "platform" in table else []
    conditions += [f"({table['markers']})"] if "markers" in table else []
    conditions += ['extra == "optional"'] if table.get("optional") else []
    marked = f"{line}; {' and '.join(conditions)}"
    return marked if conditions and parse_requirement(marked) else line


def _clauses(constraint: Any) -> list[str]:
    """No clause for alternatives, which PEP 440 cannot say."""
    if not isinstance(constraint, str) or "|" in constraint:
        return []
    clauses = []
    for operator, release, rest in _CLAUSE.findall(constraint):
        if operator in ("^", "~"):
            clauses += [f">={release}{rest}", f"<{_ceiling(operator, release)}"]
        else:
            clauses.append(f"{'==' if operator in ('', '=') else operator}{release}{rest}")
    try:
        SpecifierSet(",".join(clauses))
    except InvalidSpecifier:
        return []
    return clauses


def _ceiling(operator: str, release: str) -> str:
    """A caret holds the first number that is not zero; a tilde holds the first two."""
    numbers = [int(part) for part in release.split(".")]
    held = next((at for at, number in enumerate(numbers) if number), 2) if operator == "^" else 1
    *same, last = numbers[: held + 1]
    return ".".join(map(str, [*same, last + 1]))
