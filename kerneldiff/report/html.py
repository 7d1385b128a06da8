"""The report as one HTML file that needs no network."""

import base64
import hashlib
import math
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from kerneldiff.judging import number
from kerneldiff.model import Cell, Health, Report
from kerneldiff.report.compose import compose
from kerneldiff.report.outline import HEALTH_WORDS
from kerneldiff.report.page import plot
from kerneldiff.report.page.diffs import Diffs
from kerneldiff.report.untrusted import LINE_COMMAND, LOG_COMMAND, visible
from kerneldiff.report.wording import version

MOST_ITEMS = 500


def draw(report: Report) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": number, "version": version, "heat": _heat, "plot": plot.plot}
    style, script = _asset("page.css"), _asset("page.js")
    nothing = Report(command="watch", package="")
    parts = [report, *(watched.report or nothing for watched in report.watched)]
    page = environment.from_string(_asset("page.html")).render(
        outline=compose(report),
        diffs=[Diffs(part, f"diff{index}") for index, part in enumerate(parts)],
        plot=plot,
        health_words=HEALTH_WORDS,
        most_items=MOST_ITEMS,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}",
    )
    return LINE_COMMAND.sub(r"\1&#58;", LOG_COMMAND.sub("&#35;", page))


def _shown(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> str:
    return (files("kerneldiff.report.page") / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    """Only our own style and script may run, should anything slip through the escaping."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def _heat(cell: Cell) -> str:
    if cell.health is not Health.WRONG:
        return cell.health
    error = math.inf if cell.error is None else cell.error
    return f"wrong heat-{sum(error >= bound for bound in (1e-2, 1.0))}"
