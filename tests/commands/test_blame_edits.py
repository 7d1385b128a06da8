"""How a difference is split into edits."""

import importlib
import subprocess
import sys
from textwrap import dedent

import pytest

from kerneldiff.commands.blame.edits.counterparts import Counterparts
from kerneldiff.commands.blame.edits.edit import NEW, OLD
from kerneldiff.commands.blame.edits.patches import as_patch
from kerneldiff.commands.blame.edits.selection import ReachedEdits, reached_edits
from kerneldiff.commands.diff import read_pair
from kerneldiff.options import Options
from kerneldiff.sources.release.model import Release
from tests.commands.blame_edits_table import TABLE
from tests.support.fixtures import write_files

each_row = pytest.mark.parametrize(("old", "new", "places"), TABLE.values(), ids=TABLE)


def release(version, modules):
    modules = {"__init__": ""} | ({"main": modules} if isinstance(modules, str) else modules)
    files = {f"pkg/{name}.py": dedent(text).lstrip("\n").encode() for name, text in modules.items()}
    empty = Release(name="pkg", version=version, files={}, load=bytes)
    return empty.with_files(files, version)


def select(old, new):
    step = read_pair(release("1", old), release("2", new), Options())
    releases = Counterparts(step.old, step.new, step.static.moved)
    roots = [step.old.lookup("pkg.main.f")], [step.new.lookup("pkg.main.f")]
    return ReachedEdits(releases, reached_edits(releases, roots))


def contents(selection, side):
    own = selection.releases.codes[side].release
    return {path: own.read(path) for path in own.files}


@pytest.fixture
def evaluate(tmp_path_factory, monkeypatch):
    def run(files):
        with monkeypatch.context() as patch:
            patch.syspath_prepend(write_files(tmp_path_factory.mktemp("code"), files))
            try:
                return importlib.import_module("pkg.main").f(3.0)
            finally:
                for name in [name for name in sys.modules if name.partition(".")[0] == "pkg"]:
                    del sys.modules[name]

    return run


@each_row
def test_the_edits(old, new, places):
    shown = [edit.shown for edit in select(old, new).edits]
    assert sorted(f"{one.source.path[4:-3]}:{one.line}" for one in shown) == sorted(places)


@each_row
@pytest.mark.parametrize("base", [OLD, NEW])
def test_each_edit_runs_alone_and_all_give_the_other_release(old, new, places, base, evaluate):
    selection = select(old, new)
    files = contents(selection, base)
    for edit in selection.edits:
        assert isinstance(evaluate(files | selection.files(base, [edit])), int | float)
    wanted = evaluate(contents(selection, 1 - base))
    assert evaluate(files | selection.files(base, selection.edits)) == wanted
    assert (evaluate(files) != wanted) == bool(places)


@pytest.mark.parametrize("name", [name for name, row in TABLE.items() if row[2]])
def test_git_applies_the_patch(name, tmp_path):
    selection = select(*TABLE[name][:2])
    edited = selection.files(OLD, selection.edits)
    patch = as_patch(selection.releases.codes[OLD].release, edited)
    write_files(tmp_path, contents(selection, OLD))
    subprocess.run(["git", "apply", "-"], input=patch.encode(), cwd=tmp_path, check=True)
    assert {path: (tmp_path / path).read_bytes() for path in edited} == edited


def test_an_edit_brings_nothing_that_it_does_not_use():
    selection = select(
        "import os\n\n\ndef f(x):\n    y = x + 1\n    # Twice.\n    return y * 2\n",
        "import os\nfrom math import e, pi\n\n\ndef f(x):\n    y = x + e\n    return y * pi\n",
    )
    assert selection.files(OLD, selection.edits[1:]) == {
        "pkg/main.py": b"import os\nfrom math import pi\n\n\ndef f(x):\n    y = x + 1\n"
        b"    return y * pi\n"
    }


def test_an_optional_parameter_does_not_drag_its_callers_along():
    selection = select(
        "def g(x):\n    return x\ndef f(x):\n    return g(x)\n",
        "def g(x, k=2):\n    return x * k\ndef f(x):\n    return g(x, k=3)\n",
    )
    header, body, call = selection.edits
    assert selection.closure(OLD, [body]) == {header, body}
    assert selection.closure(OLD, [call]) == {header, call}
    assert selection.closure(NEW, [call]) == {call}
    assert selection.closure(NEW, [header]) == {header, body, call}


def test_syntax_newer_than_the_host_is_split_and_kept():
    source = "def f[T](x: T):\n    y = x + {}\n    return y\n"
    selection = select(source.format(1), source.format(2))
    assert [edit.shown.line for edit in selection.edits] == [2]
    assert selection.files(OLD, selection.edits) == {"pkg/main.py": source.format(2).encode()}
