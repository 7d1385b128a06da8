"""The report, and the vocabulary that every layer speaks."""

from dataclasses import dataclass, field
from enum import StrEnum

SCHEMA = 1


class Family(StrEnum):
    CLIP = "clip"
    NAN_SCRUB = "nan-scrub"
    CAST = "cast"
    ACCUMULATOR = "accumulator"
    MATMUL_PRECISION = "matmul-precision"
    ITERATION_CAP = "iteration-cap"
    EPSILON = "epsilon"
    MASK = "mask"
    STABILISER = "stabiliser"
    FORMULA = "formula"
    SCALE = "scale"
    TILE_SIZE = "tile-size"
    ALLOCATION = "allocation"
    INDEX_WIDTH = "index-width"
    SYNCHRONISATION = "synchronisation"
    GUARD = "guard"
    REROUTE = "reroute"
    STUB = "stub"
    TOLERANCE = "tolerance"
    TOOLCHAIN = "toolchain"
    ARITHMETIC = "arithmetic"


class Action(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    NARROWED = "narrowed"
    WIDENED = "widened"
    PRESENT = "present"


class Backend(StrEnum):
    XLA = "xla"
    PALLAS_TPU = "pallas-tpu"
    PALLAS_GPU = "pallas-gpu"
    TRITON = "triton"
    TORCH = "torch"
    NUMPY = "numpy"
    NATIVE = "native"  # A compiled extension, on the CPU.
    CUDA = "cuda"


class Pass(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


class Verdict(StrEnum):
    INTRODUCED = "introduced"
    WORSENED = "worsened"
    MASKED = "masked"
    LOST = "lost"
    CHANGED = "changed"
    FIXED = "fixed"
    IMPROVED = "improved"
    GAINED = "gained"
    PRESENT = "present"


class Oracle(StrEnum):
    DEFINITION = "definition"  # The operation's float64 definition.
    FLOAT64 = "float64"  # The release's own program, re-evaluated in float64.
    REFERENCE = "reference"  # The release's bundled reference.
    PROBE = "probe"  # A probe's `expected`.
    INVARIANT = "invariant"  # The release against itself, such as strided against contiguous.
    NONE = "none"


class Origin(StrEnum):
    """Where a call came from."""

    TESTS = "tests"
    WORKLOAD = "workload"
    INNER = "inner"  # The package's own code made it.
    PROBE = "probe"
    INFERRED = "inferred"


class Regime(StrEnum):
    ORDINARY = "ordinary"  # Recorded or typical values.
    STRESS = "stress"  # Training can reach it.
    EXTREME = "extreme"


class CodeStatus(StrEnum):
    RAN = "ran"  # In a valid call that was judged.
    SAME = "same"  # The programs that hold it are equal, with equal launch arguments.
    UNCHECKED = "unchecked"
    OUT_OF_SCOPE = "out-of-scope"  # Outside `--only`, `--path` or the workload.


class Execution(StrEnum):
    HARDWARE = "hardware"
    INTERPRETER = "interpreter"
    EMULATION = "emulation"


class ClaimStatus(StrEnum):
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    UNSUPPORTED = "unsupported"
    UNTESTED = "untested"
    UNDISCLOSED = "undisclosed"


class Finding(StrEnum):
    """What an experiment showed about a suspected edit."""

    SUSPECT = "suspect"  # No experiment.
    CAUSE = "cause"
    JOINT = "joint"  # Has the effect only together with the other joint edits.
    PARTIAL = "partial"  # Moves the result, but not all the way.
    INNOCENT = "innocent"


class Health(StrEnum):
    CLEAN = "clean"
    WRONG = "wrong"
    ABSENT = "absent"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Change:
    """One sensitive edit, or for `check` one site."""

    family: Family
    action: Action
    rule: str
    path: str
    function: str  # Qualified within its module; empty at module level.
    line: int
    before: str | None
    after: str | None
    live: bool
    release: str
    effect: str = ""  # What the edit does to the numbers, in a sentence.
    rank: float = 0.0  # Likely effect, from 0 to 1.
    stress: tuple[float, ...] = ()  # Magnitudes at which the edit starts to matter.
    entries: tuple[str, ...] = ()  # The nearest public callables that reach it.


@dataclass(frozen=True, kw_only=True)
class FileChange:
    """A file that is reported as a whole, or that holds a reported edit."""

    path: str
    status: str  # added, removed, modified, not-analysed, or generated (`path` is a glob).
    release: str
    diff: str = ""  # Unified, possibly cut short; empty for a binary file.


@dataclass(frozen=True, kw_only=True)
class ChangedCode:
    """A changed, live statement that can affect numbers, or a file that a kernel may use."""

    path: str
    function: str
    line: int  # 0 for a whole file.
    status: CodeStatus
    why: str = ""
    release: str = ""
    removed: bool = False  # Then `line` is the old release's.


@dataclass(frozen=True, kw_only=True)
class Cause:
    path: str
    function: str
    line: int
    proven: bool = False
    finding: Finding = Finding.SUSPECT
    summary: str = ""


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    """Both releases' errors at one magnitude. None is a non-finite result, or none."""

    magnitude: float
    error_old: float | None
    error_new: float | None
    allowance: float


@dataclass(frozen=True, kw_only=True)
class Edge:
    """Where a divergence begins along one magnitude. None: not within the range tried."""

    parameter: str
    old: float | None
    new: float | None
    summary: str
    curve: tuple[CurvePoint, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """One entry point, dtype, pass and verdict, with its worst case as witness."""

    entry: str
    operation: str | None
    backend: Backend
    device: str
    dtype: str
    pass_: Pass  # "pass" in JSON.
    case: str
    output: str
    verdict: Verdict
    error_old: float | None  # None when not finite or not measured; `state_old` says which.
    error_new: float | None
    oracle: Oracle
    release: str
    causes: tuple[Cause, ...] = ()
    cleared: tuple[Cause, ...] = ()  # Suspects that an experiment found innocent.
    previous: str | None = None  # The release that this one was compared with.
    state_old: str = "finite"  # finite, NaN, Inf, refused, crashed or absent.
    state_new: str = "finite"
    allowance: float | None = None
    measure: str = "tensor"  # The errors are over the tensor, or of the "worst row".
    valid_input: bool = True  # False outside the operation's domain.
    execution: Execution = Execution.HARDWARE
    cases: tuple[str, ...] = ()  # Every case with this verdict.
    notes: tuple[str, ...] = ()
    edge: Edge | None = None
    patch: str | None = None  # From `blame`: backports the fix or reverts the regression.
    reproducer: str | None = None  # The path of the script that `--repro` wrote.
    attribution: str | None = None  # package, toolchain or both, when the toolchain moved.
    returned: bool = False  # From `history`: it had been fixed before.
    remains: bool = True  # From `history`: the last release still has it.
    accepted: str | None = None  # From `watch`: why the user accepts it.
    regime: Regime | None = None  # Of its mildest witness.


@dataclass(frozen=True, kw_only=True)
class Hazard:
    """An overflow inside a kernel that its output hides."""

    entry: str
    release: str
    path: str
    line: int
    operation: str = ""  # The primitive that overflowed.
    case: str = ""


@dataclass(frozen=True, kw_only=True)
class Hunk:
    path: str
    release: str | None
    altered: str | None
    dropped: str | None
    line: int | None = None
    function: str = ""
    live: bool | None = None
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Claim:
    text: str
    status: ClaimStatus
    source: str = ""  # Where upstream says it.
    evidence: str = ""
    release: str = ""


@dataclass(frozen=True, kw_only=True)
class Checked:
    """An entry point that really ran."""

    entry: str
    backend: Backend
    device: str
    cases: int
    release: str = ""
    operation: str | None = None
    oracle: Oracle = Oracle.NONE
    execution: Execution = Execution.HARDWARE
    notes: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    drift: float | None = None  # The releases' largest difference where both are right.
    dtypes: tuple[str, ...] = ()
    largest: tuple[int, ...] = ()  # The shape of the largest input.
    abstained: dict[str, int] = field(default_factory=dict, hash=False)  # Counts by reason.
    tried: tuple[tuple[str, str], ...] = ()  # Each case's title and dtype; for `audit` alone.


@dataclass(frozen=True, kw_only=True)
class Skipped:
    what: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """Of the changed, live functions that compute on arrays, how many a run executed."""

    changed: int
    ran: int


@dataclass(frozen=True, kw_only=True)
class ReleaseInfo:
    name: str
    version: str
    date: str | None = None  # ISO 8601.
    yanked: bool = False
    toolchain: str = ""  # Such as "jax 0.9.2"; empty when nothing ran.


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One entry point in one release of a history."""

    entry: str
    release: str
    health: Health
    error: float | None = None  # Its worst.
    clean_dtypes: tuple[str, ...] = ()  # Those in which it ran, and no fault stands.


@dataclass(frozen=True, kw_only=True)
class Watched:
    """What `watch` found for one package."""

    package: str
    pin: str | None = None
    pin_path: str | None = None
    pin_line: int | None = None
    new_releases: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()  # These are tried again on the next run.
    still_unchecked: tuple[str, ...] = ()  # Also these, which have failed a run already.
    working_folder: str = ""  # From the repository's root; `pin_path` is relative to it.
    newest_clean: str | None = None
    notices: tuple[str, ...] = ()
    report: "Report | None" = None


@dataclass(frozen=True, kw_only=True)
class Report:
    """The answer of every command."""

    command: str
    package: str
    schema: int = SCHEMA
    releases: tuple[ReleaseInfo, ...] = ()  # Oldest first.
    static: bool = False
    device: str | None = None  # With the model and driver of an accelerator.
    numerics: str = "native"
    sandbox: str | None = None  # The mechanism in force, "off", or None when nothing ran.
    complete: bool = True  # False when it could not check: exit code 3.
    coverage: Coverage | None = None
    changed_code: tuple[ChangedCode, ...] = ()
    divergences: tuple[Divergence, ...] = ()
    changes: tuple[Change, ...] = ()  # Most likely to matter first.
    files: tuple[FileChange, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    hunks: tuple[Hunk, ...] = ()
    claims: tuple[Claim, ...] = ()
    checked: tuple[Checked, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    timeline: tuple[Cell, ...] = ()
    watched: tuple[Watched, ...] = ()
    regime: Regime = Regime.EXTREME  # The furthest that fails the run.
    seed: int = 0
    fail_on: tuple[str, ...] = ()  # From `watch`: what the configuration says fails the job.
    notes: tuple[str, ...] = ()
