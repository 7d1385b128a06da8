"""A pull request that moves a pin: the version before it, against the version after."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneldiff.commands.watch.checker import Checker
from kerneldiff.commands.watch.config import Package
from kerneldiff.commands.watch.package import final_report
from kerneldiff.commands.watch.pins.dependency import Dependency, choose
from kerneldiff.commands.watch.releases import all_releases, from_source, release_of
from kerneldiff.model import Watched
from kerneldiff.sources import Listed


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


def check_bump(package: Package, move: PinMove) -> Watched:
    before, after = move.before, move.after
    if not (before and before.exact and after and after.exact):
        exact = bool(after and after.exact)
        why = f"There is no exact pin in {'the base revision' if exact else 'the project'}"
        pinned = str(after.pinned) if after and after.pinned else None
        return Watched(package=package.name, pin=pinned, notices=(why,))
    if not move.moved:
        stays = _releases(package, after)[0].version if after.source else str(after.pinned)
        return Watched(package=package.name, pin=stays, notices=(f"The pin stays at {stays}",))
    pin, release = _releases(package, before, after)
    outcome = Checker(package, pin).against_pin(release)
    report = final_report(package, [outcome.report], [pin, release])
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


def _releases(package: Package, *pins: Dependency) -> list[Listed]:
    listed = [] if all(pin.source for pin in pins) else all_releases(package)

    def release(pin: Dependency) -> Listed:
        if pin.source:
            return from_source(pin.source, package.name, package.options)
        assert pin.pinned
        return release_of(pin.pinned, listed, package.name)

    return [release(pin) for pin in pins]
