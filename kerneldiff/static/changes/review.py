"""Run the rules over everything that differs between two releases, or over one release."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from kerneldiff.model import Action, Change, Skipped
from kerneldiff.options import Options
from kerneldiff.sources import Release
from kerneldiff.static.changes.inspection import Inspector, Located
from kerneldiff.static.changes.ranking import change_of, ranked
from kerneldiff.static.changes.rerouting import reroute
from kerneldiff.static.changes.settings import SettingReview
from kerneldiff.static.changes.statements import ChangedStatement
from kerneldiff.static.changes.toolchain import requirement_findings, text_findings
from kerneldiff.static.expressions.reading import Reading
from kerneldiff.static.index.code import CodeIndex, Definition
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.outline import Declaration, Scope
from kerneldiff.static.matching.pairing import Pairing, SymbolPair
from kerneldiff.static.matching.rebinding import Rebinding
from kerneldiff.static.rules.hits import Hit
from kerneldiff.static.rules.loading import load_rules

# What the built-in rules for tests look for, in lower case.
_SKIP = re.compile(r"(skip(if|test|unless|_on_devices)?|xfail|expectedfailure)\b")
_TOLERANCE = re.compile(r"tol(erance)?(\b|_|\d)|err(or)?_ratio|close\(")
_ASSIGNMENT = re.compile(r"(?m)^[\w ,.:]+=[^(\n]*$")
_FRACTION = re.compile(r"\de-\d|\b0?\.\d")


class Review:
    def __init__(self, options: Options, version: str) -> None:
        self.rules = load_rules(options.rules)
        self.inspector = Inspector(self.rules)
        self._has_own_test_rules = any(r.scope == "tests" for r in {*self.rules} - {*load_rules()})
        self.version = version
        self.skipped: list[Skipped] = []
        self._found: list[tuple[Change, object]] = []
        self._readings: dict[Pairing, tuple[Reading, Reading]] = {}

    def changes(self) -> tuple[Change, ...]:
        return ranked(self._found)

    def include(self, changes: list[Change]) -> None:
        self._found += [(change, None) for change in changes]

    def _collect(self, symbol: Symbol, find: Callable[[], Iterator[Located]]) -> None:
        try:
            found = list(find())
        except (SyntaxError, RecursionError) as error:
            why = error.msg if isinstance(error, SyntaxError) else "it is nested too deeply"
            self.skipped.append(Skipped(what=symbol.path, why=f"{symbol.binding.name}: {why}"))
            return
        for reading, where, finding in found:
            self._add(finding, (reading, where))

    def _add(self, finding: Hit, where: tuple[Reading, Symbol] | None = None) -> None:
        self._found.append((change_of(finding, self.version, where), finding.origin))

    def compare(self, pairing: Pairing, match: SymbolPair) -> None:
        before, after = self._readings_of(pairing)
        old, new = match
        if old and new:
            shifted = pairing.shifted(old, new)
            self._collect(new, partial(self.inspector.compare, before, old, after, new, shifted))
        elif new and new.path in pairing.old.release.files:
            self._collect(new, partial(self.inspector.redefinition, after, new, Action.ADDED))
            self._collect(new, partial(self.inspector.override, after, new))
        elif old and old.path in pairing.new.release.files:
            self._collect(old, partial(self.inspector.redefinition, before, old, Action.REMOVED))

    def may_weaken_a_test(self, old: str, new: str) -> bool:
        """Judged by the lines that differ, which spares reading most edits to tests."""
        before, after = (Counter(text.lower().split("\n")) for text in (old, new))
        gone, come = "\n".join(before - after), "\n".join(after - before)
        if self._has_own_test_rules or _SKIP.search(come):
            return True
        # A looser tolerance takes the place of a line, or is assigned over the old one.
        retuned = "\n".join([gone, *_ASSIGNMENT.findall(come)])
        is_tolerance = _TOLERANCE.search(retuned) or _FRACTION.search(retuned)
        return bool(is_tolerance and _TOLERANCE.search(old.lower()))

    def _readings_of(self, pairing: Pairing) -> tuple[Reading, Reading]:
        if pairing not in self._readings:
            before = Reading(pairing.old, partial(pairing.identity, pairing.old))
            after = Reading(pairing.new, partial(pairing.identity, pairing.new))
            self._readings[pairing] = before, after
        return self._readings[pairing]

    def rebindings(self, pairing: Pairing, found: list[Rebinding]) -> None:
        before, after = (Reading(code, code.names.dotted) for code in (pairing.old, pairing.new))
        rule = self.inspector.detectors["rebinding"]
        for one in found:
            if change := reroute(rule, one, before, after, self.version):
                self._found.append((change, one.name))

    def settings(
        self, pairing: Pairing, statements: list[ChangedStatement], rewritten: set[Definition]
    ) -> None:
        """After all the rules, for what they left."""
        _, reading = self._readings_of(pairing)
        settings = SettingReview(
            self.inspector.detectors["arithmetic"], pairing.old.release, reading
        )
        others = [change for change, _ in self._found]
        self.include(list(settings.changes(statements, others, rewritten)))

    def compare_modules(self, old: CodeIndex, new: CodeIndex, path: str) -> None:
        """The statements that belong to no name: settings made at import, and fall-backs."""
        before, after = Reading(old, old.names.dotted), Reading(new, new.names.dotted)
        first, second = (_loose(code.names.scope(path)) for code in (old, new))
        common = {one.text for one in first} & {one.text for one in second}
        gone, come = ([Symbol(path, b) for b in s if b.text not in common] for s in (first, second))
        if gone or come:
            find = partial(self.inspector.compare_loose, before, gone, after, come)
            self._collect((come or gone)[0], find)

    def survey(self, code: CodeIndex, path: str, wanted: Callable[[Symbol], bool]) -> None:
        reading = Reading(code, code.names.dotted)
        loose = (Symbol(path, binding) for binding in _loose(code.names.scope(path)))
        for symbol in filter(wanted, (*code.names.walk(path), *loose)):
            finds = [partial(self.inspector.redefinition, reading, symbol, Action.PRESENT)]
            if symbol.binding.kind != "import":
                finds.append(partial(self.inspector.survey, reading, symbol))
            for find in finds:
                self._collect(symbol, find)

    def build_files(self, old: Release | None, new: Release, paths: list[str]) -> None:
        for rule in (rule for rule in self.rules if rule.files):
            for path in paths:
                for finding in text_findings(rule, path, old, new):
                    self._add(finding)

    def requirements(self, old: Release, new: Release) -> None:
        for rule in (rule for rule in self.rules if rule.detector == "requirement"):
            for finding in requirement_findings(rule, old, new):
                self._add(finding)


def _loose(scope: Scope) -> list[Declaration]:
    return [*scope.effects, *scope.attempts]
