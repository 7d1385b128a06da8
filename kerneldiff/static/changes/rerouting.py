"""The report's item for a name that now stands for another function."""

from dataclasses import replace

from kerneldiff.model import Action, Change
from kerneldiff.static.changes.ranking import change_of
from kerneldiff.static.expressions.reading import Reading
from kerneldiff.static.index.graph import reachable
from kerneldiff.static.index.outline import DEFINITIONS
from kerneldiff.static.matching.rebinding import Rebinding, Referent
from kerneldiff.static.rules.hits import Hit, sentence, shorten, tell_apart
from kerneldiff.static.rules.model import Rule


def reroute(
    rule: Rule, found: Rebinding, before: Reading, after: Reading, release: str
) -> Change | None:
    """None where neither function is about arrays, or where `redefinition` reports the edit."""
    name, old, new = found
    path, binding = new.statement
    earlier = (b for b in after.names.scope(path).by_name.get(name, ()) if b.shadow is binding)
    if binding.kind != "import" and any(b.kind in DEFINITIONS for b in earlier):
        return None
    if not (_uses_arrays(after, new) or _uses_arrays(before, old)):
        return None
    was, now = tell_apart(_dotted(before, old), _dotted(after, new))
    finding = Hit(
        rule=rule,
        action=Action.CHANGED,
        path=path,
        line=binding.line,
        before=_text(name, old),
        after=_text(name, new),
        effect=sentence(rule.effects.get(Action.CHANGED, ""), name=name, old=was, new=now),
    )
    called = new.called.symbol
    return replace(change_of(finding, release, called and (after, called)), function=name)


def _uses_arrays(reading: Reading, meaning: Referent) -> bool:
    if not (core := meaning.core.symbol):
        return False
    return any(map(reading.computes_on_arrays, reachable([core], reading.code.graph.uses)))


def _dotted(reading: Reading, meaning: Referent) -> str:
    symbol, rest = meaning.core
    return reading.names.dotted(symbol) if symbol else rest


def _text(name: str, meaning: Referent) -> str:
    binding = meaning.statement.binding
    if binding.kind in DEFINITIONS:
        return f"{'class' if binding.kind == 'class' else 'def'} {name}"
    if binding.kind != "import" or not binding.imported:
        return shorten(" ".join(binding.text.split()))
    # One statement may import dozens of names.
    alias = "" if binding.imported in (name, "*") else f" as {name}"
    return f"from {binding.source} import {binding.imported}{alias}"
