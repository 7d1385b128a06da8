"""What `blame` concludes, on small NumPy packages that a probe calls."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import kerneldiff
from kerneldiff.model import Finding, Verdict
from tests.support.fixtures import write_files

PROBE = """
import numpy as np

def cases():
    return {"ramp": {"x": np.linspace(1, 2, 16, dtype=np.float32)}}

def run(x):
    from pkg.main import double
    return double(x)
"""
EXPECTED = "\ndef expected(x):\n    return 2.0 * x\n"


@pytest.fixture
def blame(tmp_path):
    """Text alone is main.py, and line 1 is its first. Returns the probe's one divergence."""

    def run(old, new, probe=PROBE + EXPECTED, **settings):
        for name, given in (("old", old), ("new", new)):
            files = {"__init__.py": ""} | ({"main.py": given} if isinstance(given, str) else given)
            texts = {f"pkg/{path}": dedent(text).lstrip("\n") for path, text in files.items()}
            write_files(tmp_path / name, texts)
        write_files(tmp_path, {"probe.py": probe})
        sources = tmp_path / "old", tmp_path / "new"
        settings |= {"probes": tmp_path / "probe.py", "python": Path(sys.executable)}
        [found] = kerneldiff.blame(*sources, **settings).divergences
        return found

    return run


def findings(divergence):
    return sorted((cause.line, cause.finding, cause.proven) for cause in divergence.causes)


def doubled(folder, patch):
    """What the package makes of 3 once the patch is applied."""
    subprocess.run(["git", "apply", "-"], input=patch.encode(), cwd=folder, check=True)
    command = [sys.executable, "-S", "-c", "from pkg.main import double; print(double(3.0))"]
    return float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


def steps(*values):
    lines = "".join(f"    x = x * {value}\n" for value in values)
    return f"def double(x):\n{lines}    return x\n"


def test_a_fix_is_found_in_a_moved_function_and_backported(blame, tmp_path):
    body = """
        def {name}(x):
            half = x / 2
            quarter = half / 2
            for _ in range(2):
                x = x + {term}
            return x
        """
    old = dedent(body.format(name="_grow", term="quarter")) + "def double(x):\n    return _grow(x)"
    new = {
        "main.py": "from .core import grow\ndef double(x):\n    return grow(x) + 0\n",
        "core.py": "from .sizes import PARTS"
        + dedent(body.format(name="grow", term="quarter * PARTS")),
        "sizes.py": "PARTS = 2\n",
    }
    found = blame(old, new)
    [cause] = found.causes
    assert found.verdict is Verdict.FIXED
    assert (cause.path, cause.function, cause.line) == ("pkg/core.py", "grow", 6)
    assert (cause.proven, cause.finding) == (True, Finding.CAUSE)
    assert "PARTS" in cause.summary
    assert [one.function for one in found.cleared] == ["double"]
    assert doubled(tmp_path / "old", found.patch) == 6


def test_edits_that_crash_apart_are_not_blamed(blame, tmp_path):
    source = """
        def pack(x):
            return {{"{key}": x}}
        def scale(x):
            return x * {factor}
        def double(x):
            return scale(pack(x)["{key}"])
        """
    found = blame(source.format(key="a", factor="2"), source.format(key="b", factor="len('abc')"))
    assert findings(found) == [(4, Finding.CAUSE, True)]
    assert doubled(tmp_path / "new", found.patch) == 6


def test_two_regressions_that_each_suffice(blame):
    found = blame(steps(2, 1), steps(3, 1.2))
    assert findings(found) == [(2, Finding.CAUSE, True), (3, Finding.CAUSE, True)]


def test_an_edit_that_helps_without_curing(blame, tmp_path):
    found = blame(steps(200, 1.1), steps(2, 1))
    assert findings(found) == [(2, Finding.PARTIAL, True), (3, Finding.JOINT, True)]
    assert doubled(tmp_path / "old", found.patch) == 6


def test_a_reroute_is_the_fix_and_an_edit_to_dead_code_is_innocent(blame):
    source = "def _rough(x):\n    return x * {}\ndef double(x):\n    return {}\n"
    found = blame(source.format(900, "_rough(x)"), source.format(3, "x + x"))
    assert findings(found) == [(4, Finding.CAUSE, True)]
    assert [(one.line, one.finding) for one in found.cleared] == [(2, Finding.INNOCENT)]
    assert "main.py:2 moves the result only part of the way" in found.notes[-1]


def test_an_edit_that_only_leads_to_the_fault_is_not_blamed_or_reverted(blame):
    source = "def _exact(x):\n    return x * {}\ndef double(x):\n    return {}\n"
    found = blame(source.format(2, "x + x"), source.format(3, "_exact(x)"))
    assert findings(found) == [(2, Finding.CAUSE, True)]
    assert "reached only because of main.py:4" in found.notes[-1]
    assert "x + x" not in found.patch


def test_a_change_with_no_oracle(blame):
    found = blame(steps(2, 1), steps(2.0, 5), probe=PROBE)
    assert found.verdict is Verdict.CHANGED
    assert findings(found) == [(3, Finding.CAUSE, True)]


def test_a_refusal_is_traced_to_its_guard(blame):
    new = "def double(x):\n    assert len(x) < 9, 'too long'\n    x = x * 2.0\n    return x\n"
    found = blame(steps(2), new)
    assert found.verdict is Verdict.LOST
    assert findings(found) == [(2, Finding.CAUSE, True)]


def test_no_patch_brings_a_crash_back(blame):
    found = blame(steps(3, "one"), steps(3, 1))
    assert (found.verdict, found.state_old) == (Verdict.INTRODUCED, "crashed")
    assert findings(found) == [(3, Finding.CAUSE, True)]
    assert found.patch is None
    assert "the error may lie in older code" in found.notes[-1]


def test_a_data_file(blame, tmp_path):
    main = """
        from pathlib import Path
        def double(x):
            return x * int(Path(__file__).with_name("factor.txt").read_text().split()[1])
        # {}
        """
    old = {"main.py": main.format("old"), "factor.txt": "factor\n2"}
    found = blame(old, {"main.py": main.format("new"), "factor.txt": "factor\n3"})
    assert [(one.path, one.line, one.proven) for one in found.causes] == [
        ("pkg/factor.txt", 2, True)
    ]
    assert doubled(tmp_path / "new", found.patch) == 6


def test_too_few_experiments_leave_the_suspects_unproven(blame, monkeypatch):
    monkeypatch.setattr("kerneldiff.commands.blame.experiments._MOST_EXPERIMENTS", 0)
    found = blame(steps(2, 1), steps(3, 1.0))
    assert findings(found) == [(2, Finding.SUSPECT, False), (3, Finding.SUSPECT, False)]
    assert found.notes[-1] == (
        "unproven, because 0 experiments were not enough (--budget allows more): "
        "narrowed to 2 edits"
    )
    assert (found.patch, found.cleared) == (None, ())
