"""Lists the releases, and reads and runs them unless that very question has been answered."""

from collections.abc import Sequence
from dataclasses import replace

from kerneldiff.commands.history.storing import report_slot
from kerneldiff.model import ReleaseInfo, Report
from kerneldiff.options import Options
from kerneldiff.sources import Listed, list_releases


def trace_history(
    package: str,
    options: Options,
    start: str | None = None,
    end: str | None = None,
    tags: bool = False,
) -> Report:
    listed = list_releases(package, options, start, end, tags)
    slot = report_slot(package, listed, options)
    if slot and (known := slot.read()):
        options.progress("Nothing has changed since the last run")
        return known
    # Imported late: a repeat needs neither LibCST nor NumPy.
    from kerneldiff.commands.history.reading import read_series
    from kerneldiff.commands.history.steps import Span

    series = read_series(Span(package, start, end, tags), listed, options)
    report, lasting = series.report, not series.unread
    if options.is_over_budget:
        report = replace(report, complete=False)
    elif not options.static:
        from kerneldiff.commands.history.running import run_series

        report, undisturbed = run_series(series, options)
        lasting &= undisturbed
    report = _with_every_release(report, listed)
    if listed[-1].version in series.unread:
        report = replace(report, complete=False)
    if slot and lasting:
        slot.write(report)
    return report


def _with_every_release(report: Report, listed: Sequence[Listed]) -> Report:
    studied = {release.version: release for release in report.releases}
    releases = (
        studied.get(item.version)
        or ReleaseInfo(
            name=report.package,
            version=item.version,
            date=item.date.isoformat() if item.date else None,
            yanked=item.yanked,
        )
        for item in listed
    )
    return replace(report, releases=tuple(releases))
