"""The running layer's front: environments for releases, and cached outcomes for calls."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, Self

from kerneldiff.environments import (
    Environment,
    Planner,
    Repairs,
    Site,
    blamed_module,
    given_environment,
    noting_toolchain,
)
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running.local import LocalExecutor
from kerneldiff.running.lowerings import Lowerings
from kerneldiff.running.results import Key, Results
from kerneldiff.running.sandbox import MECHANISM
from kerneldiff.sources import Release
from kerneldiff.support import in_parallel, meanwhile
from kerneldiff.worker.protocol import Call, Outcome, Target

_MOST_REPAIRS = 8
_SLOW_TO_IMPORT = ("jax", "torch")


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
        self._options, self.closed = options, False
        self._planner = Planner(options)
        self._repairs = Repairs(self._planner)
        self._results = Results(options)
        self._executor = _executor(options)
        self._lowerings = Lowerings(self._execute)
        self._claims = threading.Condition()
        self._in_flight: set[Key] = set()
        self._adopted: set[object] = set()
        self._cold: dict[Site, Site] = {}  # Of a pair that has run nothing: the other release.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def troubled(self) -> bool:
        """Whether the network, the disk or a limit spoiled anything, so a repeat may do better."""
        return self._planner.troubled or self._executor.troubled

    def note_trouble(self) -> None:
        """Of another process's runner, which works for the same run."""
        self._executor.troubled = True

    def close(self) -> None:
        """Ends every worker. A thread that is in `run` gets `CouldNotCheck`."""
        self.closed = True
        self._executor.close()

    def prepare(self, releases: Sequence[Release], imports: frozenset[str]) -> list[Site | Skipped]:
        """A site for each release. Its packages are installed when a call first needs them."""
        sites = self._sites(releases, imports)
        if self._options.build and isinstance(self._executor, LocalExecutor):
            in_parallel(self._executor.build, [site for site in sites if isinstance(site, Site)])
        self.adopt(sites, imports)
        return sites

    def adopt(self, sites: Sequence[Site | Skipped], imports: frozenset[str]) -> None:
        """What `prepare` gave for these imports, here or in another process."""
        if (both := (*sites, imports)) in self._adopted:
            return
        self._adopted.add(both)
        for site in sites if len(sites) > 1 else ():
            if isinstance(site, Site):
                self._repairs.note_sharing(site, imports)
        match sites:
            # Nothing is installed on a guess.
            case [Site() as old, Site() as new] if old.environment == new.environment:
                self._cold |= {old: new, new: old} if self._options.jobs > 1 else {}

    def _sites(self, releases: Sequence[Release], imports: frozenset[str]) -> list[Site | Skipped]:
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
                sites.append(Site(release, found))
        return sites

    def run(self, site: Site, code: str, calls: Sequence[Call]) -> list[Outcome]:
        """`code` is the digest of all that the calls reach. Never raises for a release's fault."""
        keys = [self._results.key(site, code, call) for call in calls]
        asked = dict(zip(keys, calls, strict=True))
        outcomes = {key: cached for key in asked if (cached := self._results.get(site, key))}
        missing = {key: call for key, call in asked.items() if key not in outcomes}
        outcomes.update(self._answer(site, missing))
        return [outcomes[key] for key in keys]

    def _answer(self, site: Site, calls: dict[Key, Call]) -> Iterator[tuple[Key, Outcome]]:
        """Code that lowers to a program that has had the same inputs is not compiled or run."""
        lowered = self._lowerings.of(site, calls)
        pending = {key.of_program(lowered.get(key)): key for key in calls}
        while pending:
            with self._claim(list(pending)) as mine:
                todo = {key: calls[key] for key in map(pending.pop, mine)}
                self._run_where_compiled(site, todo, lowered)
                for key in list(todo):
                    if outcome := self._without_running(site, key, lowered.get(key)):
                        del todo[key]
                        yield key, outcome
                for key, outcome in self._execute(site, todo):
                    yield key, self._results.put(site, key, outcome)

    def _run_where_compiled(
        self, site: Site, calls: dict[Key, Call], lowered: dict[Key, Outcome]
    ) -> None:
        """Stores the numbers of the programs that another release's worker already holds."""
        batches: dict[Site, dict[Key, Call]] = defaultdict(dict)
        for key, call in calls.items():
            if key in lowered and self._results.lacks_numbers(key, lowered[key]):
                batches[self._lowerings.home(site, call, lowered[key])][key] = call
        for home in batches.keys() - {site}:
            for key, outcome in self._execute(home, batches[home]):
                self._results.put_numbers(key, outcome)

    def _without_running(self, site: Site, key: Key, lowered: Outcome | None) -> Outcome | None:
        if lowered and lowered.status != "ok":
            return self._results.put(site, key, lowered)  # Tracing fails whatever the values.
        if not (lowered and lowered.program):
            return self._results.get(site, key)  # Another thread may just have run it.
        if outcome := self._results.with_numbers(key, lowered):
            self._results.put(site, key, lowered)
        return outcome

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

    def _execute(self, site: Site, calls: dict[Key, Call]) -> Iterator[tuple[Key, Outcome]]:
        """Where an environment is at fault, runs the call again in a better one."""
        if not calls:
            return
        work = [(self._repairs.start_from(site), calls, 0)]
        self._warm_the_other(site, next(iter(calls.values())).target)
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

    def _warm_the_other(self, site: Site, target: Target) -> None:
        """A call is first sought in one release. Meanwhile the other's worker does its imports."""
        if target.probe or target.framework not in _SLOW_TO_IMPORT:
            return
        if (other := self._cold.pop(site, None)) and self._cold.pop(other, None):
            place = replace(other, environment=self._repairs.start_from(other))
            meanwhile(lambda: [*self._executor.execute(place, [Call(target, {}, lines_only=True)])])


def _executor(options: Options) -> Executor:
    if options.scheduler is None:
        return LocalExecutor(options)
    from kerneldiff.running.cluster import ClusterExecutor

    return ClusterExecutor(options)
