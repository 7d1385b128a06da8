"""Turn findings into the report's changes: live or dead, who reaches them, and how they rank."""

from collections.abc import Iterable
from dataclasses import replace

from kerneldiff.model import Change
from kerneldiff.static.expressions.reading import Reading
from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.index.graph import closure
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.paths import is_test_path
from kerneldiff.static.rules.hits import Hit

_MOST_ENTRIES = 12
_DEAD, _HOST, _PLUMBING = 0.2, 0.8, 0.45


def change_of(finding: Hit, release: str, where: tuple[Reading, Symbol] | None = None) -> Change:
    function, live, weight = "", True, finding.weight
    entries: tuple[str, ...] = ()
    if where:
        reading, symbol = where
        binding = symbol.binding
        if symbol.path == finding.path or finding.after is None:
            owner = binding.owner.name if binding.owner else ""
            function = binding.name if reading.code.definition(symbol) else owner
        if not is_test_path(symbol.path):
            live = reading.code.graph.is_live(symbol)
            entries = entries_above(reading.code, [symbol]) if live else ()
            if not reading.is_kernel(symbol):
                weight *= _HOST if reading.is_mathematical(symbol) else _PLUMBING
    return Change(
        family=finding.rule.family,
        action=finding.action,
        rule=finding.rule.name,
        path=finding.path,
        function=function,
        line=finding.line,
        before=finding.before,
        after=finding.after,
        live=live,
        release=release,
        effect=finding.effect,
        rank=round(finding.rule.rank * weight * (1 if live else _DEAD), 3),
        stress=finding.stress,
        entries=entries,
    )


def entries_above(code: CodeIndex, symbols: list[Symbol]) -> tuple[str, ...]:
    graph = code.graph

    def is_entry(one: Symbol) -> bool:
        found = code.definition(one)
        return found is not None and (graph.is_public(one) or code.is_registered(found))

    above = closure(symbols, lambda one: [] if is_entry(one) else graph.users(one))
    return tuple(sorted({code.names.dotted(one) for one in above if is_entry(one)})[:_MOST_ENTRIES])


def ranked(changes: Iterable[tuple[Change, object]]) -> tuple[Change, ...]:
    """Most likely to matter first. An edit that shows in several places is listed once."""
    edits: dict[object, Change] = {}
    for change, origin in sorted(changes, key=lambda entry: -entry[0].rank):
        what = origin or (change.rule, change.action, change.before, change.after)
        first = edits.setdefault(key := (change.path, change.line, what), change)
        entries = tuple(sorted({*first.entries, *change.entries})[:_MOST_ENTRIES])
        stress = tuple(sorted({*first.stress, *change.stress}))
        edits[key] = replace(first, entries=entries, stress=stress, live=first.live or change.live)
    return tuple(sorted(edits.values(), key=lambda c: (-c.rank, c.path, c.line, c.rule, c.effect)))
