"""Chooses environments for releases: as of their dates, and shared where that is safe."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta

from packaging.requirements import Requirement

from kerneldiff.environments import pytorch
from kerneldiff.environments.environment import Environment
from kerneldiff.environments.needs import Needs, is_listed, name_of, needs_of, provider, spelled
from kerneldiff.environments.pythons import by_preference, installed_pythons, suits
from kerneldiff.environments.resolver import Request, Resolution, Resolver, Unsatisfiable
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.sources import Index, Release, exact_version

# Declared bounds admit toolchains that a release fails on, so dates bound the sharing as well.
_NEWER_BY_AT_MOST = timedelta(days=45)
_SERIES_SPANS_AT_MOST = timedelta(days=180)
# Days, for a release that asks for what came out after it, or what then had no wheel yet.
_DELAYS = (0, 7, 60, 180, 365, None)


class _NoWheels(CouldNotCheck):
    """No Python, date or concession lets a release's requirements be met."""


@dataclass(frozen=True)
class _Solution:
    """The dated part of an environment, and the whole."""

    dated: Resolution
    environment: Environment


@dataclass
class _Group:
    solution: _Solution
    releases: list[Release] = field(default_factory=list)


class Planner:
    def __init__(self, options: Options) -> None:
        self.troubled = False  # Whether something failed that may succeed another time.
        self._options = options
        self._resolver = Resolver(options)
        self._lock = threading.Lock()

    def plan(
        self, releases: Sequence[Release], imports: frozenset[str]
    ) -> dict[Release, Environment | CouldNotCheck]:
        groups: list[_Group] = []
        planned: dict[Release, Environment | CouldNotCheck] = {}
        for release in sorted(dict.fromkeys(releases), key=lambda r: _cutoff(r) or date.max):
            try:
                with self._asking():
                    pair = len(releases) <= 2
                    if not (groups and self._join(groups[-1], release, imports, pair)):
                        groups.append(_Group(self._solve(release, imports), [release]))
            except CouldNotCheck as error:
                planned[release] = error
        return planned | {r: group.solution.environment for group in groups for r in group.releases}

    def extend(self, release: Release, environment: Environment, module: str) -> Environment | None:
        """The environment with a missing module's package added, if that is known and to be had."""
        python, device = environment.python_version, self._options.device
        found = provider(module.partition(".")[0], release, python, device)
        if found is None or found.name in environment.versions:
            return None
        needs = needs_of(release, frozenset(), python, self._options)
        # With PyTorch named, a Triton is chosen to suit it.
        beside = {"torch"} & environment.versions.keys() if found.name == "triton" else set()
        held = needs.provided.union(environment.versions)
        addition = Needs(frozenset({spelled(found, device), *beside}), held, ())
        with contextlib.suppress(CouldNotCheck), self._asking():
            extra = self._solve_needs(addition, python, environment.cutoff).environment
            if found.name in extra.versions:
                pins = sorted((extra.versions | environment.versions).items())
                pins_text = tuple(f"{name}=={version}" for name, version in pins)
                return replace(environment, pins=pins_text, download=extra.download)
        return None

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        with self._lock:
            self._resolver.forget_failures()
            try:
                yield
                self._resolver.keep_failures()
            except CouldNotCheck as error:
                self.troubled |= not isinstance(error, Unsatisfiable | _NoWheels)
                raise

    def _join(self, group: _Group, release: Release, imports: frozenset[str], pair: bool) -> bool:
        first, own = _cutoff(group.releases[0]), _cutoff(release)
        gap = own - first if first and own else None
        python = group.solution.environment.python_version
        needs = needs_of(release, imports, python, self._options)
        if needs.forced != needs_of(group.releases[0], imports, python, self._options).forced:
            return False
        ages = not pair and not self._shares_torch(needs)
        if ages and gap and gap > _SERIES_SPANS_AT_MOST:
            return False
        if suits(python, release.requires_python) and self._serves(group.solution, needs):
            group.releases.append(release)
            return True

        alone = self._solve(release, imports)
        python = alone.environment.python_version
        members = [*group.releases, release]
        if not all(suits(python, member.requires_python) for member in members):
            return False
        each = [needs_of(member, imports, python, self._options) for member in members]
        joint = Needs(
            frozenset().union(*(needs.requirements for needs in each)),
            frozenset.intersection(*(needs.provided for needs in each)),
            (*group.solution.environment.notes, *alone.environment.notes),
            needs.forced,
        )
        earlier, later = group.solution.dated.request, alone.dated.request
        near = gap is not None and gap <= _NEWER_BY_AT_MOST
        for cutoff in dict.fromkeys([earlier.cutoff, *[later.cutoff] * near]):
            request = self._request(joint, python, cutoff)
            request = replace(
                request,
                excluded=request.excluded | earlier.excluded | later.excluded,
                undated=earlier.undated | later.undated,
            )
            with contextlib.suppress(Unsatisfiable):
                group.solution = self._assemble(self._resolver.resolve(request), joint)
                group.releases.append(release)
                return True
        return False

    def _serves(self, solution: _Solution, needs: Needs) -> bool:
        """Whether the versions that are chosen already meet these needs."""
        request, versions = solution.dated.request, solution.environment.versions
        shared = self._shared(needs, request.python)
        if any(versions.get(name) != v for part in shared for name, v in part.versions.items()):
            return False
        settled = request.excluded.union(*(part.versions for part in shared))
        return all(
            wanted.name in settled
            or str(wanted) in request.requirements
            or (
                wanted.name in versions
                and not wanted.extras
                and wanted.specifier.contains(versions[wanted.name], prereleases=True)
            )
            for wanted in map(Requirement, needs.requirements)
        )

    def _solve(self, release: Release, imports: frozenset[str]) -> _Solution:
        failures = []
        for python in self._pythons(release, imports)[:3]:
            needs = needs_of(release, imports, python, self._options)
            try:
                return self._solve_needs(needs, python, self._day_of(needs) or _cutoff(release))
            except Unsatisfiable as error:
                failures.append(error)
        raise _NoWheels(f"its dependencies cannot be installed from wheels: {failures[0]}")

    def _day_of(self, needs: Needs) -> date | None:
        """When the forced versions came out: other packages have to suit them."""
        index, times = Index(self._options), []
        for wanted in map(Requirement, needs.forced):
            shared = self._options.device == "cpu" and wanted.name in ("torch", "triton")
            if (version := exact_version(wanted)) and not shared:
                files = index.files_of(wanted.name, version)
                times += sorted(file.upload_time for file in files if file.upload_time)[:1]
        return _day_after(max(times, default=None))

    def _solve_needs(self, needs: Needs, python: str, cutoff: date | None) -> _Solution:
        for delay in _DELAYS:
            day = cutoff + timedelta(days=delay) if cutoff and delay is not None else None
            try:
                dated = self._resolver.resolve_leniently(self._request(needs, python, day))
                break
            except Unsatisfiable as error:
                if day is None or not error.may_pass:
                    raise
        if day != cutoff and not needs.forced:
            late = "its dependencies are newer than the release: they did not resolve at its date"
            needs = replace(needs, notes=(*needs.notes, late))
        solution = self._assemble(dated, needs)
        for text in sorted(needs.forced):
            if name_of(text) not in solution.environment.versions:
                raise _NoWheels(f"{text} cannot be installed here")
        return solution

    def _pythons(self, release: Release, imports: frozenset[str]) -> list[str]:
        installed = list(installed_pythons(self._options))
        versions = [version for version in installed if suits(version, release.requires_python)]
        if not versions:
            raise CouldNotCheck(
                f"it needs Python {release.requires_python}, and this machine has "
                f"{', '.join(sorted(installed))}; install one, or give --python"
            )
        versions = by_preference(versions, release.date)
        needs = needs_of(release, imports, versions[0], self._options)
        if self._shares_torch(needs):
            builds = pytorch.cpu_builds(self._resolver, self._options)
            versions.sort(key=lambda version: version not in builds)
        return versions

    def _shares_torch(self, needs: Needs) -> bool:
        return self._options.device == "cpu" and "torch" in map(name_of, needs.requirements)

    def _shared(self, needs: Needs, python: str) -> list[Resolution]:
        """The parts that do not go by the release's date."""
        if not self._shares_torch(needs):
            return []
        forced = {name_of(text): text for text in needs.forced}
        parts = [pytorch.shared_torch(self._resolver, python, self._options, forced.get("torch"))]
        if "triton" in forced:
            parts.append(pytorch.forced_triton(forced["triton"], self._resolver, python))
        elif "triton" in map(name_of, needs.requirements):
            parts.append(pytorch.triton_for(needs.requirements, self._resolver, python))
        return parts

    def _request(self, needs: Needs, python: str, cutoff: date | None) -> Request:
        shared = self._shared(needs, python)
        excluded = needs.provided.union(*(part.versions for part in shared))
        if self._options.device == "cpu":
            excluded |= {"torch", "triton"} if shared else {"torch"}
        requirements = {text for text in needs.requirements if name_of(text) not in excluded}
        return Request(frozenset(requirements), python, cutoff, excluded)

    def _assemble(self, dated: Resolution, needs: Needs) -> _Solution:
        python, on_cpu = dated.request.python, self._options.device == "cpu"
        useless = ("accelerator", "torch_bound") if on_cpu else ()
        versions = {
            name: version
            for name, version in dated.versions.items()
            if not any(is_listed(name, kind) for kind in useless)
        }
        sizes, notes = dict(dated.sizes), [*needs.notes, *dated.notes]
        for part in self._shared(needs, python):
            versions |= part.versions
            sizes |= part.sizes
            notes += part.notes
        environment = Environment(
            pins=tuple(f"{name}=={version}" for name, version in sorted(versions.items())),
            python_version=python,
            cutoff=dated.request.cutoff,
            download=sum(sizes[name] for name in versions),
            notes=tuple(dict.fromkeys(notes)),
        )
        return _Solution(dated, environment)


def _cutoff(release: Release) -> date | None:
    return _day_after(release.date)


def _day_after(time: datetime | None) -> date | None:
    """A little after the release, because packages that belong together go up one by one."""
    return time and (time.astimezone(UTC) + timedelta(hours=30)).date()
