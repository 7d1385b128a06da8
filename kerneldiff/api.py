"""The public functions: one for each command. Each imports only what it needs."""

import difflib
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args

from kerneldiff.errors import CouldNotCheck as CouldNotCheck
from kerneldiff.errors import InputError as InputError
from kerneldiff.errors import KerneldiffError as KerneldiffError
from kerneldiff.judging import exit_code as exit_code
from kerneldiff.model import Regime
from kerneldiff.model import Report as Report
from kerneldiff.options import Device, Numerics, Options, Progress
from kerneldiff.report import render as render

if TYPE_CHECKING:
    from kerneldiff.commands import RecordedJob
    from kerneldiff.sources import Area, Release
    from kerneldiff.static import Rule

Location = str | os.PathLike[str]
MOST_RECORDED = 400


class Settings(TypedDict, total=False):
    """The keyword options of every command. None stands for the default."""

    static: bool
    only: str | Iterable[str] | None
    path: str | None
    rules: Location | Iterable[Location]
    probes: Location | Iterable[Location]
    workload: Location | None
    calls: Location | None
    tests: Location | None
    device: Device
    numerics: Numerics
    python: Location | None
    build: bool
    old_with: str | Iterable[str]
    new_with: str | Iterable[str]
    index_url: str | None
    find_links: Location | Iterable[Location]
    offline: bool
    pre: bool
    seed: int | None
    regime: str | None
    min_coverage: float | None
    budget: float | None
    timeout: float | None
    memory: float | None
    jobs: int | None
    sandbox: bool
    scheduler: str | None
    repro: Location | None
    skeletons: Location | None
    cache: Location | None
    progress: Progress | None
    notice: Progress | None


def diff(*sources: Location, patch: Location | None = None, **settings: Unpack[Settings]) -> Report:
    """What changed between two releases, and what it does to the results."""
    options = _options(settings)
    from concurrent.futures import ThreadPoolExecutor

    from kerneldiff.sources import resolve_pair

    with ThreadPoolExecutor(1) as thread:
        comparison = thread.submit(_comparison)
        old, new = resolve_pair(_texts(sources), options, _path(patch))
    return comparison.result()(old, new, options)


def _comparison() -> Callable[["Release", "Release", Options], Report]:
    """Loading LibCST and the rules takes as long as unpacking two releases."""
    from kerneldiff.commands import compare
    from kerneldiff.static import load_rules

    load_rules()
    return compare


def blame(
    *sources: Location, patch: Location | None = None, **settings: Unpack[Settings]
) -> Report:
    """`diff`, plus the smallest set of edits proven by experiment to cause each divergence."""
    options = _options(settings)
    if options.static:
        raise InputError("blame proves causes by running kernels; for --static, use diff")
    from kerneldiff.commands import prove_causes
    from kerneldiff.sources import resolve_pair

    return prove_causes(*resolve_pair(_texts(sources), options, _path(patch)), options)


def check(*source: Location, patch: Location | None = None, **settings: Unpack[Settings]) -> Report:
    """One release, folder or file: its guards, and its kernels against the oracle."""
    options = _options(settings)
    from kerneldiff.commands import check_release
    from kerneldiff.sources import resolve_one

    return check_release(resolve_one(_texts(source), options, _path(patch)), options)


def history(
    package: Location,
    *,
    start: str | None = None,
    end: str | None = None,
    tags: bool = False,
    **settings: Unpack[Settings],
) -> Report:
    """Which release introduced, worsened, masked or fixed each divergence."""
    options = _options(settings)
    from kerneldiff.commands import trace_history

    return trace_history(os.fspath(package), options, start, end, tags)


def locate(
    package: Location,
    patch: Location,
    *,
    start: str | None = None,
    end: str | None = None,
    tags: bool = False,
    **settings: Unpack[Settings],
) -> Report:
    """Which release first shipped each hunk of a patch, and which one dropped it."""
    options = _options(settings)
    from kerneldiff.commands import locate_hunks

    return locate_hunks(os.fspath(package), Path(patch), options, start, end, tags)


def audit(
    *sources: Location,
    changelog: Location | None = None,
    patch: Location | None = None,
    start: str | None = None,
    end: str | None = None,
    tags: bool = False,
    **settings: Unpack[Settings],
) -> Report:
    """A numerical changelog, and upstream's claims held against it.

    Of a pair, as `diff`; or, given a package alone, of a range of releases, as `history`.
    """
    options = _options(settings)
    from kerneldiff.commands import audit_pair, audit_range

    if len(sources) == 1 and patch is None:
        return audit_range(os.fspath(sources[0]), options, start, end, tags, _path(changelog))
    if start or end or tags:
        raise InputError("--from, --to and --tags go with a package alone, not with two releases")
    return audit_pair(_texts(sources), options, _path(patch), _path(changelog))


def watch(
    *,
    config: Location | None = None,
    state: Location | None = None,
    base: str | None = None,
    deliver: Callable[[Report], None] | None = None,
    **settings: Unpack[Settings],
) -> Report:
    """The upstream releases that are new since the last run, or with `base` the pins that moved.

    Releases are marked as seen only after `deliver` has returned.
    """
    options = _options(settings)
    from kerneldiff.commands import watch_upstream

    return watch_upstream(
        options, config=_path(config), state=_path(state), base=base, deliver=deliver
    )


