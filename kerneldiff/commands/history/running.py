"""Runs a series of releases, and tells each entry point's story."""

from dataclasses import replace

from kerneldiff.commands.history.chronicle import Chronicle
from kerneldiff.commands.history.reading import Series
from kerneldiff.engine import check_releases, with_survey
from kerneldiff.model import Report
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.scripts import write_scripts


def run_series(series: Series, options: Options) -> tuple[Report, bool]:
    """The report, and whether it owes nothing to a passing fault, such as a timeout."""
    with Runner(options) as runner:
        survey = check_releases(series.codes, series.transitions, options, runner, baseline=True)
        if survey.halted:  # A timeline needs further runs.
            report = with_survey(series.report, survey, options, runner.sandbox)
            return replace(report, complete=False), False
        chronicles = [Chronicle(result, survey, series) for result in survey.results]
        for result, chronicle in zip(survey.results, chronicles, strict=True):
            result.findings = chronicle.events()
        write_scripts(survey, options)  # Only now that the repetitions are gone.
    report = with_survey(series.report, survey, options, runner.sandbox)
    position = {version: index for index, version in enumerate(series.versions)}
    told = [chronicle for chronicle in chronicles if chronicle.ran_anywhere]
    newest = series.versions[-1]
    unheard = [chronicle.is_unheard(newest) for chronicle in told if chronicle.exists_in(newest)]
    report = replace(
        report,
        divergences=tuple(sorted(report.divergences, key=lambda one: position[one.release])),
        timeline=tuple(cell for chronicle in told for cell in chronicle.cells()),
        # The exit code speaks of the last release, so silence from it is no all-clear.
        complete=report.complete and not (unheard and all(unheard)),
    )
    return report, not runner.troubled
