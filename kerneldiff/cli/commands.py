"""The commands. Each calls its function in `kerneldiff.api`; the docstrings are their help."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from cyclopts import App, Parameter

from kerneldiff import api
from kerneldiff.cli import streams
from kerneldiff.cli.flags import DEFAULTS, WHOLE_SPAN, Drawing, File, Folder, Shared, Span
from kerneldiff.judging.failing import parse_fail_on
from kerneldiff.model import Report


def _version() -> str:
    from importlib.metadata import version

    return f"kerneldiff {version('kerneldiff')}"


app = App(
    name="kerneldiff",
    help="Did the numbers change between these releases, which side is right, "
    "and which line did it?",
    help_format="plaintext",
    help_epilogue="Exit codes: 0 nothing found, 1 a finding that --fail-on names, "
    "2 bad arguments or input, 3 could not check.",
    version=_version,
    default_parameter=Parameter(
        negative=(), allow_repeating=True, show_default=False, json_list=False
    ),
)


@app.command(sort_key=1)
def diff(*sources: str, patch: File = None, shared: Shared = DEFAULTS) -> int:
    """What changed between two releases, and what it does to the results.

    Args:
        sources: PACKAGE OLD NEW, where PACKAGE is a name, a git folder or a git URL; or two of
            name==version, an archive, a folder or a file; or one of these with --patch.
        patch: The new side is the source with this patch applied.
    """
    return _conclude(partial(api.diff, *sources, patch=patch), shared)


@app.command(sort_key=2)
def blame(
    *sources: str, patch: File = None, patches: Folder = None, shared: Shared = DEFAULTS
) -> int:
    """As diff, with the edits that cause each divergence proven by experiment.

    Args:
        sources: As for diff.
        patch: The new side is the source with this patch applied.
        patches: Save the patches that backport each fix and revert each regression.
    """
    return _conclude(partial(api.blame, *sources, patch=patch), shared)


@app.command(sort_key=3)
def history(package: str, /, *, span: Span = WHOLE_SPAN, shared: Shared = DEFAULTS) -> int:
    """Which release introduced, worsened, masked or fixed each divergence.

    Args:
        package: A name on the index, a git folder or a git URL.
    """
    return _conclude(partial(api.history, package, **asdict(span)), shared)


@app.command(sort_key=4)
def check(*source: str, patch: File = None, shared: Shared = DEFAULTS) -> int:
    """One release, folder or file: its guards, and its kernels against the oracle.

    Args:
        source: PACKAGE VERSION, name==version, an archive, a folder or a file.
        patch: Check the source with this patch applied.
    """
    return _conclude(partial(api.check, *source, patch=patch), shared)


@app.command(sort_key=5)
def locate(
    package: str, patch: Path, /, *, span: Span = WHOLE_SPAN, shared: Shared = DEFAULTS
) -> int:
    """Which release first shipped each hunk of a patch, and which one dropped it.

    Args:
        package: A name on the index, a git folder or a git URL.
        patch: A unified diff.
    """
    return _conclude(partial(api.locate, package, patch, **asdict(span)), shared)


@app.command(sort_key=6)
def audit(
    *sources: str,
    changelog: File = None,
    patch: File = None,
    span: Span = WHOLE_SPAN,
    shared: Shared = DEFAULTS,
) -> int:
    """A numerical changelog, and upstream's claims held against it.

    Args:
        sources: As for diff; or a package alone, for a range of its releases.
        changelog: Upstream's changelog, in place of the one in the release.
        patch: The new side is the source with this patch applied.
    """
    command = partial(api.audit, *sources, changelog=changelog, patch=patch, **asdict(span))
    return _conclude(command, shared)


@app.command(sort_key=8)
def render(report: Path, /, *, drawing: Drawing = DEFAULTS.reporting) -> None:
    """Draw a saved report again, in any format.

    Args:
        report: A file written with --format json.
    """
    _check_output(drawing)
    _publish(api.load(report), drawing)


def _conclude(command: Callable[..., Report], shared: Shared) -> int:
    fail_on = parse_fail_on(shared.reporting.fail_on)
    _check_output(shared.reporting)
    settings: dict[str, Any] = asdict(shared.scope) | asdict(shared.running)
    settings["sandbox"] = not settings.pop("no_sandbox")
    with streams.progress(shared.reporting.quiet) as progress:
        report = command(**settings, **asdict(shared.fetching), progress=progress)
    _publish(report, shared.reporting)
    return api.exit_code(report, fail_on)


def _check_output(drawing: Drawing) -> None:
    if drawing.output:
        streams.require_writable_file(drawing.output, "--output")


def _publish(report: Report, drawing: Drawing) -> None:
    text = api.render(
        report,
        drawing.format,
        verbose=drawing.verbose,
        width=streams.line_width(),
        colour=streams.wants_colour(drawing.output),
    )
    if drawing.output:
        streams.write_file(drawing.output, text)
    else:
        streams.write_out(text, as_utf8=drawing.format != "terminal")
