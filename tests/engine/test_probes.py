"""`--probe` with `diff` and `check`, and the skeletons that `--skeletons` writes."""

import sys

import pytest

import kerneldiff
from tests.engine.softplus import OVERFLOWS, PROBE, RIGHT, UNJUDGED_PROBE, probe_file, smooth
from tests.support.fixtures import write_files


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return write_files(folder / "old", smooth(RIGHT)), write_files(
        folder / "new", smooth(OVERFLOWS)
    )


def told(report):
    return [(d.entry, d.verdict, d.case, d.output, d.oracle) for d in report.divergences]


def test_a_probe_with_an_expectation_judges(pair, tmp_path):
    report = kerneldiff.diff(*pair, probes=probe_file(tmp_path), python=sys.executable)
    assert told(report) == [("softplus_probe", "introduced", "large", "y", "probe")]
    assert [(c.entry, c.cases) for c in report.checked] == [("softplus_probe", 2)]


def test_a_probe_without_one_reports_a_change(pair, tmp_path):
    probe = probe_file(tmp_path, UNJUDGED_PROBE)
    report = kerneldiff.diff(*pair, probes=probe, python=sys.executable)
    assert told(report) == [("softplus_probe", "changed", "large", "y", "none")]


def test_check_holds_one_release_to_a_probe(pair, tmp_path):
    good, bad = (
        kerneldiff.check(side, probes=probe_file(tmp_path), python=sys.executable) for side in pair
    )
    assert told(bad) == [("softplus_probe", "present", "large", "y", "probe")]
    assert (kerneldiff.exit_code(good), kerneldiff.exit_code(bad)) == (0, 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("def cases(:", "line 1"),
        ("def cases(): return {}", r"must define run\(\)"),
        (f"{PROBE}\nFORMAT = 2", "format 2 needs a newer kerneldiff"),
    ],
)
def test_a_malformed_probe_is_refused(pair, tmp_path, text, complaint):
    with pytest.raises(kerneldiff.InputError, match=complaint):
        kerneldiff.diff(*pair, probes=probe_file(tmp_path, text), python=sys.executable)


def test_a_probe_that_runs_nowhere_is_no_all_clear(pair, tmp_path):
    probe = probe_file(tmp_path, PROBE.replace("import softplus", "import sharpplus"))
    report = kerneldiff.diff(*pair, probes=probe, python=sys.executable)
    assert kerneldiff.exit_code(report) == 3
    assert any("sharpplus" in skipped.why for skipped in report.skipped)


def test_an_old_release_is_not_judged_alone_when_the_new_one_cannot_run(pair, tmp_path):
    unloadable = write_files(tmp_path / "newest", smooth(RIGHT, "import not_installed as np"))
    probe = probe_file(tmp_path)
    report = kerneldiff.diff(pair[1], unloadable, probes=probe, python=sys.executable)
    assert told(report) == []
    assert kerneldiff.exit_code(report) == 3


PICKY = '''\
import jax
import jax.numpy as jnp


def ripple(x: jax.Array, key_phrase: str = "") -> jax.Array:
    """`x` has the shape [batch, hidden]."""
    if len(key_phrase) != 11:
        raise PermissionError("no\\nimport nonsense")
    return jnp.sin(x) * {}
'''


def test_a_skeleton_needs_only_what_could_not_be_guessed(tmp_path):
    old, new = (write_files(tmp_path / f"v{n}", {"picky.py": PICKY.format(n)}) for n in (1, 2))
    settings = {"python": sys.executable, "skeletons": tmp_path / "probes"}
    report = kerneldiff.diff(old, new, **settings)
    assert kerneldiff.exit_code(report) == 3
    assert any(str(tmp_path / "probes") in note for note in report.notes)

    (skeleton,) = (tmp_path / "probes").iterdir()
    assert "PermissionError" in skeleton.read_text()
    filled = skeleton.read_text().replace("ripple(\n", 'ripple(\nkey_phrase="open sesame",')
    skeleton.write_text(filled)
    report = kerneldiff.diff(old, new, probes=skeleton, **settings)
    assert [(d.entry, d.verdict) for d in report.divergences] == [("picky_ripple_probe", "changed")]
    assert skeleton.read_text() == filled
