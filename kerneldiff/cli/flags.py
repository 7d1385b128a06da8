"""The flags that commands share. The docstrings are their help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from kerneldiff.options import Device, Numerics
from kerneldiff.report import Format

File = Annotated[Path | None, Parameter(metavar="FILE")]
Folder = Annotated[Path | None, Parameter(metavar="FOLDER")]
Seconds = Annotated[float | None, Parameter(metavar="SECONDS")]
Version = Annotated[str | None, Parameter(metavar="VERSION")]


@Parameter(name="*", group=Group("Releases", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ReleaseRange:
    start: Annotated[Version, Parameter(name="--from")] = None
    """The first release or commit."""
    end: Annotated[Version, Parameter(name="--to")] = None
    """The last release or commit."""
    tags: bool = False
    """Walk a git repository's tags, not its commits."""


@Parameter(name="*", group=Group("What to look at", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Looking:
    static: bool = False
    """Read the code and run nothing."""
    only: Annotated[tuple[str, ...], Parameter(metavar="TEXT")] = ()
    """Only entry points (with --static, functions) whose dotted name holds TEXT. Repeatable."""
    path: Annotated[str | None, Parameter(metavar="PATH")] = None
    """Only this file or folder of the release."""
    rules: Annotated[tuple[Path, ...], Parameter(metavar="FOLDER")] = ()
    """A folder of your own rules. Repeatable."""
    probes: Annotated[tuple[Path, ...], Parameter(name="--probe", metavar="FILE")] = ()
    """A Python file that calls a kernel. Repeatable."""
    workload: Annotated[Path | None, Parameter(metavar="SCRIPT")] = None
    """Check the kernels that this script calls, as it calls them."""
    calls: File = None
    """The same, from a file that `kerneldiff record` wrote."""
    tests: Annotated[str | None, Parameter(metavar="PATH|URL|none")] = None
    """Where the package's tests are, from which calls are taken."""


@Parameter(name="*", group=Group("Running", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Running:
    device: Device = "cpu"
    """Where kernels run."""
    build: bool = False
    """Compile the releases' extensions, in the sandbox."""
    old_with: Annotated[tuple[str, ...], Parameter(metavar="REQUIREMENT")] = ()
    """Run the old side with this, such as jax==0.8.1. Repeatable."""
    new_with: Annotated[tuple[str, ...], Parameter(metavar="REQUIREMENT")] = ()
    """Run the new side with this. With these two, one release may be both sides."""
    numerics: Numerics = "native"
    """Emulate a device's matmul precision on the CPU."""
    python: Annotated[Path | None, Parameter(metavar="PATH")] = None
    """Use this existing environment."""
    seed: Annotated[int | None, Parameter(metavar="N")] = None
    """Draw other inputs."""
    regime: Literal["ordinary", "stress", "extreme"] | None = None
    """The furthest regime whose findings fail the run; extreme by default."""
    min_coverage: Annotated[float | None, Parameter(metavar="PERCENT")] = None
    """Exit 3 if less of the changed code is checked."""
    budget: Seconds = None
    """Report what has been found after this long."""
    timeout: Seconds = None
    """The limit for one call of a kernel."""
    memory: Annotated[float | None, Parameter(metavar="GIB")] = None
    """The limit for one worker's memory."""
    jobs: Annotated[int | None, Parameter(alias="-j", metavar="N")] = None
    """How many kernels run at once."""
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None
    """Run on this Dask cluster."""
    no_sandbox: bool = False
    """Let releases run with your rights and your network."""
    repro: Folder = None
    """Write a stand-alone script for each divergence."""
    skeletons: Folder = None
    """Write a probe's skeleton for each kernel that did not run."""


@Parameter(name="*", group=Group("Index", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Fetching:
    index_url: Annotated[str | None, Parameter(metavar="URL")] = None
    """The package index, in place of pip's."""
    find_links: Annotated[tuple[str, ...], Parameter(metavar="PLACE")] = ()
    """A folder or page of archives. Repeatable."""
    offline: bool = False
    """Use only what is in the cache."""
    pre: bool = False
    """Include pre-releases."""


@Parameter(name="*", group=Group("Report", sort_key=5))
@dataclass(frozen=True, kw_only=True)
class Drawing:
    format: Format | None = None
    """The report's format. By default, what the suffix of --output says, or else terminal."""
    output: Annotated[File, Parameter(alias="-o")] = None
    """Write the report here, not to standard output."""
    verbose: Annotated[bool, Parameter(alias="-v")] = False
    """Show every item in the terminal: fold and cut nothing."""


@Parameter(name="*", group=Group("Report", sort_key=5))
@dataclass(frozen=True, kw_only=True)
class Reporting(Drawing):
    fail_on: Annotated[tuple[str, ...], Parameter(metavar="A,B")] = ()
    """What gives exit code 1: verdicts, families, hazard, contradicted, skipped, never."""
    quiet: Annotated[bool, Parameter(alias="-q")] = False
    """Show no progress."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Shared:
    scope: Looking = Looking()
    running: Running = Running()
    fetching: Fetching = Fetching()
    reporting: Reporting = Reporting()


WHOLE_SPAN = ReleaseRange()
DEFAULTS = Shared()
