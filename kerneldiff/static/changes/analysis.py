"""What changed between two releases, or what one release holds, from reading alone."""

import math
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile

from kerneldiff.model import Change, FileChange, Skipped
from kerneldiff.options import UNREAD, Options, is_named
from kerneldiff.static.changes.collecting import collecting_by_hand, sweep_again, swept
from kerneldiff.static.changes.files import file_changes
from kerneldiff.static.changes.review import Review
from kerneldiff.static.changes.statements import ChangedStatement, StatementListing, unread_files
from kerneldiff.static.changes.submodules import unread_bumps, unread_submodules
from kerneldiff.static.index.code import CodeIndex, Definition, in_force
from kerneldiff.static.index.facts import facts
from kerneldiff.static.index.names import Symbol
from kerneldiff.static.index.paths import is_test_path, is_within
from kerneldiff.static.matching.pairing import Pairing, SymbolPair
from kerneldiff.static.matching.rebinding import Rebinding, counterparts, rebindings
from kerneldiff.static.native.changes import NativeComparison, defines, survey_native


@dataclass(frozen=True)
class Pair:
    old: Definition | None
    new: Definition | None


@dataclass(frozen=True)
class StaticResult:
    changes: tuple[Change, ...]
    files: tuple[FileChange, ...]
    skipped: tuple[Skipped, ...]
    changed: tuple[Pair, ...]  # Every definition outside tests whose behaviour may differ.
    moved: Mapping[str, str]  # New dotted name to old; also where an export switched between two.
    matched: bool  # False when `--path`, or with `--static` `--only`, matches nothing.
    statements: tuple[ChangedStatement, ...] = ()  # All that a run has to account for.

    @property
    def is_cut_short(self) -> bool:
        return any(one.why == UNREAD for one in self.skipped)


@collecting_by_hand()
def diff_code(
    old: CodeIndex,
    new: CodeIndex,
    options: Options,
    files: Container[str] | None = None,
    *,
    for_run: bool = True,
    deadline: float = math.inf,
) -> StaticResult:
    """With `files`, other Python files are left unread. So is whatever remains at `deadline`.

    Only `for_run` does the result hold `changed` and `statements`, which no report shows.
    """
    before, after = old.release.files, new.release.files
    differing = sorted({path for path, _ in before.items() ^ after.items()})
    hidden = unread_submodules(old.release, new.release)
    differing = [path for path in differing if not path.startswith(hidden)]
    paths = [path for path in differing if is_within(path, options.path)]
    paths = [path for path in paths if files is None or path in files or not path.endswith(".py")]
    review = Review(options, new.release.version)
    first, second = sorted((old, new), key=id)
    with first.lock, second.lock:
        native = NativeComparison(old, new, options, review.rules, for_run).of(paths, deadline)
        sweep_again()
        python = [path for path in paths if _is_worth_reading(old, new, path, review)]
        in_time = takewhile(lambda _: time.monotonic() <= deadline, python)
        broken = {p: e for p in in_time for c in (old, new) if (e := _file_error(c, p))}
        if time.monotonic() > deadline:
            broken = dict.fromkeys(python, UNREAD) | broken
        python = [path for path in python if path not in broken]
        pairing = Pairing(old, new, [path for path in python if not is_test_path(path)])
        listing = StatementListing(pairing, for_run=for_run)
        matches = _compare(pairing, review, listing, options, broken, deadline)
        review.include(native.changes)
        review.skipped += native.skipped
        if UNREAD in broken.values():  # Nothing will be run, so whole files stand for their code.
            whole = tuple(unread_files(old.release, new.release, differing)) if for_run else ()
            return StaticResult(review.changes(), (), _skipped(broken, review), (), {}, True, whole)
        _compare_tests(Pairing(old, new, list(filter(is_test_path, python))), review, options)
        rebound = list(rebindings(pairing, matches))
        review.rebindings(pairing, [one for one in rebound if _is_wanted(old, new, one, options)])
        others = [path for path in paths if path not in native.covered]
        statements = listing.statements(rebound, others) + native.statements
        unread = sorted({*differing} - {*paths} | {*broken})
        statements += unread_files(old.release, new.release, unread)
        for bump in unread_bumps(old.release, new.release):
            review.skipped.append(bump)
            statements.append(ChangedStatement(bump.what, "", 0, None, None, "data"))
        matches += [match for one in rebound for match in one.matches()]
        if not _only(options):
            for path in swept(python):
                if path in before and path in after:
                    review.compare_modules(old, new, path)
            review.build_files(old.release, new.release, paths)
            if is_within("", options.path):
                review.requirements(old.release, new.release)
        settings = [one for one in statements if _concerns(one, _only(options))]
        review.settings(pairing, settings, listing.rewritten)
        changed: list[Pair] = []
        if for_run:
            changed += [*_changed(old, new, matches), *_unreadable(old, new, broken)]
            changed += _reading(pairing, statements, changed)
        changes = review.changes()
        holding = {change.path for change in changes}
        if only := _only(options):
            others = [p for p in others if p in holding or is_named(p.replace("/", "."), only)]
        return StaticResult(
            changes,
            (*file_changes(old.release, new.release, others, holding), *native.files),
            _skipped(broken, review),
            tuple(dict.fromkeys(changed)),
            pairing.moved | counterparts(pairing, rebound),
            bool(changes) or _matches(new, options) or _matches(old, options),
            tuple(statements) if for_run else (),
        )


