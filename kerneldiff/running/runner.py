"""The running layer's front: environments for releases, and cached outcomes for calls."""

import contextlib
import re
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
from kerneldiff.running.results import Results
from kerneldiff.running.sandbox import MECHANISM
from kerneldiff.sources.release import Release
from kerneldiff.worker.protocol import Call, Outcome

__all__ = ["Environment", "Runner", "Site"]

# How code fails on a toolchain that is older or newer than it knows.
_WRONG_TOOLCHAIN = re.compile(
    r"ImportError|ModuleNotFoundError|AttributeError: (module '|jax\.)|was removed in"
)
_MOST_REPAIRS = 8


class Executor(Protocol):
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
        self._results = Results(options)
        self._executor = _executor(options)
        self._claims = threading.Condition()
        self._in_flight: set[str] = set()
        self._repairing = threading.Lock()
        # By `_origin`: the imports of releases that share, and the environments that replace one.
        self._shared: dict[object, frozenset[str]] = {}
        self._repairs: dict[tuple[object, str], Environment | None] = {}
        self._extended: dict[object, Environment] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
                    self._shared[_origin(site)] = imports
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
                for key, outcome in self._execute(site, todo):
                    self._results.put(site, key, outcome)
                    outcomes[key] = outcome
        return [outcomes[key] for key in keys]

    @contextlib.contextmanager
    def _claim(self, keys: list[str]) -> Iterator[list[str]]:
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

    def _execute(self, site: Site, calls: dict[str, Call]) -> Iterator[tuple[str, Outcome]]:
        """Where an environment is at fault, runs the call again in a better one."""
        work = [(self._extended.get(_origin(site), site.environment), calls, 0)] if calls else []
        while work:
            environment, calls, repairs = work.pop()
            place, suspects = replace(site, environment=environment), {}
            with contextlib.closing(self._executor.execute(place, list(calls.values()))) as results:
                for key, outcome in zip(calls, results, strict=True):
                    if outcome.missing_module or _blames_toolchain(outcome):
                        suspects[key] = outcome
                    else:
                        yield key, _noting_toolchain(outcome, site, environment)
            again: dict[Environment, dict[str, Call]] = {}
            for key, outcome in suspects.items():
                better = self._repair(site, place, outcome) if repairs < _MOST_REPAIRS else None
                if better:
                    again.setdefault(better, {})[key] = calls[key]
                else:
                    yield key, _noting_toolchain(outcome, site, environment)
            work += [(better, batch, repairs + 1) for better, batch in again.items()]

    def _repair(self, site: Site, place: Site, outcome: Outcome) -> Environment | None:
        if place.environment.python:
            return None
        problem = (_origin(place), outcome.missing_module)
        with self._repairing:
            if problem not in self._repairs:
                better = self._planner.extend(site.release, place.environment, problem[1])
                if better and _keeps_toolchain(better, site.environment):
                    self._extended[_origin(site)] = better
                self._repairs[problem] = better or self._own_environment(site, place, problem[1])
            return self._repairs[problem]

    def _own_environment(self, site: Site, place: Site, missing: str) -> Environment | None:
        """For a release that fails in a shared one, although its declared bounds admit that."""
        imports = self._shared.get(_origin(site))
        if imports is None or (missing and "." not in missing):
            return None
        own = self._planner.plan([site.release], imports)[site.release]
        if isinstance(own, CouldNotCheck) or _keeps_toolchain(place.environment, own):
            return None
        return own


def _executor(options: Options) -> Executor:
    if options.scheduler is None:
        return LocalExecutor(options)
    from kerneldiff.running.cluster import ClusterExecutor

    return ClusterExecutor(options)


def _origin(site: Site) -> object:
    """The same for a release and its edited copies, but not for one moved to another's site."""
    return site.environment.key, site.release.requires, site.release.date


def _blames_toolchain(outcome: Outcome) -> bool:
    return bool(_WRONG_TOOLCHAIN.search(f"{outcome.message} {outcome.gradient_message}"))


def _keeps_toolchain(environment: Environment, other: Environment) -> bool:
    return environment.toolchain == other.toolchain or set(other.pins) <= set(environment.pins)


def _noting_toolchain(outcome: Outcome, site: Site, used: Environment) -> Outcome:
    if _keeps_toolchain(used, site.environment):
        return outcome
    note = f"ran on {used.toolchain}, because it fails on {site.environment.toolchain}"
    return replace(outcome, notes=(*outcome.notes, note))
