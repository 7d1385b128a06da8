"""kerneldiff as a user installs it, away from this checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.running.scenario import command, sample_index, verdicts
from tests.support.repository import commit, git

ROOT = Path(__file__).parents[1]
SHIPPED = ("kerneldiff", "rules")


def pip(python, action, *arguments):
    flags = ["--no-deps", "--no-cache-dir", "--disable-pip-version-check", "--quiet"]
    if find_spec("hatchling"):
        flags += ["--no-build-isolation", "--no-index"]
    subprocess.run([python, "-m", "pip", action, *flags, *arguments], check=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as it would be if it were committed now."""
    folder = tmp_path_factory.mktemp("repository")
    for path in ROOT.iterdir():
        if path.name in SHIPPED:
            shutil.copytree(path, folder / path.name, ignore=shutil.ignore_patterns("__pycache__"))
        elif path.is_file() and path.name != ".git":
            shutil.copy(path, folder)
    commit(folder, {})
    return folder


@pytest.mark.parametrize("form", ["wheel", "git URL"])
def test_an_installed_copy_is_whole_and_does_the_main_job(form, repository, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    # Our dependencies, but not our editable install: a folder named here has its .pth ignored.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    source = f"git+{repository.as_uri()}"
    if form == "wheel":
        pip(sys.executable, "wheel", "--wheel-dir", tmp_path, repository)
        (source,) = tmp_path.glob("kerneldiff-*.whl")
    pip(tmp_path / "venv/bin/python", "install", "--ignore-installed", "--no-compile", source)

    tracked = git(repository, "ls-files", *SHIPPED).splitlines()
    places = [packages / "kerneldiff" / path.removeprefix("kerneldiff/") for path in tracked]
    assert places
    assert [place for place in places if not place.is_file()] == []

    with sample_index() as index:
        arguments = [tmp_path / "venv/bin/kerneldiff", *command(index.url)]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert verdicts(report) == ["introduced"]
    assert "cast" in {change["family"] for change in report["changes"]}
