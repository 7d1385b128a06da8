"""Run a rule's own examples."""

from kerneldiff.errors import InputError
from kerneldiff.model import Change
from kerneldiff.options import Options
from kerneldiff.sources import Release, content_digest
from kerneldiff.static.changes.analysis import diff_code
from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.rules.loading import load_rules
from kerneldiff.static.rules.model import Example, Rule

# What an example in Python may use without importing it.
PREAMBLE = """\
import math, jax, pytest, torch, triton
import jax.numpy as jnp, numpy as np, torch.nn.functional as F, triton.language as tl
from jax import lax
from jax.experimental import pallas as pl
"""


def example_changes(example: Example, options: Options) -> tuple[Change, ...]:
    def code(text: str, version: str) -> CodeIndex:
        data = ((PREAMBLE if example.path.endswith(".py") else "") + text).encode()
        release = Release(
            name="example",
            version=version,
            files={example.path: content_digest(data)},
            load=lambda _: data,
            requires=tuple(text.splitlines()) if example.path == "requirements.txt" else (),
        )
        return CodeIndex(release, options)

    return diff_code(code(example.before, "before"), code(example.after, "after"), options).changes


def example_faults(rule: Rule, options: Options) -> list[str]:
    """One line for each example that does not behave as the rule says."""
    faults = []
    for number, example in enumerate(rule.examples, 1):
        found = [change for change in example_changes(example, options) if change.rule == rule.name]
        wanted = [example.action] if example.action else []
        if [c.action for c in found] != wanted or any(example.says not in c.effect for c in found):
            got = "; ".join(f"{change.action}: {change.effect}" for change in found) or "nothing"
            want = f"{example.action}: {example.says}" if wanted else "nothing"
            faults.append(f"{rule.name}, example {number}: wanted {want}, got {got}")
    return faults


def check_own_rules(options: Options) -> None:
    """Raises InputError if an example in one of the user's rules does not hold."""
    own = [rule for rule in load_rules(options.rules) if rule not in load_rules()]
    if faults := [fault for rule in own for fault in example_faults(rule, options)]:
        raise InputError("\n".join(faults))
