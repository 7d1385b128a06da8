"""What changed in the CUDA and C++ of two releases, or what one release's holds."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kerneldiff.model import Change, Family, FileChange, Skipped
from kerneldiff.options import UNREAD, Options, is_named
from kerneldiff.sources import Release
from kerneldiff.static.changes.collecting import swept
from kerneldiff.static.changes.files import unified_diff
from kerneldiff.static.changes.ranking import change_of
from kerneldiff.static.changes.statements import ChangedStatement, Lines
from kerneldiff.static.expressions.terms import Statement
from kerneldiff.static.index.code import CodeIndex
from kerneldiff.static.index.paths import is_test_path
from kerneldiff.static.native.inspection import StatementPair, UnitInspector, UnitReader, is_kernel
from kerneldiff.static.native.layout import bundled_folders, is_cpp_path, own_sources, shared_length
from kerneldiff.static.native.links import registers
from kerneldiff.static.native.pairing import changed_units
from kerneldiff.static.native.reach import NativeReach
from kerneldiff.static.native.rerouting import NativeReroutes
from kerneldiff.static.native.units import Unit, native_file
from kerneldiff.static.rules.hits import Hit
from kerneldiff.static.rules.model import Rule

_DEAD, _HOST = 0.2, 0.6
_MANY = 3  # Generated files, or copies of one edit, that become one line.


@dataclass
class NativeResult:
    covered: set[str] = field(default_factory=set)  # The paths that it answers for.
    changes: list[Change] = field(default_factory=list)
    files: list[FileChange] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    statements: list[ChangedStatement] = field(default_factory=list)


def survey_native(
    code: CodeIndex, paths: list[str], options: Options, rules: Sequence[Rule], deadline: float
) -> NativeResult:
    release, result = code.release, NativeResult()
    bundled = bundled_folders([release], options.path)
    reach, reader, inspector = NativeReach(code, bundled), UnitReader(release), UnitInspector(rules)
    for path in swept(own_sources(paths, bundled)):
        if time.monotonic() > deadline:
            result.skipped.append(Skipped(what=path, why=UNREAD))
            continue
        if error := native_file(release, path).error:
            result.skipped.append(_unparsed(path, release, error))
        for unit in native_file(release, path).units:
            if is_kernel(unit) and _is_wanted(unit, options):
                try:
                    hits = list(inspector.survey(reader.body(unit)))
                except RecursionError:
                    result.skipped.append(_unparsed(path, release, f"{unit.name} is too deep"))
                else:
                    result.changes += [_change(hit, unit, reach, release) for hit in hits]
    result.changes = _without_copies(result.changes)
    return result


class NativeComparison:
    def __init__(
        self, old: CodeIndex, new: CodeIndex, options: Options, rules: Sequence[Rule], for_run: bool
    ) -> None:
        """Only `for_run` are the changed statements listed, each with all that reaches it."""
        self._for_run = for_run
        self._old, self._new, self._options = old.release, new.release, options
        self._bundled = bundled_folders([old.release, new.release], options.path)
        self._reach, self._rules = NativeReach(new, self._bundled), rules
        self._result = NativeResult()

    @cached_property
    def _inspector(self) -> UnitInspector:
        return UnitInspector(self._rules)

    def of(self, paths: list[str], deadline: float) -> NativeResult:
        """`paths` are those that differ."""
        result, own = self._result, own_sources(paths, self._bundled)
        result.covered = {*own, *(path for path in paths if path.startswith(self._bundled))}
        generated = self._generated(own)
        written = [path for path in own if not any(path in group for group in generated)]
        files = [
            (r, native_file(r, path), path) for path in written for r in (self._old, self._new)
        ]
        result.skipped += [_unparsed(path, r, file.error) for r, file, path in files if file.error]
        seen: set[object] = set()
        for variant in range(max((file.variants for _, file, _ in files), default=0)):
            self._compare(
                [p for _, file, p in files if variant < file.variants], variant, seen, deadline
            )
        for path in written:
            self._whole_file(path)
        for group in generated:
            self._folder(_glob(group), group, "generated")
        for folder in self._bundled:
            inside = [p for p in paths if p.startswith(folder) and is_cpp_path(p)]
            if inside := [p for p in inside if not is_test_path(p)]:
                self._folder(folder, inside, "not-analysed")
        result.changes = _without_copies(result.changes)
        return result

    def _generated(self, paths: list[str]) -> list[list[str]]:
        """Files that only instantiate templates, by folder."""
        folders = defaultdict(list)
        for path in paths:
            units = [u for r in (self._old, self._new) for u in native_file(r, path).units]
            if units and all(map(_instantiates, units)):
                folders[path.rpartition("/")[0]].append(path)
        return [group for group in folders.values() if len(group) >= _MANY]

    def _folder(self, name: str, paths: list[str], status: str) -> None:
        if not is_named(name.replace("/", "."), self._options.only * self._options.static):
            return
        diff = unified_diff(self._old, self._new, paths[0]) if status == "generated" else ""
        self._result.files.append(
            FileChange(path=name, status=status, release=self._new.version, diff=diff)
        )
        self._add_file(name, paths)
        if status != "generated":
            count = f"{len(paths):,} C++ file{'s' * (len(paths) > 1)}"
            why = f"{count} of a bundled library changed; --path {name} reads them"
            self._result.skipped.append(Skipped(what=name, why=why))

    def _add_file(self, name: str, paths: list[str]) -> None:
        if self._for_run:
            users = self._reach.users_of_files(paths)
            statement = ChangedStatement(name, "", 0, None, None, "native", users)
            self._result.statements.append(statement)

    def _whole_file(self, path: str) -> None:
        old, new = self._old, self._new
        before, after = native_file(old, path), native_file(new, path)
        status = "added" if path not in old.files else "removed" if path not in new.files else ""
        content = new.files.get(path) or old.files[path]
        if status and content in (old if status == "added" else new).files.values():
            return  # It only moved.
        if before.error or after.error or (not status and before.directives != after.directives):
            self._add_file(path, [path])
        shown = any(change.path == path for change in self._result.changes)
        if before.error or after.error:
            status = "not-analysed"
        named = is_named(path.replace("/", "."), self._options.only * self._options.static)
        if shown or (status and named):
            diff = unified_diff(old, new, path) if shown or status == "not-analysed" else ""
            file = FileChange(
                path=path, status=status or "modified", release=new.version, diff=diff
            )
            self._result.files.append(file)

    def _compare(self, paths: list[str], variant: int, seen: set[object], deadline: float) -> None:
        sides = [
            [unit for path in dict.fromkeys(paths) for unit in native_file(r, path, variant).units]
            for r in (self._old, self._new)
        ]
        pairs = changed_units(*sides)
        edited = {new.name for old, new in pairs if old and new}
        readers = UnitReader(self._old, edited), UnitReader(self._new, edited)
        reroutes = NativeReroutes(sides, pairs)
        for old, new in swept(pairs):
            key = tuple(unit and (unit.path, unit.line, unit.tokens) for unit in (old, new))
            if key in seen or not new or not _is_wanted(new, self._options):
                continue
            seen.add(key)
            if old and reroutes.only_follows_a_renaming(old, new):
                continue
            if not old or new.kind == "instance" or old.result != new.result:
                self._add_statement(new, (None, Statement("", new.path, new.line, [])))
            if old and time.monotonic() > deadline:
                self._result.skipped.append(Skipped(what=new.path, why=UNREAD))
                self._add_file(new.path, [new.path])
            elif old and new.kind != "instance":
                try:
                    self._inspect(old, new, readers, reroutes)
                except RecursionError:
                    self._result.skipped.append(
                        _unparsed(new.path, self._new, f"{new.name} is too deep")
                    )
                    self._add_file(new.path, [new.path])

    def _inspect(
        self, old: Unit, new: Unit, readers: tuple[UnitReader, UnitReader], reroutes: NativeReroutes
    ) -> None:
        found = self._inspector.compare(readers[0].body(old), readers[1].body(new))
        callee = next(rule for rule in self._rules if rule.detector == "callee")
        rerouted = list(reroutes.findings(callee, old, new, found.edited))
        lines = {hit.line for hit in rerouted}
        others = [
            h for h in found.hits if h.line not in lines or h.rule.family != Family.ARITHMETIC
        ]
        hits = [] if registers(new) else rerouted + others
        self._result.changes += [_change(hit, new, self._reach, self._new) for hit in hits]
        for pair in found.edited:
            self._add_statement(new, pair)
        for statement in found.unparsed[:1]:
            why = f"{new.qualname}: the edit at line {statement.line} does not parse in full"
            self._result.skipped.append(Skipped(what=statement.path, why=why))

    def _add_statement(self, unit: Unit, pair: StatementPair) -> None:
        old, new = (Lines(one.path, one.line, one.line) if one else None for one in pair)
        place = new or old
        if self._for_run and place and self._reach.is_live(unit):
            where = unit.path, _function(unit), place.first
            self._result.statements.append(
                ChangedStatement(*where, old, new, "native", self._reach.users(unit))
            )


def defines(release: Release, path: str, only: tuple[str, ...]) -> bool:
    """Whether `--only` names a unit of this file."""
    if not is_cpp_path(path):
        return False
    text = f"{path.replace('/', '.')} {release.text(path)}"
    if not is_named(text, [re.split(r"::|\.", name)[-1] for name in only]):
        return False
    return any(is_named(_dotted(unit), only) for unit in native_file(release, path).units)


def _dotted(unit: Unit) -> str:
    return f"{unit.path.replace('/', '.')}.{unit.qualname}"


def _is_wanted(unit: Unit, options: Options) -> bool:
    return not options.static or is_named(_dotted(unit), options.only)


def _glob(paths: list[str]) -> str:
    stem, suffixes = paths[0][: shared_length(paths)], {path.rpartition(".")[2] for path in paths}
    return f"{stem}*.{suffixes.pop()}" if len(suffixes) == 1 else f"{stem}*"


def _function(unit: Unit) -> str:
    return unit.owner if unit.kind == "value" else unit.qualname


def _instantiates(unit: Unit) -> bool:
    """It does no more than name a template's arguments, or specialise it as one call."""
    forwards = unit.text.lstrip().startswith("template") and unit.tokens[1:3] == ("<", ">")
    return unit.kind == "instance" or (
        forwards and unit.text.count(";") <= 2 and not unit.on_device
    )


