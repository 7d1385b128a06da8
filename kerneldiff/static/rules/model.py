"""A rule: what to look for, and what it does to the numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kerneldiff.model import Family

if TYPE_CHECKING:
    from kerneldiff.static.expressions.predicates import Test

FORMAT = 1  # Of a rule's file.


@dataclass(frozen=True, eq=False)
class RuleForm:
    """One way to write what a rule looks for."""

    match: tuple[str, ...]
    tests: tuple[tuple[str, "Test"], ...]
    named: re.Pattern[str] | None
    ignore: tuple[str, ...]
    effects: Mapping[str, str]  # The rule's, with this form's own over them.
    place: str = ""


@dataclass(frozen=True)
class Example:
    before: str
    after: str
    action: str | None = None  # None for an edit on which the rule is silent.
    says: str = ""  # Part of the effect.
    path: str = "kernel.py"


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    name: str
    family: Family
    summary: str
    effects: Mapping[str, str]  # For each action that it reports.
    examples: tuple[Example, ...]
    rank: float = 0.5
    priority: int = 0
    scope: str = "kernels"
    order: str = ""
    forms: tuple[RuleForm, ...]
    detector: str = ""
    files: re.Pattern[str] | None
    text: re.Pattern[str] | None
    stress: tuple[str, ...]
    new_code: bool = True
    shares: bool = False
    rewrites: bool = False
