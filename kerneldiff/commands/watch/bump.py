"""A pull request that moves a pin: the version before it, against the version after."""

import os
from pathlib import Path

from kerneldiff.commands.watch.checker import Checker
from kerneldiff.commands.watch.config import Package
from kerneldiff.commands.watch.package import all_releases, final_report, release_of
from kerneldiff.commands.watch.pins import Dependency, Read
from kerneldiff.model import Watched
from kerneldiff.sources import GitFailed, Repository
from kerneldiff.support import decode


def reader_at(folder: Path, revision: str) -> Read:
    """Reads the project's files as they were at a git revision."""
    repository = Repository(folder, folder.resolve().name)
    commit = repository.resolve(revision)

    def read(path: Path) -> str | None:
        try:
            name = f"{commit}:./{os.path.relpath(path, folder)}"
            return decode(os.fsencode(repository.git("cat-file", "blob", name)))
        except GitFailed:
            return None

    return read


def check_bump(package: Package, before: Dependency | None, after: Dependency | None) -> Watched:
    old, new = (dependency.pinned if dependency else None for dependency in (before, after))
    if old is None or new is None or old == new:
        side = "the base revision" if new else "the project"
        why = f"The pin stays at {new}" if old and new else f"There is no exact pin in {side}"
        return Watched(package=package.name, pin=str(new) if new else None, notices=(why,))
    listed = all_releases(package)
    pin, release = (release_of(version, listed, package.name) for version in (old, new))
    outcome = Checker(package, pin).against_pin(release)
    report = final_report(package, [outcome.report], listed if old < new else listed[::-1])
    clean = report.complete and not set(outcome.regressions) - package.accepted.keys()
    notices = [f"The pin moves from {pin.version} to {release.version}"]
    notices += [f"{release.version} was yanked"] * release.yanked
    notices += [f"{release.version}: {outcome.extent}"] * report.complete
    return Watched(
        package=package.name,
        pin=release.version,
        new_releases=(release.version,),
        unchecked=() if report.complete else (release.version,),
        newest_clean=release.version if clean and not release.yanked else pin.version,
        notices=tuple(notices),
        report=report,
    )
