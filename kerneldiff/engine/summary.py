"""A survey, as the parts of a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kerneldiff.engine.accounting import OVER_BUDGET, PERIPHERAL, account, shortfalls, why_unreached
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.errors import Interrupted
from kerneldiff.model import (
    Checked,
    Coverage,
    Divergence,
    Execution,
    Oracle,
    Origin,
    Regime,
    ReleaseInfo,
    Report,
    Skipped,
    Verdict,
)
from kerneldiff.options import Options
from kerneldiff.sources import Release, release_notes
from kerneldiff.static import StaticResult, is_test_path

if TYPE_CHECKING:  # They bring NumPy and the runner, which --static does without.
    from kerneldiff.engine.result import EntryResult
    from kerneldiff.engine.survey import Survey


def static_report(
    command: str, releases: Sequence[Release], results: Sequence[StaticResult], options: Options
) -> Report:
    return Report(
        command=command,
        package=releases[-1].name,
        releases=tuple(
            ReleaseInfo(
                name=release.name,
                version=release.version,
                date=release.date.isoformat() if release.date else None,
                yanked=release.yanked,
            )
            for release in releases
        ),
        static=options.static,
        complete=not any(result.is_cut_short for result in results),
        numerics=options.numerics,
        regime=options.regime,
        seed=options.seed,
        changes=tuple(change for result in results for change in result.changes),
        files=tuple(file for result in results for file in result.files),
        skipped=tuple(dict.fromkeys(one for result in results for one in result.skipped)),
        notes=tuple(dict.fromkeys(n for one in releases for n in release_notes(one, options))),
    )


def with_survey(report: Report, survey: Survey, options: Options, sandbox: str) -> Report:
    """Raises `Interrupted`, with the report, after Ctrl-C."""
    results, targets, executed = survey.results, survey.selection.targets, survey.executed
    kernels_needed = min(len(report.releases), 2)
    compared = [result for result in results if _kernels_heard(result, survey) >= kernels_needed]
    checked = [
        one for result in compared for one in _checked(result, survey, report.command, options)
    ]
    environments = {code.release.version: site.environment for code, site in survey.sites.items()}
    divergences = [finding.divergence for result in results for finding in result.findings]
    unread = any(one.what.endswith(".py") and not is_test_path(one.what) for one in report.skipped)
    was_to_run = bool(options.only or options.probes or report.command == "check" or unread)
    was_to_run |= options.compares_toolchains
    ran = [target for target in targets if target.ran(executed)]
    if options.only:  # The user chose the calls, whichever paths they take.
        ran += [t for t in targets if any(survey.entries.get(e) in compared for e in t.routes)]
    enough = bool(checked) and (bool(ran or options.probes) or not targets)
    probes_ran = sum(result in compared for result in survey.probes) == len(options.probes)
    fates = account(survey)
    lacking = shortfalls(fates, survey, options)
    if options.has_job:
        enough = not lacking and all(survey.entries[e] in compared for e in survey.selection.first)
    elif fates:
        enough = not lacking and (bool(checked) or not was_to_run)
    else:
        enough = enough or not (targets or was_to_run)
    report = replace(
        report,
        releases=tuple(
            replace(one, toolchain=environments[one.version].toolchain)
            if one.version in environments
            else one
            for one in report.releases
        ),
        changes=tuple(filter(survey.selection.concerns, report.changes)),
        device=checked[0].device if checked else None,
        sandbox=sandbox if results else None,
        complete=probes_ran and enough and not survey.interrupted,
        changed_code=tuple(fates.values()),
        coverage=Coverage(changed=len(targets), ran=sum(one.ran(executed) for one in targets)),
        divergences=tuple(sorted(divergences, key=_importance)),
        hazards=tuple(hazard for result in results for hazard in result.hazards.values()),
        checked=tuple(checked),
        skipped=tuple(dict.fromkeys((*report.skipped, *_skipped(survey, bool(checked))))),
        notes=tuple(dict.fromkeys((*report.notes, *lacking, *_notes(survey)))),
    )
    if survey.interrupted:
        raise Interrupted(report)
    return report


def _kernels_heard(result: EntryResult, survey: Survey) -> int:
    """Releases that ran it, lack it, or refuse it: not those that we could not ask."""
    if not any(result.groups.cases.values()):
        return 0
    judged = {
        run.kernel for one in result.findings for run in (one.witness.old, one.witness.new) if run
    }
    stand_ins = survey.stand_ins(result).values()
    return sum(kernel not in result.obstacles or kernel in judged for kernel in stand_ins)


def _importance(found: Divergence) -> tuple[object, ...]:
    order = list(Verdict).index(found.verdict)
    regime = list(Regime).index(found.regime or Regime.ORDINARY)
    return not found.valid_input, regime, order, found.entry, found.pass_ != "forward", found.dtype


def _checked(
    result: EntryResult, survey: Survey, command: str, options: Options
) -> Iterator[Checked]:
    oracle = next((one for one in Oracle if one in result.groups.oracles), Oracle.NONE)
    ran = [
        (code, kernel)
        for code, kernel in survey.stand_ins(result).items()
        if kernel in result.usual
    ]
    for code, kernel in ran if command == "history" else ran[-1:]:
        run = result.usual[kernel]
        yield Checked(
            entry=result.entry,
            backend=result.backend,
            device=run.outcome.device,
            cases=len(result.groups.cases[kernel]),
            release=code.release.version,
            operation=result.operation,
            oracle=oracle,
            execution=Execution(run.outcome.execution),
            notes=(*run.outcome.notes, *result.remarks),
            origins=tuple(origin for origin in Origin if origin in result.origins),
            drift=result.groups.drift.get(kernel),
            dtypes=tuple(sorted({dtype for _, dtype in result.groups.cases[kernel]})),
            tried=tuple(sorted(result.groups.cases[kernel])) if options.focus else (),
            largest=result.largest,
            abstained={why: len(own) for why, own in sorted(result.groups.abstained.items())},
        )


def _skipped(survey: Survey, any_ran: bool) -> Iterator[Skipped]:
    yield from sorted(survey.skipped, key=str)
    peripheral = [r for entry, r in survey.entries.items() if is_peripheral(entry.place[0])]
    for result in survey.results:
        if result in peripheral and not result.usual and any_ran:
            yield Skipped(what=result.entry, why=PERIPHERAL)
            continue
        versions = defaultdict(list)
        for kernel, why in result.obstacles.items():
            versions[why].append(kernel.version)
        for why, where in versions.items():
            partly = f"in {', '.join(where)}: " if result.usual else ""
            yield Skipped(what=result.entry, why=f"{partly}{why}")
        yield from (Skipped(what=result.entry, why=gap) for gap in result.gaps)
        if result.usual and not (any(result.groups.cases.values()) or result.obstacles):
            yield Skipped(what=result.entry, why="every case was vacuous: it returns only zeros")
    yield from (Skipped(what=e.name, why=survey.halted or OVER_BUDGET) for e in survey.left_out)
    if unexamined := survey.selection.unexamined:
        what = f"{unexamined:,} definition{'s' * (unexamined > 1)} that may be callable"
        yield Skipped(what=what, why=OVER_BUDGET)
    executed = survey.executed
    told = {result.entry for result in survey.results} | {entry.name for entry in survey.left_out}
    for target in survey.selection.targets:
        if target.ran(executed) or target.definition.dotted in told:
            continue
        why = (
            PERIPHERAL if is_peripheral(target.definition.path) else why_unreached([target], survey)
        )
        yield Skipped(what=target.definition.dotted, why=why)
    if not any_ran:
        yield from (
            Skipped(what=name, why=why) for name, why in survey.selection.uncallable.items()
        )


def _notes(survey: Survey) -> Iterator[str]:
    yield from survey.notes
    environments = [site.environment for site in survey.sites.values()]
    yield from sorted(note for environment in environments for note in environment.notes)
    programs = defaultdict(list)
    for result in survey.results:
        run = result.usual.get(result.kernels[-1]) if result.kernels else None
        if run and run.outcome.program:
            programs[run.kernel.version, run.outcome.program].append(result.entry)
    for (version, _), entries in programs.items():
        if len(entries) > 1:
            names = " and ".join(entries)
            yield f"In {version}, {names} lower to one program: their agreement proves nothing."
