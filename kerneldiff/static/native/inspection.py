"""Apply the rules to one unit, or to its two versions."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from kerneldiff.model import Action
from kerneldiff.sources import Release
from kerneldiff.static.changes.reordering import Reordering
from kerneldiff.static.changes.site_changes import SiteChanges, lone_finding
from kerneldiff.static.changes.unexplained import Residue
from kerneldiff.static.expressions.terms import Statement, Term
from kerneldiff.static.matching.alignment import Alignment
from kerneldiff.static.native.body import NativeBody
from kerneldiff.static.native.units import Unit, native_file
from kerneldiff.static.rules.hits import Hit
from kerneldiff.static.rules.model import Rule
from kerneldiff.static.rules.patterns import Matcher

StatementPair = tuple[Statement | None, Statement | None]

# On a CPU nothing marks a kernel, but that it stores numbers in a loop.
_COMPUTES = re.compile(r"\]\s*([-+*]=|=(?!=)[^;]{0,200}([-+*/]\s|\())|_mm\d*_\w+\(|\bvec_op::")
_DOUBLE = re.compile(r"(?<![\w.])(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?(?![\w.])")


class UnitReader:
    """One release's units as statements. A constant of the same file stands for its value.

    One in `edited` does not: it is reported where it is written, once.
    """

    def __init__(self, release: Release, edited: Container[str] = ()) -> None:
        self._release, self._edited = release, edited
        self._values: dict[Unit, Term | None] = {}
        self._constants: dict[str, dict[str, list[Unit]]] = {}

    def body(self, unit: Unit) -> NativeBody:
        return NativeBody(unit, lambda name: self._constant(unit, name))

    def _constant(self, user: Unit, name: str) -> Term | None:
        if user.path not in self._constants:
            self._constants[user.path] = defaultdict(list)
            for unit in native_file(self._release, user.path).units:
                fixed = re.match(r"[^=]*\b(const(expr)?|using|typedef|auto)\b", unit.text)
                if fixed and unit.kind in ("value", "macro") and unit.text.endswith(";"):
                    self._constants[user.path][unit.name].append(unit)
        found = [u for u in self._constants[user.path][name] if u.owner in ("", user.owner)]
        if len(found) != 1 or name in self._edited or name == user.name:
            return None
        if (unit := found[0]) not in self._values:
            self._values[unit] = None
            body = self.body(unit)
            value = body.locals[name].value if name in body.locals else body.aliases.get(name)
            known = value and (value.number is not None or value.resolved.op == "dtype")
            self._values[unit] = value if known else None
        return self._values[unit]


@dataclass(frozen=True)
class Inspection:
    hits: list[Hit]
    edited: list[StatementPair]
    unparsed: list[Statement]  # Among the edited.


def is_kernel(unit: Unit) -> bool:
    loops = unit.kind == "function" and unit.mentions("for") and "<<<" not in unit.text
    return unit.on_device or (loops and _COMPUTES.search(unit.text) is not None)


class UnitInspector:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._detectors = {rule.detector: rule for rule in rules if rule.detector}
        self._matcher = Matcher(rule for rule in rules if rule.scope != "tests")

    def survey(self, body: NativeBody) -> Iterator[Hit]:
        sites = self._matcher.sites(body.statements)
        return filter(None, (lone_finding(site, Action.PRESENT) for site in sites))

    def compare(self, old: NativeBody, new: NativeBody) -> Inspection:
        alignment = Alignment(old.statements, new.statements)
        sites = SiteChanges(alignment, *map(self._matcher.sites, (alignment.old, alignment.new)))
        hits = list(sites.findings())
        every_step = is_kernel(new.unit) or new.unit.kind == "value"
        hits += Reordering(sites, self._detectors["order"], every_step).findings()
        hits += Residue(sites, self._detectors, every_step).findings()
        edited = list(_edited(alignment, set(new.unparsed)))
        if not edited and _declared(old, new) != _declared(new, old):
            edited = [(None, Statement("declaration", new.unit.path, new.unit.line, []))]
        touched = {statement for pair in edited for statement in pair}
        unparsed = [one for one in (*new.unparsed, *old.unparsed) if one in touched]
        return Inspection(_folded(hits), edited, unparsed)


def _declared(body: NativeBody, other: NativeBody) -> object:
    """What no statement shows: the order of parameters, and where variables live."""
    places = [token for token in body.unit.tokens if token in ("__shared__", "volatile", "static")]
    return [name for name in body.parameters if name in other.parameters], places


def _edited(alignment: Alignment, unparsed: set[Statement]) -> Iterator[StatementPair]:
    """Also a statement that is as it was, but in another place."""
    partner, position = alignment.partner, {s: n for n, s in enumerate(alignment.old)}
    last = -1
    for new in alignment.new:
        old = partner.get(new)
        same = old and new in alignment.unchanged and _has_same_doubles(old, new)
        if not old or not same or (new in unparsed and old.text != new.text):
            yield old, new
            continue
        same_block = (new.parent and partner.get(new.parent), new.in_else) == (
            old.parent,
            old.in_else,
        )
        if not same_block or (position[old] < last and new.kind != "declaration"):
            yield old, new
        if new.kind != "declaration":
            last = position[old]
    yield from ((old, None) for old in alignment.old if old not in partner)


def _has_same_doubles(old: Statement, new: Statement) -> bool:
    """`0.5` and `0.5f` are one number, but the first widens the arithmetic around it."""
    if old.source == new.source:
        return True
    return len(_DOUBLE.findall(old.text)) == len(_DOUBLE.findall(new.text))


def _folded(hits: list[Hit]) -> list[Hit]:
    """Kernels are unrolled by hand, and declare their variables by the dozen."""
    alike: dict[object, list[Hit]] = defaultdict(list)
    for hit in hits:
        retyped = hit.rule.order == "dtype" and re.search(r"\w+, was \w+", hit.effect)
        alike[hit.rule, hit.action, retyped[0] if retyped else hit.effect].append(hit)
    return [
        replace(first, effect=f"{first.effect} (and {len(others)} more)") if others else first
        for first, *others in alike.values()
    ]
