"""One package's turn: what is new, what it shows, and which release is safe to move to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from kerneldiff.commands.watch import findings
from kerneldiff.commands.watch.checker import Checker, Comparison
from kerneldiff.commands.watch.config import Package
from kerneldiff.commands.watch.pins.dependency import Dependency
from kerneldiff.commands.watch.releases import all_releases, from_source, release_of, version_of
from kerneldiff.commands.watch.state import PackageState, Seen
from kerneldiff.errors import InputError
from kerneldiff.model import Report, Watched
from kerneldiff.sources import Listed


def watch_package(package: Package, dependency: Dependency | None, memory: PackageState) -> Watched:
    """Brings `memory` up to date."""
    listed = all_releases(package)
    notices: list[str] = []
    pinned = package.pin or (dependency and dependency.pinned)
    if dependency and dependency.source and not package.pin:
        pin = from_source(dependency.source, package.name, package.options)
        start = pinned = version_of(dependency, pin)
    elif pinned:
        pin, start = release_of(pinned, listed, package.name), pinned
    else:
        pin = _baseline(package, dependency, listed, memory)
        start = Version(pin.version)
        notices.append(f"No exact pin was found; releases are held against {pin.version}")
    later = [
        release
        for release in listed
        if (version := Version(release.version)) > start and version not in package.ignored
        if package.options.pre or not version.is_prerelease
    ]
    notices += _refresh(memory, pin, later, listed)

    checker = Checker(package, pin)
    offered = [release for release in later if not release.yanked]
    due = [release for release in offered if not memory.releases[release.version].reported]
    stuck = [r for r in due if memory.releases[r.version].stuck_on == checker.basis]
    reports, unchecked, still_unchecked = {}, [], []
    for release in sorted(due, key=stuck.__contains__):  # These must not use up the budget.
        outcome = checker.against_both(release, offered[: offered.index(release)])
        told = memory.releases[release.version].regressions
        if release in stuck and not outcome.report.complete and {*outcome.regressions} <= {*told}:
            still_unchecked.append(release.version)
            why = "".join(f": {item.why}" for item in outcome.report.skipped[:1])
            notices.append(f"{release.version} is still unchecked{why.rstrip('.')}")
            continue
        reports[release.version] = outcome.report
        if not _remember(memory, release, outcome, checker):
            unchecked.append(release.version)
    new = [release for release in due if release.version in reports]

    clean = None
    for release in reversed([r for r in offered if r.version not in unchecked + still_unchecked]):
        if memory.releases[release.version].basis != checker.basis:
            # The pin or the settings have changed. Its findings were reported once already.
            outcome = checker.against_pin(release)
            if not _remember(memory, release, outcome, checker):
                notices.append(f"{release.version} could not be checked against {pin.version}")
                continue
        standing = set(memory.releases[release.version].regressions) - package.accepted.keys()
        if not standing:
            clean = release
            break
        if release is offered[-1]:
            notices.append(f"The newest, {release.version}, regresses against {pin.version}")
    if clean:
        extent = memory.releases[clean.version].extent
        notices.append(f"{clean.version} against {pin.version}: {extent}")

    report = (
        final_report(package, [reports[r.version] for r in new], [pin, *later]) if new else None
    )
    return Watched(
        package=package.name,
        pin=pin.version if pinned else None,
        new_releases=tuple(release.version for release in new),
        unchecked=tuple(unchecked),
        still_unchecked=tuple(still_unchecked),
        newest_clean=clean.version if clean else None if pin.yanked else pin.version,
        notices=tuple(notices),
        report=report,
    )


def _baseline(
    package: Package, dependency: Dependency | None, listed: list[Listed], memory: PackageState
) -> Listed:
    """Without a pin: what an install would have taken when watching began."""
    if memory.since:
        earlier = [r for r in listed if Version(r.version) <= Version(memory.since)]
        return earlier[-1] if earlier else listed[0]
    offered = [r for r in listed if not r.yanked] or listed
    final = [r for r in offered if not Version(r.version).is_prerelease] or offered
    admitted = [
        r for r in final if not dependency or dependency.specifier.contains(r.version, True)
    ]
    if not admitted:
        raise InputError(f"No release of {package.name} is one that the project admits")
    memory.since = admitted[-1].version
    return admitted[-1]


def _refresh(
    memory: PackageState, pin: Listed, later: Sequence[Listed], listed: Sequence[Listed]
) -> Iterator[str]:
    """Note what has happened on the index to the releases that matter, and forget the others."""
    before, memory.releases = memory.releases, {}
    offered = {release.version for release in listed}
    for version in sorted(before.keys() - offered, key=Version):
        yield f"{version} is no longer on the index"
    for release in (pin, *later) if pin in listed else later:
        name = f"{release.version}, which you use," if release is pin else release.version
        now = Seen(fingerprint=release.fingerprint, yanked=release.yanked)
        seen = before.get(release.version)
        if release.yanked and (release is pin or not (seen and seen.yanked)):
            yield f"{name} was yanked"
        elif seen and seen.yanked and not release.yanked:
            yield f"{name} is no longer yanked"
        if seen and seen.fingerprint != release.fingerprint:
            yield f"The files of {name} have changed since the last run"
        elif seen:
            now = replace(seen, yanked=release.yanked)
        memory.releases[release.version] = now


def _remember(memory: PackageState, release: Listed, outcome: Comparison, checker: Checker) -> bool:
    if outcome.report.complete:
        memory.releases[release.version] = replace(
            memory.releases[release.version],
            reported=True,
            basis=checker.basis,
            regressions=outcome.regressions,
            extent=outcome.extent,
        )
    elif outcome.lasting and not memory.releases[release.version].reported:
        memory.releases[release.version] = replace(
            memory.releases[release.version],
            stuck_on=checker.basis,
            regressions=outcome.regressions,
        )
    return outcome.report.complete


def final_report(package: Package, reports: Sequence[Report], listed: Sequence[Listed]) -> Report:
    """`listed` begins with the pin."""
    report = findings.with_accepted(findings.joined(reports), package.accepted)
    report = replace(report, regime=package.options.regime, seed=package.options.seed)
    order = [release.version for release in listed]
    labels = ((info, info.version.partition(" with ")[0]) for info in report.releases)
    releases = [info for info, _ in sorted(labels, key=lambda pair: order.index(pair[1]))]
    return replace(
        report,
        command="diff",
        releases=tuple(releases),
        divergences=tuple(findings.each_once(report, order[0], package.fail_on)),
        fail_on=package.fail_on,
        notes=(*report.notes, *findings.how_to_accept(report, package.fail_on)),
    )
