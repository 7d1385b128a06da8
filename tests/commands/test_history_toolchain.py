"""Releases that need different versions of a dependency, in environments built for them."""

import os
import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

import kerneldiff
from tests.running.test_environments import (  # noqa: F401
    day,
    index,
    installing,
    no_pip_configuration,
)

SOURCE = """\
import lib


def by_toolchain(x): return x * lib.VERSION
def by_package(x): return x * {package}
def by_both(x): return x * {both}
"""
PROBE = """\
import numpy as np

def cases(): return {{"ones": {{"x": np.ones(4)}}}}
def expected(x): return x
def run(x):
    from scaling import {name}
    return {name}(x)
"""


@pytest.fixture(scope="module")
def settings(index, installing, tmp_path_factory):  # noqa: F811
    changed = SOURCE.format(package=2, both="lib.VERSION")
    releases = ((SOURCE.format(package=1, both=1), "1.0"), (changed, "2.0"), (changed, "1.0"))
    for number, (source, lib) in enumerate(releases, 1):
        files, requires = {"scaling.py": source}, ["numpy", f"lib=={lib}"]
        index.publish("scaling", str(number), files, requires, date=day(4, number), kind="wheel")
    folder = tmp_path_factory.mktemp("probes")
    for name in ("by_toolchain", "by_package", "by_both"):
        (folder / f"{name}.py").write_text(PROBE.format(name=name))
    return {
        "index_url": index.url,
        "find_links": installing.find_links,
        "cache": installing.cache,
        "probes": sorted(folder.iterdir()),
    }


def test_exchanging_the_toolchains_shows_who_did_it(settings):
    report = kerneldiff.history("scaling", **settings)
    assert {(d.entry, d.release, d.verdict): d.attribution for d in report.divergences} == {
        ("by_toolchain", "2", "introduced"): "toolchain",
        ("by_package", "2", "introduced"): "package",
        ("by_both", "2", "introduced"): "both",
        ("by_toolchain", "3", "fixed"): "toolchain",
        ("by_both", "3", "fixed"): "toolchain",
    }
    last = report.divergences[-1]
    assert last.notes[0] == "the dependencies that moved: lib 2.0 → 1.0"
    assert not last.causes


def test_diff_attributes_too_and_its_reproducer_runs_as_its_heading_says(settings, tmp_path):
    one_probe = settings | {"probes": settings["probes"][-1]}
    report = kerneldiff.diff("scaling", "1", "2", repro=tmp_path, **one_probe)
    assert [d.attribution for d in report.divergences] == ["toolchain"]

    (script,) = tmp_path.glob("*.py")
    lines = script.read_text().splitlines()
    failing, passing = (shlex.split(line[1:]) for line in lines if "uv run" in line)
    variables = {
        "PATH": os.environ["PATH"],
        "UV_INDEX_URL": settings["index_url"],
        "UV_FIND_LINKS": settings["find_links"][0],
        "UV_CACHE_DIR": str(tmp_path / "uv"),
        "UV_PYTHON": sys.executable,
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_NO_CONFIG": "1",
    }
    bad, good = (
        subprocess.run(
            [find_uv_bin(), *words[1:]], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        for words in (failing, passing)
    )
    assert "Not equal to tolerance" in bad.stderr
    assert good.returncode == 0, good.stderr
