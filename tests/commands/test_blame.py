"""`blame` on the fixtures' kernels."""

import subprocess

import pytest

from tests.support.fixtures import fixture_files, write_files
from tests.support.torch_env import torch_python

KL = "tinykernels/xla/kl_divergence.py"


def line_of(package, version, path, text):
    lines = fixture_files(package, version)[path].decode().splitlines()
    return 1 + next(number for number, line in enumerate(lines) if text in line)


@pytest.fixture(scope="module")
def joint(upstream, tmp_path_factory):
    patches = tmp_path_factory.mktemp("patches")
    arguments = "tinykernels", "1.7.0", "1.8.0", "--only", "kl_divergence", "--patches", patches
    return upstream.run("blame", *arguments, "--format", "json"), patches


def regressions(report):
    found = [one for one in report["divergences"] if one["verdict"] == "introduced"]
    assert found
    return found


def test_two_edits_that_only_fail_together(joint):
    run, _ = joint
    lines = [line_of("tinykernels", "1.8.0", KL, text) for text in ("centred =", "shifted =")]
    assert run.code == 1
    for divergence in regressions(run.report):
        causes = sorted(divergence["causes"], key=lambda cause: cause["line"])
        assert [(c["path"], c["function"], c["line"]) for c in causes] == [
            (KL, "_soften", lines[0]),
            (KL, "_log_probabilities", lines[1]),
        ]
        assert {(c["proven"], c["finding"]) for c in causes} == {(True, "joint")}


def test_the_third_edit_is_innocent(joint):
    line = line_of("tinykernels", "1.8.0", KL, "jnp.square")
    for divergence in regressions(joint[0].report):
        assert [(c["line"], c["finding"], c["proven"]) for c in divergence["cleared"]] == [
            (line, "innocent", False)
        ]


def test_the_saved_patch_restores_a_subtraction_and_no_more(joint, tmp_path):
    before = fixture_files("tinykernels", "1.8.0")
    write_files(tmp_path, before)
    subprocess.run(["git", "apply", min(joint[1].iterdir())], cwd=tmp_path, check=True)
    patched = set((tmp_path / KL).read_bytes().splitlines())
    [restored] = patched - set(before[KL].splitlines())
    assert b"- _peak(" in restored
    assert restored in fixture_files("tinykernels", "1.7.0")[KL].splitlines()


def test_a_triton_kernel(upstream):
    arguments = "tinytriton", "1.0.0", "1.1.0", "--only", "layer_norm.layer_norm"
    report = upstream.report("blame", *arguments, "--python", torch_python())
    found = regressions(report)
    assert {one["backend"] for one in found} == {"triton"}
    causes = {(c["function"], c["proven"], c["finding"]) for one in found for c in one["causes"]}
    assert causes == {("_standardise", True, "cause")}
