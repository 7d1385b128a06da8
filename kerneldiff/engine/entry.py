"""Stresses one entry point across releases."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kerneldiff.discovery import NotCallable
from kerneldiff.engine.configuration import BoundKernel, Configuration
from kerneldiff.engine.digests import Escaped
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.oracles.by_probe import ByProbe
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.samples.inferred import ABSENT, Attempt, attempt, bind
from kerneldiff.engine.samples.observed import SharedCall
from kerneldiff.engine.samples.probes import probe_samples
from kerneldiff.engine.search.edges import Edges
from kerneldiff.engine.search.plan import WORK, Effort, is_hurried
from kerneldiff.engine.search.searching import SampleSearch
from kerneldiff.engine.search.variations import USUAL
from kerneldiff.engine.selection.hints import Hints
from kerneldiff.engine.trials import OUT_OF_TIME, Trials
from kerneldiff.errors import CouldNotCheck, KerneldiffError
from kerneldiff.model import Origin
from kerneldiff.operations import ORDINARY
from kerneldiff.support import in_parallel
from kerneldiff.worker.protocol import Target


@dataclass(frozen=True)
class EntryTask:
    """All that the check of one entry point needs."""

    name: str
    kernels: Sequence[Kernel]
    hints: Hints = field(default_factory=Hints)
    effort: Effort = Effort.FULL
    public: bool = True  # Users may hand it anything that its signature allows.
    baseline: bool = False  # The first release is also judged by itself.
    deadline: float = math.inf
    probe: Target | None = None
    seed: int = 0
    calls: Sequence[SharedCall] = ()  # Real ones, all of one origin.


def check_entry(task: EntryTask) -> EntryResult:
    result = EntryResult(task.name, task.kernels, task.effort)
    trials = Trials(result, task.hints, task.baseline, task.deadline)
    try:
        if task.probe:
            _probe(task, task.probe, trials)
        elif any(kernel.definition for kernel in task.kernels):
            _examine(task, trials)
        return result
    except CouldNotCheck:
        if time.monotonic() < task.deadline and not any(k.runner.closed for k in task.kernels):
            raise
        why = OUT_OF_TIME if time.monotonic() > task.deadline else "the run was interrupted"
        result.gaps[why], result.cut_short = None, True
    except (KerneldiffError, Escaped):
        raise
    except Exception as error:  # Unseen code can surprise us; the rest is still checked.
        if os.environ.get("KERNELDIFF_DEBUG"):
            raise
        result.gaps[f"a fault in kerneldiff ended its check: {error!r}"] = None
    result.findings = result.groups.findings(task.name)
    return result


def _probe(task: EntryTask, target: Target, trials: Trials) -> None:
    result, kernels = trials.result, task.kernels
    try:
        samples = probe_samples(target, kernels)
    except NotCallable as error:
        result.obstacles = dict.fromkeys(kernels, str(error))
        return
    for sample in samples:
        bound = tuple(BoundKernel(kernel, sample) for kernel in kernels)
        configuration = Configuration(USUAL, sample.dtype, bound)
        (trial,) = configuration.run([ORDINARY])
        if (answer := ByProbe(configuration).answer(trial)).status != "ok":
            result.gaps[f"expected() failed for {sample.label}: {answer.message}"] = None
        for run in trial.runs:
            if run.ran:
                result.usual.setdefault(run.kernel, run)
            else:
                result.obstacles.setdefault(run.kernel, run.outcome.message)
        if result.usual and not any(run.ran for run in trial.runs):
            why = trial.runs[-1].outcome.message
            result.gaps[f"{sample.label} ran in no release: {why}"] = None
        trials.judge(configuration, [trial])
        trials.confirm()
    trials.settle_branches(len(samples))
    result.obstacles = {k: why for k, why in result.obstacles.items() if k not in result.usual}
    result.findings = result.groups.findings(result.entry)


def _examine(task: EntryTask, trials: Trials) -> None:
    result = trials.result
    if task.effort is Effort.GLANCE:
        result.glanced = True
        result.remarks["a wrapper of a checked kernel, so run in one shape and dtype"] = None
    efforts: list[Effort] = []
    for bounds in _calls_that_run(task, trials):
        bounds = [replace(bound, seed=task.seed) for bound in bounds]
        # The first call that runs is searched from. The others get their own options stressed.
        effort = Effort.GLANCE if result.usual else task.effort
        is_inner = any(b.sample and b.sample.origin is Origin.INNER for b in bounds)
        public = task.public and not is_inner
        SampleSearch(bounds, trials, task.hints, effort, public, task.baseline).run()
        efforts.append(result.effort)
    result.effort = max(efforts, default=task.effort)
    if result.effort is Effort.BRIEF:
        result.remarks["a brief look; name it with --only for a full one"] = None
    if task.calls:
        result.obstacles = {k: why for k, why in result.obstacles.items() if k not in result.usual}
    edges = Edges(trials.judge)
    edges.search(result.groups.findings(task.name), WORK[result.effort].edges, trials.must_stop)
    trials.confirm()  # A sweep can also turn up verdicts, between the two releases' edges.
    result.findings = [edges.attached(one) for one in result.groups.findings(task.name)]


def _calls_that_run(task: EntryTask, trials: Trials) -> Iterator[list[BoundKernel]]:
    result = trials.result
    origins = {sample.origin for call in task.calls for sample in call.values()}
    is_users = Origin.WORKLOAD in origins
    if is_users and (shrunk := _only_shrunk(task.calls)):
        result.remarks[f"shrunk from {'×'.join(map(str, shrunk))}"], result.shrunk = None, True
    # Anyone may call a public function in other ways than its package does.
    hurried = is_hurried(task.effort, task.hints)
    guess_first = not origins or (task.public and not is_users and not hurried)
    briefly = task.effort is Effort.BRIEF
    if guess_first and (bounds := _bound(result, bind(result.kernels, briefly))):
        yield bounds
    for call in task.calls:
        if trials.must_stop():
            return
        attempts = _attempts(call, result.kernels)
        if bounds := _bound(result, attempts):
            yield bounds
        elif is_users:
            why = next((one.outcome.message for one in attempts if one.outcome.message), "NaN")
            result.gaps[f"a call of the job's could not be made again: {why}"] = None
            result.missed_call = True
    if not (guess_first or is_users or result.usual):
        yield from filter(None, [_bound(result, bind(result.kernels, briefly))])


def _only_shrunk(calls: Sequence[SharedCall]) -> tuple[int, ...]:
    """The largest array that was recorded, of those that no call has at their full size."""
    samples = [sample for call in calls for sample in call.values()]
    slots = [(sample.shape(one), one.observed) for sample in samples for one in sample.slots]
    recorded = {observed.shape for _, observed in slots if observed}
    return max(sorted(recorded - {shape for shape, _ in slots}), key=math.prod, default=())


def _attempts(call: SharedCall, kernels: Sequence[Kernel]) -> list[Attempt]:
    return in_parallel(lambda k: attempt(k, call[k.code]) if k.code in call else ABSENT, kernels)


def _bound(result: EntryResult, found: Sequence[Attempt]) -> list[BoundKernel]:
    attempts = dict(zip(result.kernels, found, strict=True))
    for kernel, one in attempts.items():
        kernel.require_covered(one.outcome)
        result.unjudged.add(kernel.code, one.outcome)
        if kernel.definition and not one.ran:
            result.obstacles[kernel] = one.outcome.message or "it returns no array"
    if not any(one.ran and one.finite for one in attempts.values()):
        why = "it gives NaN or Inf on the ordinary input that its signature suggests"
        result.obstacles |= {kernel: why for kernel, one in attempts.items() if one.ran}
        return []
    return [
        BoundKernel(kernel, one.sample, one.match, refusal=None if one.ran else one.outcome)
        for kernel, one in attempts.items()
    ]