@collecting_by_hand()
def survey_code(code: CodeIndex, options: Options, deadline: float = math.inf) -> StaticResult:
    review, only = Review(options, code.release.version), _only(options)
    paths = sorted(path for path in code.release.files if is_within(path, options.path))
    paths = [path for path in paths if not is_test_path(path)] or paths
    broken = {}
    with code.lock:
        for path in swept(paths):
            if path.endswith(".py") and _may_define(code, path, only):
                if time.monotonic() > deadline:
                    broken[path] = UNREAD
                    continue
                errors = (facts(symbol.binding).error for symbol in code.names.walk(path))
                if error := code.names.scope(path).error or next(filter(None, errors), None):
                    broken[path] = _unparsed(code, error)
                review.survey(
                    code, path, lambda s: _holds(code, s, only) and not facts(s.binding).error
                )
        if not only:
            review.build_files(None, code.release, paths)
        native = survey_native(code, paths, options, review.rules, deadline)
        review.include(native.changes)
        review.skipped += native.skipped
        return StaticResult(
            review.changes(), (), _skipped(broken, review), (), {}, _matches(code, options)
        )


def _compare(
    pairing: Pairing,
    review: Review,
    listing: StatementListing,
    options: Options,
    broken: dict[str, str],
    deadline: float,
) -> list[SymbolPair]:
    """Returns all that differs, and adds to `broken` the files in which some was not read."""
    matches: list[SymbolPair] = []
    for match in filter(lambda one: _is_within(one, options), swept(pairing.differing())):
        if time.monotonic() > deadline:
            left = {match, *pairing.edited}.difference(matches)
            broken |= {symbol.path: UNREAD for pair in left for symbol in pair if symbol}
            break
        matches.append(match)
        for path, error in (errors := _errors(pairing, match)).items():
            broken.setdefault(path, error)
        if not errors and _is_named(pairing.old, pairing.new, match, options):
            listing.add(match)
            review.compare(pairing, match)
    return matches


def _compare_tests(tests: Pairing, review: Review, options: Options) -> None:
    for match in swept(tests.edited):
        old, new = match
        suspect = old and new and review.may_weaken_a_test(old.binding.text, new.binding.text)
        if (
            suspect
            and _is_named(tests.old, tests.new, match, options)
            and not _errors(tests, match)
        ):
            review.compare(tests, match)


def _is_worth_reading(old: CodeIndex, new: CodeIndex, path: str, review: Review) -> bool:
    if not path.endswith(".py") or not is_test_path(path):
        return path.endswith(".py")
    in_both = path in old.release.files and path in new.release.files
    return in_both and review.may_weaken_a_test(old.release.text(path), new.release.text(path))


