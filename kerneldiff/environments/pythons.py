"""The interpreters on this machine. None is ever downloaded."""

import functools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from kerneldiff.environments.environment import Environment, Installation
from kerneldiff.environments.uv import list_pythons
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Options

_OLDEST_MINOR = 10  # What the worker needs.
_QUERY = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, site
packages = {}
if not sys.flags.no_site:
    from importlib.metadata import distributions
    for found in distributions():
        packages.setdefault(found.metadata["Name"] or "", found.version)
print("\\n" + json.dumps({
    "executable": sys.executable,
    "minor": sys.version_info[1],
    "prefixes": [sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix],
    "path": sys.path,
    "user_site": [entry for entry in sys.path if entry == site.USER_SITE],
    "packages": packages,
}))
"""
_listed: dict[str, dict[str, Path]] = {}  # By search path.


@dataclass(frozen=True)
class _Facts:
    executable: str  # Differs from what was run, if that is a wrapper.
    minor: int
    prefixes: list[str]
    path: list[str]
    user_site: list[str]
    packages: dict[str, str]


def installed_pythons(options: Options) -> dict[str, Path]:
    """By version, such as "3.12": this one, then those that uv finds."""
    # uv looks in neither store, and pyenv's shims fail for versions that are not selected.
    stores = (
        Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions"),
        Path(os.environ.get("RUNNER_TOOL_CACHE", "/opt/hostedtoolcache"), "Python"),
    )
    folders = [Path(f) for f in os.get_exec_path() if Path(f).is_absolute() and "shims" not in f]
    for store in stores:
        # Not those before 3.10, which uv would start on every run.
        folders += [*store.glob("3.[1-9][0-9]*/bin"), *store.glob("3.[1-9][0-9]*/*64/bin")]
    search_path = os.pathsep.join(map(str, folders))
    if search_path not in _listed:
        _listed[search_path] = list_pythons(f"cpython>=3.{_OLDEST_MINOR}", search_path, options)
    return _listed[search_path] | {f"3.{sys.version_info.minor}": Path(sys.executable).resolve()}


def suits(version: str, requires_python: str | None) -> bool:
    try:
        wanted = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
    return any(wanted.contains(f"{version}.{patch}") for patch in (0, 99))


def by_preference(versions: list[str], date: datetime | None) -> list[str]:
    """Our own and then the oldest, but last those that had no wheels yet at the date."""

    def order(version: str) -> tuple[bool, bool, int]:
        minor = int(version.partition(".")[2])
        had_wheels = datetime(2012 + minor, 2, 1, tzinfo=UTC)  # 3.12 came out in October 2023.
        too_new = date is not None and date < had_wheels
        return too_new, too_new or minor != sys.version_info.minor, minor

    return sorted(versions, key=order)


def given_environment(python: Path) -> Environment:
    """The environment of `--python`."""
    # Not resolved: the link would lead out of its virtual environment.
    python = Path(python if python.exists() else shutil.which(python) or python).absolute()
    if python.is_dir():
        python = python / "bin" / "python"
    try:
        facts = _ask(python, own_site=True)
    except CouldNotCheck as error:
        raise InputError(f"--python: {error}") from error
    if facts.minor < _OLDEST_MINOR:
        raise InputError(f"--python: {python} is Python 3.{facts.minor}; 3.10 or newer is needed")
    versions = {canonicalize_name(name): v for name, v in facts.packages.items() if name}
    if "numpy" not in versions:
        raise InputError(f"--python: {python} has no NumPy")
    pins = tuple(f"{name}=={version}" for name, version in sorted(versions.items()))
    return Environment(pins, f"3.{facts.minor}", python)


def installation(python: Path, packages: Path | None = None) -> Installation:
    """The interpreter with its own packages, or with only those in a folder."""
    facts = _ask(python, own_site=packages is None)
    parts = ("bin", "include", "lib", "lib64", "pyvenv.cfg")  # Not all: it may hold a pip.conf.
    readable = [Path(prefix, part) for prefix in dict.fromkeys(facts.prefixes) for part in parts]
    # Folders of installed packages, but not the projects that are installed as editable.
    readable += [Path(entry) for entry in facts.path if any(Path(entry).glob("*.dist-info"))]
    folders = (packages,) if packages else tuple(map(Path, facts.user_site))
    python = Path(facts.executable)
    return Installation(python, folders, (python, *readable, *folders), packages is None)


@functools.cache
def _ask(python: Path, own_site: bool) -> _Facts:
    command = [str(python), "-E", "-B", *([] if own_site else ["-S"]), "-c", _QUERY]
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=120, check=True
        )
        return _Facts(**json.loads(done.stdout.splitlines()[-1]))
    except OSError as error:
        raise CouldNotCheck(f"cannot run {python}: {error.strerror}") from error
    except (subprocess.SubprocessError, ValueError, TypeError, IndexError) as error:
        raise CouldNotCheck(f"{python} is not a working Python interpreter") from error