def init_watch(*, config: Location | None = None, **settings: Unpack[Settings]) -> Path:
    """Writes a configuration for `watch` from the project's dependencies, and returns its path."""
    options = _options(settings)
    from kerneldiff.commands import init_config

    return init_config(options, _path(config))


def record(
    *packages: str,
    command: Sequence[str],
    output: Location,
    values: bool = False,
    limit: int = MOST_RECORDED,
) -> "RecordedJob":
    """Runs the command, and writes its distinct calls into these packages to a file for `calls`."""
    if not packages or not command or isinstance(command, str):
        raise InputError("Expected PACKAGE... -o FILE -- COMMAND, with the command as its words")
    if limit < 1:
        raise InputError(f"--limit must be a number above 0, not {limit}")
    if Path(output).is_dir():
        raise InputError(f"--output: {output} is a folder")
    require_writable_folder(Path(output).parent, "--output")
    from kerneldiff.commands import record_job

    return record_job(packages, command, Path(output), values, limit)


def rules(name: str | None = None, **settings: Unpack[Settings]) -> tuple["Rule", ...]:
    """Every rule; or the one of this name, or else those of this family."""
    from kerneldiff.static import load_rules

    options = _options(settings)
    known = load_rules(options.rules)
    if options.rules:
        from kerneldiff.static import check_own_rules

        check_own_rules(options)
    if name is None:
        return known
    named = tuple(rule for rule in known if rule.name == name)
    if found := named or tuple(rule for rule in known if rule.family == name):
        return found
    nearest = difflib.get_close_matches(name, [rule.name for rule in known], n=1)
    hint = f"did you mean {nearest[0]}?" if nearest else "`kerneldiff rules` lists them"
    raise InputError(f"there is no rule {name!r}: {hint}")


def cache(**settings: Unpack[Settings]) -> list["Area"]:
    """The size of each area of the cache."""
    from kerneldiff.sources import cache_usage

    return cache_usage(_options(settings))


def prune_cache(
    *, older_than_days: float | None = None, **settings: Unpack[Settings]
) -> list["Area"]:
    """Removes what has not been used for that long, or everything, and returns what went."""
    from kerneldiff.sources import prune_cache

    return prune_cache(_options(settings), older_than_days)


def load(path: Location) -> Report:
    """A report that was saved as JSON, by this release of kerneldiff or an earlier one."""
    from kerneldiff.report import load_report

    return load_report(Path(path))


def _texts(values: Location | Iterable[Location]) -> list[str]:
    several = [values] if isinstance(values, str | os.PathLike) else values
    return [os.fspath(value) for value in several]


def _path(value: Location | None) -> Path | None:
    return None if value is None else Path(value)


def _options(settings: Settings) -> Options:
    if unknown := settings.keys() - {field.name for field in fields(Options)}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    values: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    for name in values.keys() & {"python", "repro", "skeletons", "workload", "calls"}:
        values[name] = Path(values[name])
    for name in values.keys() & {"rules", "probes"}:
        values[name] = tuple(map(Path, _texts(values[name])))
    if "tests" in values:
        values["tests"] = os.fspath(values["tests"])
    if "cache" in values:
        values["cache"] = Path(values["cache"]).absolute()
    for name in ("find_links", "old_with", "new_with"):
        values[name] = tuple(_texts(values.get(name, ())))
    values["only"] = tuple(filter(None, _texts(values.get("only", ()))))
    if (regime := values.get("regime", Regime.EXTREME)) not in list(Regime):
        raise InputError(f"--regime must be one of {', '.join(Regime)}, not {regime!r}")
    values["regime"] = Regime(regime)
    options = Options(**values)
    _validate(options)
    return options


def _validate(options: Options) -> None:
    """Refuses what would otherwise fail only after the downloads."""
    for name in ("budget", "timeout", "memory", "jobs"):
        value = getattr(options, name)
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name} must be a number above 0, not {value:g}")
    if not 0 <= (options.min_coverage or 0) <= 100:
        raise InputError(f"--min-coverage is a percentage, not {options.min_coverage:g}")
    if not 0 <= options.seed < 1 << 31:
        raise InputError(f"--seed must be a whole number from 0 to 2147483647, not {options.seed}")
    for name, kind in (("device", Device), ("numerics", Numerics)):
        if (value := getattr(options, name)) not in get_args(kind):
            raise InputError(f"--{name} must be one of {', '.join(get_args(kind))}, not {value!r}")
    for probe in options.probes:
        if not probe.is_file():
            raise InputError(f"--probe: there is no file {probe}")
    for name in ("workload", "calls"):
        if (file := getattr(options, name)) and not file.is_file():
            raise InputError(f"--{name}: there is no file {file}")
        if file and options.static:
            raise InputError(f"--{name} runs kernels, and --static runs nothing")
    if options.calls:
        from kerneldiff.engine import read_recording

        read_recording(options.calls)
    tests = options.tests or "none"
    if tests != "none" and ":" not in tests and not Path(tests).is_dir():
        raise InputError(f"--tests takes a folder, a git URL or none, and {tests} is no folder")
    for name in ("repro", "skeletons"):
        if (folder := getattr(options, name)) is not None:
            require_writable_folder(folder, f"--{name}")


def require_writable_folder(folder: Path, flag: str) -> None:
    """The folder can be written to, or made. Makes nothing."""
    nearest = next(p for p in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(p))
    if not nearest.is_dir():
        raise InputError(f"{flag}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{flag}: no permission to write in {nearest}")