def _errors(pairing: Pairing, match: SymbolPair) -> dict[str, str]:
    return {
        symbol.path: _unparsed(code, error)
        for code, symbol in ((pairing.new, match.new), (pairing.old, match.old))
        if symbol and (error := facts(symbol.binding).error)
    }


def _only(options: Options) -> tuple[str, ...]:
    return options.only if options.static else ()


def _may_define(code: CodeIndex, path: str, only: tuple[str, ...]) -> bool:
    return not only or any(code.may_define(path, text) for text in only)


def _holds(code: CodeIndex, symbol: Symbol | None, only: tuple[str, ...]) -> bool:
    return symbol is not None and is_named(code.names.dotted(symbol), only)


def _is_named(old: CodeIndex, new: CodeIndex, match: SymbolPair, options: Options) -> bool:
    return _holds(old, match.old, _only(options)) or _holds(new, match.new, _only(options))


def _concerns(statement: ChangedStatement, only: tuple[str, ...]) -> bool:
    return any(is_named(user.dotted, only) for user in statement.users)


def _is_wanted(old: CodeIndex, new: CodeIndex, found: Rebinding, options: Options) -> bool:
    exported = f"{new.release.module_name(found.new.statement.path)}.{found.name}"
    named = (_is_named(old, new, match, options) for match in found.matches())
    return is_named(exported, _only(options)) or any(named)


def _is_within(match: SymbolPair, options: Options) -> bool:
    return any(symbol and is_within(symbol.path, options.path) for symbol in match)


def _matches(code: CodeIndex, options: Options) -> bool:
    only = _only(options)
    paths = [path for path in code.release.files if is_within(path, options.path)]
    if not only:
        return not options.path or any(paths)
    if any(defines(code.release, path, only) for path in paths):
        return True
    likely = (path for path in paths if path.endswith(".py") and _may_define(code, path, only))
    return any(_holds(code, symbol, only) for path in likely for symbol in code.names.walk(path))


def _file_error(code: CodeIndex, path: str) -> str | None:
    error = code.names.scope(path).error
    return error and _unparsed(code, error)


def _unparsed(code: CodeIndex, error: str) -> str:
    return f"does not parse in {code.release.version}: {error}"


def _skipped(broken: Mapping[str, str], review: Review) -> tuple[Skipped, ...]:
    files = [Skipped(what=path, why=why) for path, why in sorted(broken.items())]
    return tuple(dict.fromkeys([*files, *review.skipped]))


def _changed(old: CodeIndex, new: CodeIndex, matches: list[SymbolPair]) -> Iterator[Pair]:
    for before, after in matches:
        # Where a redefinition comes or goes, the name's other definition is the other side.
        if before is None and after:
            before = _namesake(old, new, after)
        elif after is None and before:
            after = _namesake(new, old, before)
        pair = Pair(before and old.definition(before), after and new.definition(after))
        if (pair.old or pair.new) and (after is None or in_force(after)):
            yield pair


def _reading(
    pairing: Pairing, statements: list[ChangedStatement], changed: list[Pair]
) -> list[Pair]:
    """The other definitions that a changed setting or file reaches."""
    users = {user for one in statements for user in one.users} - {pair.new for pair in changed}
    return [
        Pair(pairing.old.lookup(pairing.moved.get(user.dotted, user.dotted)), user)
        for user in sorted(users)
    ]


def _namesake(code: CodeIndex, home: CodeIndex, symbol: Symbol) -> Symbol | None:
    """An assignment in the place of an import leaves the imported definition as it was."""
    targets = code.names.resolve(symbol.path, symbol.binding.name)
    found = next((found for found, rest in targets if found and not rest), None)
    return found if found and (found.path == symbol.path or home.definition(symbol)) else None


def _unreadable(old: CodeIndex, new: CodeIndex, broken: Iterable[str]) -> Iterator[Pair]:
    """All of a file may have changed, if one side of it cannot be read."""
    for path in (path for path in broken if not is_test_path(path)):
        if new.names.scope(path).error:
            yield from (Pair(definition, None) for definition in old.definitions(path))
        elif old.names.scope(path).error:
            yield from (Pair(None, definition) for definition in new.definitions(path))
