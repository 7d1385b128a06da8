"""The static history: each release's sensitive edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from kerneldiff.commands.diff import require_match
from kerneldiff.commands.history.origins import follow_moves
from kerneldiff.commands.history.steps import Span, StepReader, read_steps
from kerneldiff.engine import Transition, static_report
from kerneldiff.errors import CouldNotCheck, KerneldiffError
from kerneldiff.model import Report, Skipped
from kerneldiff.options import UNREAD, Options, is_named
from kerneldiff.sources import Listed, Release
from kerneldiff.static import CodeIndex, survey_code
from kerneldiff.support import in_parallel


@dataclass(frozen=True)
class Series:
    versions: tuple[str, ...]  # All that are listed, oldest first.
    unread: frozenset[str]  # Those that could not be fetched, or that the budget left out.
    codes: Sequence[CodeIndex]  # Those that matter.
    transitions: Sequence[Transition]
    report: Report


def read_series(span: Span, listed: Sequence[Listed], options: Options) -> Series:
    versions = tuple(item.version for item in listed)
    options.progress(f"Fetching {len(listed)} releases")

    def fetch(item: Listed) -> Release | KerneldiffError:
        if options.is_over_budget and item is not listed[0]:  # A report needs one.
            return CouldNotCheck(UNREAD)
        try:
            return item.fetch()
        except KerneldiffError as error:
            return error

    fetched = dict(zip(versions, in_parallel(fetch, listed, options.jobs), strict=True))
    failures = {version: why for version, why in fetched.items() if isinstance(why, Exception)}
    codes = [CodeIndex(one, options) for one in fetched.values() if isinstance(one, Release)]
    if not codes:
        raise failures[versions[-1]]

    codes = _from_first_match(codes, options)
    steps = read_steps(span, [code.release for code in codes], options)
    codes, late = codes[: len(steps) + 1], codes[len(steps) + 1 :]
    failures |= {code.release.version: CouldNotCheck(UNREAD) for code in late}
    releases = [code.release for code in codes]
    results, moves = follow_moves(codes, steps, options)
    transitions = [
        Transition(old, new, step)
        for (old, new), step in zip(pairwise(codes), results, strict=True)
    ]
    if not (results or options.is_over_budget):
        results = [survey_code(codes[0], options, options.deadline)]
    # A step that was read beyond `--path` cannot say whether the path matches.
    matched = any(result.matched for result in steps or results)
    require_match(matched or options.is_over_budget, releases[-1], options)

    report = static_report("history", releases, results, options)
    unread = (Skipped(what=f"{report.package} {v}", why=str(why)) for v, why in failures.items())
    report = replace(report, skipped=(*unread, *report.skipped), notes=(*report.notes, *moves))
    return Series(versions, frozenset(failures), codes, transitions, report)


def _from_first_match(codes: list[CodeIndex], options: Options) -> list[CodeIndex]:
    """From the last release before anything that `--only` names existed, under any name."""
    if options.static or options.probes or not options.only:
        return codes
    first = next(
        (index for index, code in enumerate(codes) if any(map(code.find, options.only))), 0
    )
    if first < 2:
        return codes
    moved = StepReader(options).read(codes[first - 1].release, codes[first].release).moved
    renamed = any(is_named(name, options.only) for name in moved)
    return codes if renamed else codes[first - 1 :]
