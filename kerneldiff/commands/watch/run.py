"""One run of `watch`, over every configured package."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from kerneldiff.commands.watch.bump import TOOLCHAIN, check_bump, moves, toolchain_moves
from kerneldiff.commands.watch.checker import not_checked
from kerneldiff.commands.watch.config import Config, Package, load_config
from kerneldiff.commands.watch.package import watch_package
from kerneldiff.commands.watch.pins.dependency import Dependency, choose
from kerneldiff.commands.watch.pins.reading import ProjectFiles
from kerneldiff.commands.watch.state import DamagedState, PackageState, read_state, write_state
from kerneldiff.errors import KerneldiffError
from kerneldiff.model import Report, Watched
from kerneldiff.options import Options
from kerneldiff.support import temporary_file


def watch_upstream(
    options: Options,
    *,
    config: Path | None = None,
    state: Path | None = None,
    base: str | None = None,
    deliver: Callable[[Report], None] | None = None,
) -> Report:
    """Check the releases that are new since the last run, or with `base` the pins that moved.

    Releases are marked as seen only after `deliver` has returned, so that a run that is killed
    loses no report. What it had measured is in the cache.
    """
    settings = load_config(config, options)
    folder = settings.path.parent
    names = [*(package.name for package in settings.packages), *TOOLCHAIN]
    dependencies = ProjectFiles.on_disk(folder).dependencies(settings.pins, names)
    before = (
        ProjectFiles.at_revision(folder, base).dependencies(settings.pins, names) if base else []
    )
    state = state or settings.state
    memories, notes = ({}, ()) if base else _recall(state)

    watched = []
    for package in settings.packages:
        if base:
            found = moves(before, dependencies, package.name)
            beneath = toolchain_moves(before, dependencies)
            turns = [(move.after, partial(check_bump, package, move, beneath)) for move in found]
        else:
            pin = choose(dependencies, package.name)
            turns = [(pin, partial(_watch_and_remember, package, pin, memories))]
        watched += [_anchored(_contained(turn, package), package, d, settings) for d, turn in turns]
    report = Report(
        command="watch",
        package=", ".join(package.name for package in settings.packages),
        static=all(package.options.static for package in settings.packages),
        complete=all(item.report is None or item.report.complete for item in watched),
        watched=tuple(watched),
        fail_on=settings.fail_on,
        notes=notes,
    )
    if deliver:
        deliver(report)
    if not base:
        write_state(state, memories)
    return report


def _recall(path: Path) -> tuple[dict[str, PackageState], tuple[str, ...]]:
    with temporary_file(path.parent):
        pass  # A state that cannot be saved should not come to light after an hour's work.
    try:
        return read_state(path), ()
    except DamagedState:
        return {}, (f"{path} was damaged and has been started afresh; releases may repeat",)


def _watch_and_remember(
    package: Package, dependency: Dependency | None, memories: dict[str, PackageState]
) -> Watched:
    memory = copy.deepcopy(memories.get(package.name, PackageState()))
    watched = watch_package(package, dependency, memory)
    memories[package.name] = memory
    return watched


def _contained(turn: Callable[[], Watched], package: Package) -> Watched:
    """One package's failure, even a fault of ours, must not hide the others' findings."""
    try:
        return turn()
    except Exception as error:
        if not isinstance(error, KerneldiffError):
            if os.environ.get("KERNELDIFF_DEBUG"):
                raise
            error = KerneldiffError(f"internal error, {type(error).__name__}: {error}")
        report = not_checked(package.name, package.name, error, package.options.static)
        return Watched(package=package.name, report=replace(report, fail_on=package.fail_on))


def _anchored(
    watched: Watched, package: Package, dependency: Dependency | None, settings: Config
) -> Watched:
    """On the line that a bump would edit; without one, on the configuration."""
    if dependency and not package.pin:
        path, line = dependency.path, dependency.line
    else:
        path, line = settings.path, 1
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return replace(
        watched,
        pin_path=Path(os.path.relpath(path)).as_posix(),
        pin_line=line,
        working_folder="/".join(here.relative_to(root).parts),
    )
