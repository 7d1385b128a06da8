"""A user's job, from `--workload` or `--calls`: its kernels, and what else it ran."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kerneldiff.engine.samples.observed import Observed
from kerneldiff.engine.samples.recordings import RecordedCall, read_recording
from kerneldiff.engine.samples.user_kernels import users_kernels
from kerneldiff.engine.samples.workload import record_workload
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Origin
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.support import short

Called = dict[tuple[CodeIndex, Definition], str]  # With the framework of each one's arrays.


@dataclass
class UsersJob:
    kernels: Called = field(default_factory=dict)
    beneath: Called = field(default_factory=dict)
    unreplayed: Called = field(default_factory=dict)  # The rest that it calls, such as its set-up.
    gaps: list[str] = field(default_factory=list)  # Why some of its calls may be unknown.


def read_job(observed: Observed, options: Options, runner: Runner) -> UsersJob:
    """Raises `CouldNotCheck` where it gives no kernel at all."""
    job, codes = UsersJob(), observed.codes
    if options.calls:
        calls = read_recording(options.calls).calls
        _take(job, observed, options.calls.name, calls, _home(calls, codes))
    if script := options.workload:
        code = codes[0 if len(codes) == 2 else -1]  # A history may begin before its kernels did.
        result = record_workload(script, code, options, runner)
        what = f"{script.name}, run against {short(code.release.version)}"
        try:
            _take(job, observed, script.name, result.calls, code)
        except CouldNotCheck as error:
            raise CouldNotCheck(f"{what}: {result.failure}") if result.failure else error from None
        observed.notes |= dict.fromkeys(f"{what}: {note}." for note in result.notes)
        if result.failure:
            job.gaps.append(f"{what}, may have more calls to make: {result.failure}")
    return job


def _take(
    job: UsersJob, observed: Observed, name: str, calls: Sequence[RecordedCall], code: CodeIndex
) -> None:
    def can_replay(call: RecordedCall) -> bool:
        return any(observed.replays(call, code, Origin.WORKLOAD))

    def called(group: Sequence[RecordedCall]) -> Called:
        return {(code, found): c.framework for c in group if (found := code.lookup(c.dotted))}

    kernels, passed = users_kernels(calls, code, observed.codes, can_replay)
    if not kernels:
        what = f"{code.release.name} {short(code.release.version)}"
        raise CouldNotCheck(f"{name} makes no call of a kernel of {what} that can be made again")
    for call in kernels:
        observed.hear(call, code, Origin.WORKLOAD)
    job.kernels |= called(kernels)
    job.unreplayed |= called(passed)
    job.beneath |= {k: v for k, v in called(calls).items() if k not in job.unreplayed}


def _home(calls: Sequence[RecordedCall], codes: Sequence[CodeIndex]) -> CodeIndex:
    """The release that was recorded, or else the first that defines the most of what was called."""
    versions, names = {call.version for call in calls}, {call.dotted for call in calls}

    def fitness(code: CodeIndex) -> tuple[int, bool]:
        return sum(bool(code.lookup(n)) for n in names), code.release.packaged_version in versions

    return max(codes, key=fitness)
