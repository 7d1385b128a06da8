"""A Python with PyTorch and Triton, built as for a release and kept between test runs."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from kerneldiff.environments.installing import install
from kerneldiff.errors import CouldNotCheck
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.sources.release.model import Release

HOME = Path(__file__).resolve().parents[2] / ".test-cache" / "torch"
PACKAGES = ("torch", "triton", "pytest")
PYTHON = HOME / "venv" / "bin" / "python"


def torch_python():
    """For `--python`. Skips the test where PyTorch is not to be had."""
    if why := _obstacle():
        pytest.skip(f"needs PyTorch and Triton: {why}")
    return PYTHON


@functools.cache
def _obstacle():
    ready = HOME / "-".join(PACKAGES)
    with FileLock(HOME / "lock"):
        if not (ready.exists() and PYTHON.exists() and Path(ready.read_text()).is_dir()):
            try:
                ready.write_text(str(_build(PYTHON)))
            except CouldNotCheck as error:
                return str(error)
    return None


def _build(python):
    options = Options(cache=HOME / "cache")
    with Runner(options) as runner:
        (site,) = runner.prepare([release_of({})], frozenset(PACKAGES))
    if isinstance(site, Skipped):
        raise CouldNotCheck(site.why)
    if "triton" not in site.environment.versions:
        raise CouldNotCheck("Triton has no wheel for this machine")
    if "+cpu" not in site.environment.versions["torch"]:
        raise CouldNotCheck(
            "pip's sources offer no CPU build of PyTorch, and a CUDA build takes several GB; "
            "name one in PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL"
        )
    installed = install(site.environment, options)
    (packages,) = installed.site_folders
    folder = python.parents[1]
    subprocess.run([installed.python, "-m", "venv", "--clear", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "packages.pth").write_text(str(packages))
    # Workers may not write bytecode, and compiling PyTorch takes longer than most tests.
    writing = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    imports = "import torch._dynamo, triton.runtime.interpreter, triton.testing"
    subprocess.run([python, "-c", imports], env=writing, check=True)
    return packages


def release_of(files, version="1.0"):
    empty = Release(
        name="sample", version=version, files={}, load=bytes, requires=("torch", "triton")
    )
    return empty.with_files(files, version)
