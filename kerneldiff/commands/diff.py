"""`diff`: reads and runs two releases."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kerneldiff.engine import Transition, files_in_use, static_report, with_survey
from kerneldiff.errors import InputError
from kerneldiff.model import Report
from kerneldiff.options import LAST_START, Options
from kerneldiff.sources import Release
from kerneldiff.static import CodeIndex, diff_code

if TYPE_CHECKING:  # --static does without them, and starts twice as fast.
    from kerneldiff.engine import Survey
    from kerneldiff.running import Runner


def require_match(matched: bool, newest: Release, options: Options) -> None:
    if not matched:
        given = [f"--path {options.path!r}"] if options.path else []
        given += [f"--only {text!r}" for text in options.only if options.static]
        hint = _path_hint(newest, (options.path or "").strip("/"))
        raise InputError(f"{' with '.join(given)} matches nothing in any release{hint}")


def _path_hint(release: Release, part: str) -> str:
    """An sdist often keeps its package in `src/`, where the installed one has no such folder."""
    for path in sorted(release.files):
        if part and (start := f"{path}/".find(f"/{part}/")) > 0:
            return f". Did you mean {path[:start]}/{part}?"
    return ""


def read_pair(old: Release, new: Release, options: Options, *, for_run: bool = True) -> Transition:
    options.progress(f"Reading {new.name} {old.version} and {new.version}")
    before, after = CodeIndex(old, options), CodeIndex(new, options)
    files = None
    if options.only and not (options.static or options.probes):
        files = files_in_use((before, after), options.only)
    result = diff_code(before, after, options, files, for_run=for_run, deadline=options.deadline)
    require_match(result.matched, new, options)
    return Transition(before, after, result)


def run_pair(
    step: Transition, options: Options, runner: Runner, share: float = LAST_START
) -> Survey:
    from kerneldiff.engine import check_releases
    from kerneldiff.scripts import write_scripts

    survey = check_releases([step.old, step.new], [step], options, runner, share=share)
    write_scripts(survey, options)
    return survey


def compare(old: Release, new: Release, options: Options) -> Report:
    step = read_pair(old, new, options, for_run=not options.static)
    report = static_report("diff", [old, new], [step.static], options)
    if options.static:
        return report
    from kerneldiff.commands.blame.briefly import prove_briefly
    from kerneldiff.running import Runner

    with Runner(options) as runner:
        survey = run_pair(step, options, runner)
        if not survey.halted:
            prove_briefly(step, survey, options)
        return with_survey(report, survey, options, runner.sandbox)
