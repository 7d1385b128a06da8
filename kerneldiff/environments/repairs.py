"""A better environment, for a call that failed for want of a package or on a wrong version."""

import re
import threading
from dataclasses import replace

from kerneldiff.environments.environment import Environment, Site
from kerneldiff.environments.needs import package_of
from kerneldiff.environments.planner import Planner
from kerneldiff.errors import CouldNotCheck
from kerneldiff.worker.protocol import Outcome

# How code fails on a dependency that is older or newer than it knows.
_LACKS = re.compile(
    r"cannot import name '\w+' from '(\w+)"
    r"|No module named '(\w+)"
    r"|module '(\w+)[\w.]*' has no attribute"
    r"|(?:Attribute|Import)Error: (\w+)\.[\w.]+ (?:was|has been|is) (?:deprecated|removed)"
)


def blamed_module(outcome: Outcome) -> str:
    """The top-level module that lacks something, or is itself missing; or nothing."""
    if outcome.missing_module:
        return outcome.missing_module.partition(".")[0]
    found = _LACKS.search(f"{outcome.message} {outcome.gradient_message}")
    return "".join(found.groups("")) if found else ""


def noting_toolchain(outcome: Outcome, site: Site, used: Environment) -> Outcome:
    shared = site.environment.versions
    moved = [
        name for name, version in used.versions.items() if shared.get(name, version) != version
    ]
    if not moved:
        return outcome
    note = f"ran with the dependencies of its own date ({used.toolchain}): it fails on shared ones"
    return replace(outcome, notes=(*outcome.notes, note))


class Repairs:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._lock = threading.Lock()
        self._imports: dict[object, frozenset[str]] = {}
        self._extended: dict[object, Environment] = {}
        self._found: dict[object, Environment | None] = {}

    def note_sharing(self, site: Site, imports: frozenset[str]) -> None:
        """The site's environment was chosen for other releases too."""
        self._imports[_origin(site)] = imports

    def start_from(self, site: Site) -> Environment:
        """The site's environment, with the packages that its calls have missed so far."""
        return self._extended.get(_origin(site), site.environment)

    def better(self, site: Site, failed_in: Environment, outcome: Outcome) -> Environment | None:
        if failed_in.python:
            return None
        module = blamed_module(outcome)
        problem = (_origin(site), failed_in.key, module)
        with self._lock:
            if problem not in self._found:
                found = self._planner.extend(site.release, failed_in, module)
                if found and set(self.start_from(site).pins) <= set(found.pins):
                    self._extended[_origin(site)] = found
                self._found[problem] = found or self._own(site, failed_in, package_of(module))
            return self._found[problem]

    def _own(self, site: Site, failed_in: Environment, package: str) -> Environment | None:
        """What the release would get alone, if that has another version of the package."""
        imports = self._imports.get(_origin(site))
        if imports is None or package not in failed_in.versions:
            return None
        own = self._planner.plan([site.release], imports)[site.release]
        if isinstance(own, CouldNotCheck):
            return None
        had = failed_in.versions[package]
        return own if own.versions.get(package, had) != had else None


def _origin(site: Site) -> object:
    """The same for a release and its edited copies, but not for one moved to another's site."""
    return site.environment.key, site.release.requires, site.release.date
