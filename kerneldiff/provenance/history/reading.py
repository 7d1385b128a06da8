"""The static history: each release's sensitive edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from kerneldiff.comparing.pair import require_match
from kerneldiff.comparing.summary import static_report
from kerneldiff.comparing.suspects import Transition
from kerneldiff.errors import KerneldiffError
from kerneldiff.model import Report, Skipped
from kerneldiff.options import Options
from kerneldiff.sources.release import Release
from kerneldiff.sources.series import Listed
from kerneldiff.sources.threads import map_in_threads
from kerneldiff.static.analysis import StaticResult, diff_code, survey_code
from kerneldiff.static.code import CodeIndex


@dataclass(frozen=True)
class Series:
    versions: tuple[str, ...]  # All that are listed, oldest first.
    unread: frozenset[str]  # Those that could not be fetched.
    codes: Sequence[CodeIndex]  # Those to run; none with `--static`.
    transitions: Sequence[Transition]
    report: Report


def read_series(listed: Sequence[Listed], options: Options) -> Series:
    options.progress(f"Fetching {len(listed)} releases")
    fetched = dict(zip(listed, map_in_threads(_fetch, listed, options.jobs), strict=True))
    releases = [found for found in fetched.values() if isinstance(found, Release)]
    failures = {item.version: why for item, why in fetched.items() if isinstance(why, Exception)}
    if not releases:
        raise failures[listed[-1].version]

    codes: list[CodeIndex] = []
    transitions: list[Transition] = []
    if options.static:
        results = _read_lightly(releases, options)
    else:
        codes = _from_first_match([CodeIndex(release, options) for release in releases], options)
        transitions = [Transition(*pair, _step(*pair, options)) for pair in pairwise(codes)]
        results = [step.static for step in transitions]
    if len(releases) == 1:
        results = [survey_code(CodeIndex(releases[0], options), options)]
    require_match(any(result.matched for result in results), options)

    report = static_report("history", releases, results, options)
    unread = (
        Skipped(what=f"{report.package} {version}", why=str(why))
        for version, why in failures.items()
    )
    report = replace(report, skipped=(*unread, *report.skipped))
    versions = tuple(item.version for item in listed)
    return Series(versions, frozenset(failures), codes, transitions, report)


def _fetch(item: Listed) -> Release | KerneldiffError:
    try:
        return item.fetch()
    except KerneldiffError as error:
        return error


def _step(old: CodeIndex, new: CodeIndex, options: Options) -> StaticResult:
    options.progress(f"Reading {new.release.name} {new.release.version}")
    return diff_code(old, new, options)


def _read_lightly(releases: Sequence[Release], options: Options) -> list[StaticResult]:
    """With two releases in memory at a time."""
    codes = (CodeIndex(release, options) for release in releases)
    return [_step(old, new, options) for old, new in pairwise(codes)]


def _from_first_match(codes: list[CodeIndex], options: Options) -> list[CodeIndex]:
    """From the last release before anything that `--only` names, under any name, existed."""
    if not options.only or options.probes:
        return codes
    text = options.only.lower()
    first = next((index for index, code in enumerate(codes) if code.find(text)), 0)
    if first < 2:
        return codes
    moved = diff_code(codes[first - 1], codes[first], options).moved
    return codes if any(text in name.lower() for name in moved) else codes[first - 1 :]
