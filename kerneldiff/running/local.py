"""Runs calls in worker processes on this machine."""

import contextlib
import itertools
import sys
from collections import Counter
from collections.abc import Generator, Hashable, Sequence
from pathlib import Path

from kerneldiff.environments import Environment, Installation, Site, install, tree_key
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.running.building import ExtensionBuilder
from kerneldiff.running.pool import Pool, Turn
from kerneldiff.running.process import Worker, WorkerLost, memory_limit
from kerneldiff.running.results import is_lasting
from kerneldiff.running.sandbox import require_sandbox
from kerneldiff.worker.protocol import Call, Outcome, Tensor

# After this many losses in a row, calls like them are not tried.
_MOST_LOSSES = {"timeout": 2, "crashed": 4, "unavailable": 2}
_DEVICE_FILES = {"gpu": ("nvidia[0-9]*", "dxg", "kfd"), "tpu": ("accel[0-9]*", "vfio/[0-9]*")}


class LocalExecutor:
    def __init__(self, options: Options) -> None:
        self.troubled = False
        self._options = options
        self._pool = Pool(options.jobs, memory_limit(options), options.sharers)
        self._installed: dict[Environment, Installation] = {}
        self._builder = ExtensionBuilder(options)
        self._losses: Counter[Hashable] = Counter()
        self._given_up: dict[Hashable, Outcome] = {}

    def check(self) -> None:
        """Raises if nothing can run here."""
        if sys.platform == "win32":
            raise CouldNotCheck("kernels cannot be run on Windows: use WSL 2, or --static")
        device = self._options.device
        if device != "cpu" and not any(any(Path("/dev").glob(f)) for f in _DEVICE_FILES[device]):
            raise CouldNotCheck(
                f"--device {device}: this machine has no {device.upper()}. "
                f"--numerics {device} emulates its rounding on the CPU"
            )
        if self._options.sandbox:
            require_sandbox()

    def install(self, environment: Environment) -> Installation:
        if environment not in self._installed:
            self._installed[environment] = install(environment, self._options)
        return self._installed[environment]

    def build(self, site: Site) -> None:
        """Ahead of its calls, which report a failure."""
        with contextlib.suppress(CouldNotCheck):
            self._builder.built(site, self.install(site.environment))

    def execute(self, site: Site, calls: Sequence[Call]) -> Generator[Outcome, None, None]:
        for process, group in itertools.groupby(calls, _process_of):
            batch = list(group)
            kind = (tree_key(site.release), site.environment.key, process)
            ready = site
            if kind not in self._given_up:
                try:
                    ready = self._builder.built(site, self.install(site.environment))
                except CouldNotCheck as error:
                    self.troubled = True
                    self._given_up[kind] = Outcome("unavailable", str(error))
            rare = bool(batch[0].environment) or batch[0].target.framework == "recording"
            with self._pool.turn(kind, batch[0].target, rare) as turn:
                for call in batch:
                    outcome = self._call(turn, ready, call)
                    self._pool.check_open()  # Else the outcome may be that of our own kill.
                    yield outcome

    def close(self) -> None:
        self._builder.close()
        self._pool.close()

    def _call(self, turn: Turn, site: Site, call: Call) -> Outcome:
        # Waiting is dear, so timeouts are counted broadly. A death may be one mode's alone.
        broad = (turn.kind, call.target, call.float64, call.hazards)
        settings = {k: v.dtype if isinstance(v, Tensor) else v for k, v in call.arguments.items()}
        narrow = (broad, call.differentiate, repr(settings))
        for key in (turn.kind, broad, narrow):
            if key in self._given_up:
                return self._given_up[key]
        for retry in (False, True):
            try:
                worker = self._worker(turn, site, call.target.framework)
            except WorkerLost as lost:
                self.troubled = True
                return self._given_up.setdefault(turn.kind, lost.outcome)
            try:
                outcome = worker.call(call)
            except WorkerLost as lost:
                outcome = lost.outcome
                self.troubled |= not is_lasting(outcome)
                # An earlier call may have corrupted the heap, so a death must repeat to count.
                if retry or outcome.status == "timeout":
                    self._count_loss(broad if outcome.status == "timeout" else narrow, outcome)
                    break
            else:
                self._losses[broad] = self._losses[narrow] = 0
                if worker.alive or worker.calls == 1:  # Else the device faulted, maybe earlier.
                    break
        return outcome

    def _worker(self, turn: Turn, site: Site, framework: str) -> Worker:
        if turn.worker and turn.worker.alive:
            return turn.worker
        place = self.install(site.environment)
        return self._pool.start(turn, lambda: Worker(site, framework, place, self._options))

    def _count_loss(self, key: Hashable, outcome: Outcome) -> None:
        self._losses[key] += 1
        if (losses := self._losses[key]) >= _MOST_LOSSES[outcome.status]:
            why = f"not tried after {losses} calls in a row where {outcome.message}"
            status = "timeout" if outcome.status == "timeout" else "unavailable"
            self._given_up[key] = Outcome(status, why)


def _process_of(call: Call) -> Hashable:
    """Variables are read on import and kept in caches, so each set of them gets its own worker."""
    return call.target.framework, *sorted(call.environment.items())
