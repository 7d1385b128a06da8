"""Puts an environment on disk: a folder of packages, for an interpreter that is installed."""

import hashlib
import os
import shutil
from pathlib import Path

from filelock import FileLock

from kerneldiff.environments.environment import Environment, Installation
from kerneldiff.environments.pythons import given_environment, installation, installed_pythons
from kerneldiff.environments.uv import UvFailed, forget_wheels, uv_pip
from kerneldiff.errors import CouldNotCheck
from kerneldiff.options import Options
from kerneldiff.support import mark_used, read_record, temporary_name, write_record, writing_to


def install(environment: Environment, options: Options) -> Installation:
    if environment.python:
        if given_environment(environment.python).key != environment.key:
            raise CouldNotCheck(f"{environment.python} has other packages on this machine")
        return installation(environment.python)
    python = installed_pythons(options).get(environment.python_version)
    if python is None:
        raise CouldNotCheck(f"Python {environment.python_version} is not installed")
    entry = options.cache.absolute() / "environments-v1" / environment.key
    packages, stamp = entry / "site-packages", entry / "stamp"
    with writing_to(entry):
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            recorded = read_record(stamp)
            if not packages.is_dir() or recorded != _contents(packages):
                _unpack(environment, packages, python, options)
                if recorded and recorded != _contents(packages):
                    # The files are links into uv's cache, which is then damaged too.
                    forget_wheels(environment.versions, options)
                    _unpack(environment, packages, python, options)
                write_record(stamp, _contents(packages))
    mark_used(entry)
    return installation(python, packages)


def _unpack(environment: Environment, packages: Path, python: Path, options: Options) -> None:
    megabytes = round(environment.download / 1e6)
    size = f", up to {megabytes:,} MB to download" if megabytes else ""
    options.progress(f"Installing {environment.toolchain} ({len(environment.pins)} packages{size})")
    for leftover in packages.parent.glob("*/"):
        shutil.rmtree(leftover, ignore_errors=True)
    draft = temporary_name(packages.parent)  # The uv of a killed run may still write into its own.
    try:
        arguments = ["install", "--no-deps", "--target", str(draft), "-r", "-"]
        uv_pip(arguments, environment.pins, python, options)
    except UvFailed as error:
        raise CouldNotCheck(f"its environment could not be installed: {error}") from error
    draft.rename(packages)


def _contents(packages: Path) -> str:
    """Changes when a file is lost or cut short, but not when it is installed elsewhere."""
    sizes = []
    folders = [str(packages)]
    while folders:
        for entry in os.scandir(folders.pop()):
            if not entry.is_dir(follow_symlinks=False):
                sizes.append(f"{entry.name} {entry.stat(follow_symlinks=False).st_size}")
            elif entry.name not in ("__pycache__", "bin") and not entry.name.endswith("-info"):
                folders.append(entry.path)
    return hashlib.sha256(os.fsencode("\n".join(sorted(sizes)))).hexdigest()
