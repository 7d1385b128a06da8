"""A survey, as the parts of a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kerneldiff.model import (
    Checked,
    Coverage,
    Divergence,
    Execution,
    Oracle,
    ReleaseInfo,
    Report,
    Skipped,
    Verdict,
)
from kerneldiff.options import Options
from kerneldiff.sources import Release
from kerneldiff.static import StaticResult, is_test_path

if TYPE_CHECKING:  # They bring NumPy and the runner, which --static does without.
    from kerneldiff.engine.entry import EntryResult
    from kerneldiff.engine.releases import Survey

_OVER_BUDGET = "over the budget: give more with --budget SECONDS, or choose with --only"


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
        numerics=options.numerics,
        changes=tuple(change for result in results for change in result.changes),
        files=tuple(file for result in results for file in result.files),
        skipped=tuple(dict.fromkeys(one for result in results for one in result.skipped)),
    )


def with_survey(report: Report, survey: Survey, options: Options, sandbox: str) -> Report:
    studies, targets, executed = survey.studies, survey.agenda.targets, survey.executed
    sides_needed = min(len(report.releases), 2)
    compared = [study for study in studies if _sides_heard(study, survey) >= sides_needed]
    checked = [one for study in compared for one in _checked(study, survey, report.command)]
    environments = {code.release.version: site.environment for code, site in survey.sites.items()}
    divergences = [finding.divergence for study in studies for finding in study.findings]
    unread = any(one.what.endswith(".py") and not is_test_path(one.what) for one in report.skipped)
    was_to_run = bool(options.only or options.probes or report.command == "check" or unread)
    ran = [target for target in targets if target.ran(executed)]
    if options.only:  # The user chose the calls, whichever paths they take.
        ran += [t for t in targets if any(survey.entries.get(e) in compared for e in t.routes)]
    enough = bool(checked) and (bool(ran or options.probes) or not targets)
    probes_ran = all(study in compared for study in studies[: len(options.probes)])
    return replace(
        report,
        releases=tuple(
            replace(one, toolchain=environments[one.version].toolchain)
            if one.version in environments
            else one
            for one in report.releases
        ),
        changes=tuple(filter(survey.agenda.concerns, report.changes)),
        device=checked[0].device if checked else None,
        sandbox=sandbox if studies else None,
        complete=probes_ran and (enough or not (targets or was_to_run)),
        coverage=Coverage(changed=len(targets), ran=sum(one.ran(executed) for one in targets)),
        divergences=tuple(sorted(divergences, key=_importance)),
        hazards=tuple(hazard for study in studies for hazard in study.hazards.values()),
        checked=tuple(checked),
        skipped=tuple(dict.fromkeys((*report.skipped, *_skipped(survey, bool(checked))))),
        notes=tuple(dict.fromkeys((*report.notes, *_notes(survey)))),
    )


def _sides_heard(study: EntryResult, survey: Survey) -> int:
    """Releases that ran it, lack it, or refuse it: not those that we could not ask."""
    if not any(study.ledger.cases.values()):
        return 0
    judged = {
        run.seat.side for one in study.findings for run in (one.witness.old, one.witness.new) if run
    }
    stand_ins = survey.stand_ins[study.entry].values()
    return sum(side not in study.obstacles or side in judged for side in stand_ins)


def _importance(found: Divergence) -> tuple[object, ...]:
    order = list(Verdict).index(found.verdict)
    return not found.valid_input, order, found.entry, found.pass_ != "forward", found.dtype


def _checked(study: EntryResult, survey: Survey, command: str) -> Iterator[Checked]:
    oracle = next((one for one in Oracle if one in study.ledger.oracles), Oracle.NONE)
    ran = [
        (code, side) for code, side in survey.stand_ins[study.entry].items() if side in study.usual
    ]
    for code, side in ran if command == "history" else ran[-1:]:
        run = study.usual[side]
        yield Checked(
            entry=study.entry,
            backend=study.backend,
            device=run.outcome.device,
            cases=len(study.ledger.cases[side]),
            release=code.release.version,
            operation=study.operation,
            oracle=oracle,
            execution=Execution(run.outcome.execution),
            notes=(*run.outcome.notes, *study.remarks),
        )


def _skipped(survey: Survey, any_ran: bool) -> Iterator[Skipped]:
    yield from sorted(survey.skipped, key=str)
    for study in survey.studies:
        versions = defaultdict(list)
        for side, why in study.obstacles.items():
            versions[why].append(side.version)
        for why, where in versions.items():
            partly = f"in {', '.join(where)}: " if study.usual else ""
            yield Skipped(what=study.entry, why=f"{partly}{why}")
        yield from (Skipped(what=study.entry, why=gap) for gap in study.gaps)
        if study.usual and not any(study.ledger.cases.values()):
            yield Skipped(what=study.entry, why="every case was vacuous: it returns only zeros")
    yield from (Skipped(what=entry.name, why=_OVER_BUDGET) for entry in survey.left_out)
    executed = survey.executed
    told = {study.entry for study in survey.studies} | {entry.name for entry in survey.left_out}
    for target in survey.agenda.targets:
        if target.ran(executed) or target.definition.dotted in told:
            continue
        tried = [survey.entries[entry] for entry in target.routes if entry in survey.entries]
        if any(study.usual for study in tried):
            why = "the entry points above it ran, but no case took the path to it"
        elif tried:
            why = "none of the entry points above it could run"
        elif not target.obstacle:
            why = _OVER_BUDGET
        else:
            why = f"no entry point above it can be called, and {target.obstacle}"
        yield Skipped(what=target.definition.dotted, why=why)
    if not any_ran:
        yield from (Skipped(what=name, why=why) for name, why in survey.agenda.uncallable.items())


def _notes(survey: Survey) -> Iterator[str]:
    yield from survey.notes
    environments = [site.environment for site in survey.sites.values()]
    yield from sorted(note for environment in environments for note in environment.notes)
    programs = defaultdict(list)
    for study in survey.studies:
        run = study.usual.get(study.sides[-1]) if study.sides else None
        if run and run.outcome.program:
            programs[run.seat.side.version, run.outcome.program].append(study.entry)
    for (version, _), entries in programs.items():
        if len(entries) > 1:
            names = " and ".join(entries)
            yield f"In {version}, {names} lower to one program: their agreement proves nothing."
