"""The formats by name."""

from importlib import import_module
from typing import Literal, get_args

from kerneldiff.errors import InputError
from kerneldiff.model import Report

Format = Literal["terminal", "json", "markdown", "html", "sarif"]


def render(
    report: Report,
    format: Format = "terminal",
    *,
    verbose: bool = False,
    width: int = 100,
    colour: bool = False,
) -> str:
    """The report as text. `verbose`, `width` and `colour` are for the terminal format."""
    if format not in get_args(Format):
        raise InputError(f"--format must be one of {', '.join(get_args(Format))}, not {format!r}")
    if format == "terminal":
        from kerneldiff.report.terminal import draw

        return draw(report, verbose=verbose, width=width, colour=colour)
    text: str = import_module(f"kerneldiff.report.{format}").draw(report)
    return text