def _unparsed(path: str, release: Release, error: str) -> Skipped:
    return Skipped(what=path, why=f"does not parse in {release.version}: {error}")


def _change(hit: Hit, unit: Unit, reach: NativeReach, release: Release) -> Change:
    live = reach.is_live(unit)
    weight = 1 if is_kernel(unit) or unit.kind != "function" else _HOST
    change = change_of(hit, release.version)
    return replace(
        change,
        function=_function(unit),
        live=live,
        entries=reach.entries(unit),
        rank=round(change.rank * weight * (1 if live else _DEAD), 3),
    )


def _without_copies(changes: list[Change]) -> list[Change]:
    """One edit, made alike to many specialisations of a kernel, is one line."""
    alike = defaultdict(list)
    for change in sorted(dict.fromkeys(changes), key=lambda change: -change.rank):
        alike[change.rule, change.action, re.sub(r" \(and \d+ more\)$", "", change.effect)].append(
            change
        )
    return list(_first_of_each(alike.values()))


def _first_of_each(groups: Iterable[list[Change]]) -> Iterator[Change]:
    for first, *others in groups:
        if len(others) < _MANY:
            yield from (first, *others)
        else:
            entries = dict.fromkeys(name for one in (first, *others) for name in one.entries)
            effect = f"{first.effect} (in {len(others) + 1} places)"
            yield replace(first, effect=effect, entries=tuple(entries))
