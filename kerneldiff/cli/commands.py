"""The commands. Each calls its function in `kerneldiff.api`; the docstrings are their help."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from kerneldiff import api
from kerneldiff.cli import streams
from kerneldiff.cli.delivery import conclude, conclude_watch, publish, settings, show
from kerneldiff.cli.flags import DEFAULTS, WHOLE_SPAN, Drawing, File, Folder, ReleaseRange, Shared
from kerneldiff.errors import InputError
from kerneldiff.model import SCHEMA
from kerneldiff.options import default_cache
from kerneldiff.report import dump, listings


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

    PACKAGE is a name on the index, a git folder or a git URL.
    A SOURCE is name==version, an archive, a folder or a file.

    Args:
        sources: PACKAGE OLD NEW; or two SOURCEs; or one, with --patch;
            or a git folder and a revision, to compare that with the working tree.
        patch: The new side is the source with this patch applied.
    """
    return conclude(partial(api.diff, *sources, patch=patch), shared)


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
    return conclude(partial(api.blame, *sources, patch=patch), shared, patches)


@app.command(sort_key=3)
def history(package: str, /, *, span: ReleaseRange = WHOLE_SPAN, shared: Shared = DEFAULTS) -> int:
    """Which release introduced, worsened, masked or fixed each divergence.

    Args:
        package: A name on the index, a git folder or a git URL.
    """
    return conclude(partial(api.history, package, **asdict(span)), shared)


@app.command(sort_key=4)
def check(*source: str, patch: File = None, shared: Shared = DEFAULTS) -> int:
    """One release, folder or file: its guards, and its kernels against the oracle.

    Args:
        source: PACKAGE VERSION, name==version, an archive, a folder or a file.
        patch: Check the source with this patch applied.
    """
    return conclude(partial(api.check, *source, patch=patch), shared)


@app.command(sort_key=5)
def locate(
    package: str, patch: Path, /, *, span: ReleaseRange = WHOLE_SPAN, shared: Shared = DEFAULTS
) -> int:
    """Which release first shipped each hunk of a patch, and which one dropped it.

    Args:
        package: A name on the index, a git folder or a git URL.
        patch: A unified diff.
    """
    return conclude(partial(api.locate, package, patch, **asdict(span)), shared)


@app.command(sort_key=6)
def audit(
    *sources: str,
    changelog: File = None,
    patch: File = None,
    span: ReleaseRange = WHOLE_SPAN,
    shared: Shared = DEFAULTS,
) -> int:
    """A numerical changelog, and upstream's claims held against it.

    Args:
        sources: As for diff; or a package alone, for a range of its releases.
        changelog: Upstream's changelog, in place of the one in the release.
        patch: The new side is the source with this patch applied.
    """
    command = partial(api.audit, *sources, changelog=changelog, patch=patch, **asdict(span))
    return conclude(command, shared)


@app.command(sort_key=7)
def watch(
    *,
    config: File = None,
    state: File = None,
    base: Annotated[str | None, Parameter(metavar="REVISION")] = None,
    init: bool = False,
    shared: Shared = DEFAULTS,
) -> int:
    """Check the upstream releases that are new since the last run, for CI.

    Args:
        config: In place of kerneldiff.toml or pyproject.toml.
        state: Where to remember which releases were seen.
        base: For a dependency bump: compare the pins at this git revision with today's.
        init: Write a configuration from the project's dependencies, and stop.
    """
    if not init:
        return conclude_watch(partial(api.watch, config=config, state=state, base=base), shared)
    with streams.progress(shared.reporting.quiet) as progress:
        path = api.init_watch(config=config, **settings(shared), progress=progress)
    streams.inform(f"wrote {path}")
    return 0


@app.command(sort_key=7.5, usage="Usage: kerneldiff record PACKAGE... -o FILE -- COMMAND")
def record(
    *packages: str,
    output: Annotated[Path, Parameter(alias="-o", metavar="FILE")],
    values: bool = False,
    limit: Annotated[int, Parameter(metavar="N")] = api.MOST_RECORDED,
    job: Annotated[Sequence[str], Parameter(parse=False)] = (),
) -> int:
    """Run your own job, and record its calls into these packages for --calls.

    The job runs as it is, outside the sandbox. Its exit code is passed on.

    Args:
        packages: Names of distributions, or of top-level modules.
        output: Write the recording here.
        values: Store the arrays' values too, and not only their shapes and statistics.
        limit: Stop recording after this many distinct calls; 400 by default.
    """
    done = api.record(*packages, command=job, output=output, values=values, limit=limit)
    more = "; that is the limit, and --limit raises it" if done.full else ""
    streams.inform(f"wrote {done.calls} distinct calls to {output}{more}")
    return done.exit_code


@app.command(sort_key=8)
def render(report: Path, /, *, drawing: Drawing = DEFAULTS.reporting) -> None:
    """Draw a saved report again, in any format.

    Args:
        report: A file written with --format json.
    """
    if drawing.output:
        streams.require_writable_file(drawing.output, "--output")
    publish(api.load(report), drawing)


@app.command(sort_key=9)
def rules(
    name: str | None = None,
    /,
    *,
    rules: Annotated[tuple[Path, ...], Parameter(metavar="FOLDER")] = (),
    format: Literal["terminal", "json"] = "terminal",
) -> None:
    """List the rules, or explain one.

    Args:
        name: A rule, or a family of rules.
        rules: A folder of your own rules. Repeatable.
    """
    found = api.rules(name, rules=rules)
    if format == "json":
        streams.write_out(dump({"schema": SCHEMA, "rules": list(map(listings.rule_data, found))}))
    else:
        show(listings.rule_page(found[0]) if len(found) == 1 else listings.rule_list(found))


@app.command(sort_key=10)
def cache(
    action: Literal["show", "prune"] = "show",
    /,
    *,
    older_than: Annotated[float | None, Parameter(metavar="DAYS")] = None,
    format: Literal["terminal", "json"] = "terminal",
) -> None:
    """Show the cache, or prune it.

    Args:
        action: prune removes everything, unless --older-than is given.
        older_than: Prune only what has not been used for this many days.
    """
    if action == "show" and older_than is not None:
        raise InputError("--older-than goes with kerneldiff cache prune")
    areas = api.cache() if action == "show" else api.prune_cache(older_than_days=older_than)
    if format == "json":
        data = {"schema": SCHEMA, "path": str(default_cache()), "areas": list(map(asdict, areas))}
        streams.write_out(dump(data))
    else:
        show(listings.cache_page(default_cache(), areas, pruned=action == "prune"))


@app.command(sort_key=11)
def schema() -> None:
    """Print the JSON Schema of reports."""
    from kerneldiff.report import json_schema

    streams.write_out(dump(json_schema()))
