"""The running layer's front: environments for releases, and cached outcomes for calls."""

import contextlib
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, Self

from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running.environment import Environment, Site
from kerneldiff.running.local import LocalExecutor
from kerneldiff.running.planner import Planner
from kerneldiff.running.pythons import given_environment
from kerneldiff.running.repairs import Repairs, blamed_module, noting_toolchain
from kerneldiff.running.results import Key, Results
from kerneldiff.running.sandbox import MECHANISM
from kerneldiff.sources.release import Release
from kerneldiff.worker.protocol import Call, Outcome

__all__ = ["Environment", "Runner", "Site"]

_MOST_REPAIRS = 8


class Executor(Protocol):
    troubled: bool

    def check(self) -> None:
        """Raises if nothing can run."""

    def execute(self, site: Site, calls: Sequence[Call]) -> Generator[Outcome, None, None]:
        """One outcome for each call, in order."""

    def close(self) -> None: ...


class Runner:
    """A context manager, for use from any number of threads."""

    def __init__(self, options: Options) -> None:
        self.sandbox = MECHANISM if options.sandbox else "off"
        self._options = options
        self._planner = Planner(options)
        self._repairs = Repairs(self._planner)
        self._results = Results(options)
        self._executor = _executor(options)
        self._claims = threading.Condition()
        self._in_flight: set[Key] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def troubled(self) -> bool:
        """Whether the network, the disk or a limit spoiled anything, so a repeat may do better."""
        return self._planner.troubled or self._executor.troubled

    def close(self) -> None:
        """Ends every worker. A thread that is in `run` gets `CouldNotCheck`."""
        self._executor.close()

    def prepare(self, releases: Sequence[Release], imports: frozenset[str]) -> list[Site | Skipped]:
        """A site for each release. Its packages are installed when a call first needs them."""
        given = self._options.python and given_environment(self._options.python)
        self._executor.check()
        if given:
            return [Site(release, given) for release in releases]
        planned = self._planner.plan(releases, imports)
        sites: list[Site | Skipped] = []
        for release in releases:
            if isinstance(found := planned[release], CouldNotCheck):
                sites.append(Skipped(what=f"{release.name} {release.version}", why=str(found)))
            else:
                sites.append(site := Site(release, found))
                if len(releases) > 1:
                    self._repairs.note_sharing(site, imports)
        return sites

    def run(self, site: Site, code: str, calls: Sequence[Call]) -> list[Outcome]:
        """`code` is the digest of all that the calls reach. Never raises for a release's fault."""
        keys = [self._results.key(site, code, call) for call in calls]
        pending, outcomes = dict(zip(keys, calls, strict=True)), {}
        while pending:
            with self._claim(list(pending)) as mine:
                todo = {}
                for key in mine:
                    call = pending.pop(key)
                    if cached := self._results.get(site, key):
                        outcomes[key] = cached
                    else:
                        todo[key] = call
                for key, outcome in self._answer(site, todo):
                    self._results.put(site, key, outcome)
                    outcomes[key] = outcome
        return [outcomes[key] for key in keys]

    @contextlib.contextmanager
    def _claim(self, keys: list[Key]) -> Iterator[list[Key]]:
        """Those that no other thread is running; waits until there is one."""
        with self._claims:
            mine = self._claims.wait_for(lambda: [k for k in keys if k not in self._in_flight])
            self._in_flight.update(mine)
        try:
            yield mine
        finally:
            with self._claims:
                self._in_flight.difference_update(mine)
                self._claims.notify_all()

    def _answer(self, site: Site, calls: dict[Key, Call]) -> Iterator[tuple[Key, Outcome]]:
        """Code that lowers to a program that has had the same inputs is not compiled or run."""
        lowerings = {
            key: replace(call, lower_only=True)
            for key, call in calls.items()
            if _is_one_program(call) and self._results.programs(key)
        }
        calls = dict(calls)
        for key, lowered in self._execute(site, lowerings):
            code = self._results.programs(key).get(lowered.program)
            twin = self._results.get(site, replace(key, code=code)) if code else None
            if twin and lowered.gradient_status == twin.gradient_status == "ok":
                del calls[key]
                labels = replace(twin, backend=lowered.backend, execution=lowered.execution)
                yield key, replace(labels, executed=lowered.executed, notes=lowered.notes)
        for key, outcome in self._execute(site, calls):
            yield key, outcome
            if outcome.program and _is_one_program(calls[key]):
                self._results.add_program(key, outcome.program)

    def _execute(self, site: Site, calls: dict[Key, Call]) -> Iterator[tuple[Key, Outcome]]:
        """Where an environment is at fault, runs the call again in a better one."""
        work = [(self._repairs.start_from(site), calls, 0)] if calls else []
        while work:
            environment, calls, repairs = work.pop()
            place, suspects = replace(site, environment=environment), {}
            with contextlib.closing(self._executor.execute(place, list(calls.values()))) as results:
                for key, outcome in zip(calls, results, strict=True):
                    if repairs < _MOST_REPAIRS and blamed_module(outcome):
                        suspects[key] = outcome
                    else:
                        yield key, noting_toolchain(outcome, site, environment)
            again: dict[Environment, dict[Key, Call]] = {}
            for key, outcome in suspects.items():
                if better := self._repairs.better(site, environment, outcome):
                    again.setdefault(better, {})[key] = calls[key]
                else:
                    yield key, noting_toolchain(outcome, site, environment)
            work += [(better, batch, repairs + 1) for better, batch in again.items()]


def _executor(options: Options) -> Executor:
    if options.scheduler is None:
        return LocalExecutor(options)
    from kerneldiff.running.cluster import ClusterExecutor

    return ClusterExecutor(options)


def _is_one_program(call: Call) -> bool:
    """Whether the lowered program decides the whole outcome. Overflows have source lines."""
    return not (call.lower_only or call.hazards or call.target.probe)
