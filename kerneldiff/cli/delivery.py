"""Runs a command with its flags, and delivers its report."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kerneldiff import api
from kerneldiff.cli import advice, streams
from kerneldiff.cli.flags import Drawing, Shared
from kerneldiff.errors import CouldNotCheck, Interrupted
from kerneldiff.judging import callable_name, parse_fail_on
from kerneldiff.model import Divergence, Report
from kerneldiff.report import Format, Outline

_SUFFIXES: dict[str, Format] = {
    ".html": "html",
    ".json": "json",
    ".md": "markdown",
    ".sarif": "sarif",
}


def conclude(command: Callable[..., Report], shared: Shared, patches: Path | None = None) -> int:
    fail_on = _checked_flags(shared)
    if patches:
        api.require_writable_folder(patches, "--patches")
    try:
        with streams.progress(shared.reporting.quiet) as progress:
            notice = streams.inform if progress else None
            report = command(**settings(shared), progress=progress, notice=notice)
    except Interrupted as stop:
        assert isinstance(stop.report, Report)
        publish(stop.report, shared.reporting)
        raise
    publish(report, shared.reporting)
    for remark in advice.on_order(report):
        streams.inform(remark)
    if patches:
        _save_patches(report, patches)
    return api.exit_code(report, fail_on)


def conclude_watch(command: Callable[..., Report], shared: Shared) -> int:
    """Releases count as seen only once their report is out."""
    fail_on = _checked_flags(shared)
    with ExitStack() as spinner:

        def deliver(report: Report) -> None:
            spinner.close()
            if not publish(report, shared.reporting):
                raise CouldNotCheck("the report was not read to its end, so it will be repeated")

        progress = spinner.enter_context(streams.progress(shared.reporting.quiet))
        report = command(**settings(shared), progress=progress, deliver=deliver)
    return api.exit_code(report, fail_on)


def settings(shared: Shared) -> dict[str, Any]:
    values = asdict(shared.scope) | asdict(shared.running) | asdict(shared.fetching)
    values["sandbox"] = not values.pop("no_sandbox")
    return values


def _checked_flags(shared: Shared) -> tuple[str, ...]:
    """What is needed only at the end is refused before the long run."""
    if shared.reporting.output:
        streams.require_writable_file(shared.reporting.output, "--output")
    fail_on = parse_fail_on(shared.reporting.fail_on)
    for warning in advice.on_fail_on(fail_on, shared.scope.static):
        streams.inform(warning)
    return fail_on


def publish(report: Report, drawing: Drawing) -> bool:
    """False if the reader of a pipe left early."""
    suffix = drawing.output.suffix.lower() if drawing.output else ""
    format = drawing.format or _SUFFIXES.get(suffix, "terminal")
    text = api.render(
        report,
        format,
        verbose=drawing.verbose,
        width=streams.line_width(),
        colour=not drawing.output and streams.wants_colour(),
    )
    if not drawing.output:
        return streams.write_out(text, as_utf8=format != "terminal")
    streams.write_file(drawing.output, text)
    return True


def show(outline: Outline) -> None:
    from kerneldiff.report import draw_outline

    width, colour = streams.line_width(), streams.wants_colour()
    streams.write_out(draw_outline(outline, verbose=True, width=width, colour=colour))


def _save_patches(report: Report, folder: Path) -> None:
    distinct: dict[str, Divergence] = {}
    for divergence in report.divergences:
        if divergence.patch:
            distinct.setdefault(divergence.patch, divergence)
    for number, (patch, divergence) in enumerate(distinct.items(), 1):
        name = re.sub(r"\W+", "-", callable_name(divergence.entry), flags=re.ASCII)[:80]
        path = folder / f"{number}-{divergence.verdict}-{name}.patch"
        streams.write_file(path, patch)
        streams.inform(f"wrote {path}")
    if not distinct:
        streams.inform("no cause was proven, so there is no patch to save")
