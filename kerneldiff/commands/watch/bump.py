"""A pull request that moves a pin: the version before it, against the version after."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from kerneldiff.commands.watch.checker import Checker
from kerneldiff.commands.watch.config import Package
from kerneldiff.commands.watch.package import final_report
from kerneldiff.commands.watch.pins.dependency import Dependency, choose
from kerneldiff.commands.watch.releases import all_releases, from_source, release_of
from kerneldiff.model import Watched
from kerneldiff.sources import Listed, Release, parse_requirement

TOOLCHAIN = ("jax", "jaxlib", "torch", "triton")


@dataclass(frozen=True)
class PinMove:
    before: Dependency | None
    after: Dependency | None

    @property
    def moved(self) -> bool:
        old, new = self.before and self.before.exact, self.after and self.after.exact
        return bool(old and new and old != new)


def moves(before: Sequence[Dependency], after: Sequence[Dependency], name: str) -> list[PinMove]:
    """Each distinct move, since files may differ; or else the pin as it stands."""
    whole = PinMove(choose(before, name), choose(after, name))
    by_file = [
        PinMove(*(choose((d for d in side if d.path == path), name) for side in (before, after)))
        for path in dict.fromkeys(d.path for d in after if d.name == name)
    ]
    distinct: dict[object, PinMove] = {}
    for move in (whole, *by_file):
        if move.before and move.after and move.moved:
            distinct.setdefault((move.before.exact, move.after.exact), move)
    return list(distinct.values()) or [whole]


def toolchain_moves(
    before: Sequence[Dependency], after: Sequence[Dependency]
) -> dict[str, tuple[str, str]]:
    """The frameworks whose pins move, each with its old and new requirement."""
    found = {}
    for name in TOOLCHAIN:
        old, new = (one and one.pinned for one in (choose(before, name), choose(after, name)))
        if old and new and old != new:
            found[name] = f"{name}=={old}", f"{name}=={new}"
    return found


def _runs_on(release: Release, framework: str) -> bool:
    module = framework.removesuffix("lib")
    required = filter(None, map(parse_requirement, release.requires))
    statement = re.compile(rf"^\s*(import|from) +{module}\b".encode(), re.MULTILINE)
    sources = (release.read(path) for path in release.files if path.endswith(".py"))
    declared = any(canonicalize_name(one.name) == module for one in required)
    return release.name != module and (declared or any(map(statement.search, sources)))


def _on_toolchains(
    package: Package, pin: Dependency, beneath: Mapping[str, tuple[str, str]]
) -> Package:
    """Each side runs on its own revision's frameworks, unless the user has chosen others."""
    options = package.options
    if not beneath or options.static or options.python or options.old_with or options.new_with:
        return package
    release = _releases(package, pin)[0].fetch()
    used = [pins for name, pins in beneath.items() if _runs_on(release, name)]
    old, new = (tuple(pins[side] for pins in used) for side in (0, 1))
    return replace(package, options=replace(options, old_with=old, new_with=new))


def check_bump(package: Package, move: PinMove, beneath: Mapping[str, tuple[str, str]]) -> Watched:
    """`beneath` is from `toolchain_moves`."""
    before, after = move.before, move.after
    if not (before and before.exact and after and after.exact):
        exact = bool(after and after.exact)
        why = f"There is no exact pin in {'the base revision' if exact else 'the project'}"
        pinned = str(after.pinned) if after and after.pinned else None
        return Watched(package=package.name, pin=pinned, notices=(why,))
    configured, package = package, _on_toolchains(package, after, beneath)
    toolchain_moved = package.options != configured.options
    if not (move.moved or toolchain_moved):
        stays = _releases(package, after)[0].version if after.source else str(after.pinned)
        return Watched(package=package.name, pin=stays, notices=(f"The pin stays at {stays}",))
    pin, release = _releases(package, before, after)
    outcome = Checker(package, pin).against_pin(release)
    report = final_report(package, [outcome.report], [pin, release])
    clean = report.complete and not set(outcome.regressions) - package.accepted.keys()
    step = f"moves from {pin.version} to" if move.moved else "stays at"
    notices = [f"The pin {step} {release.version}"]
    if toolchain_moved:
        old, new = (", ".join(one) for one in (package.options.old_with, package.options.new_with))
        notices.append(f"It runs on {new}, in place of {old}")
    notices += [f"{release.version} was yanked"] * release.yanked
    notices += [f"{release.version}: {outcome.extent}"] * report.complete
    return Watched(
        package=package.name,
        pin=release.version,
        new_releases=(release.version,) if move.moved else (),
        unchecked=() if report.complete else (release.version,),
        newest_clean=release.version if clean and not release.yanked else pin.version,
        notices=tuple(notices),
        report=report,
    )


def _releases(package: Package, *pins: Dependency) -> list[Listed]:
    listed = [] if all(pin.source for pin in pins) else all_releases(package)

    def release(pin: Dependency) -> Listed:
        if pin.source:
            return from_source(pin.source, package.name, package.options)
        assert pin.pinned
        return release_of(pin.pinned, listed, package.name)

    return [release(pin) for pin in pins]
