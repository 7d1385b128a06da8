"""`record` runs a real job, and the file that it writes is read back."""

import json
import subprocess
import sys
import textwrap

import pytest

import kerneldiff
from kerneldiff.engine.samples.recordings import read_recording
from tests.support.cli import run_cli
from tests.support.fixtures import write_files
from tests.support.torch_env import torch_python

KERNELS = """
import numpy as np

def _centre(x):
    return x - x.mean(-1, keepdims=True)

def normalise(x, eps=1e-5):
    return _centre(x) / np.sqrt(x.var(-1, keepdims=True) + eps)
"""
JOB = """
import sys, numpy as np, kern
for step in range(50):
    kern.normalise(np.full((4, 8), 3.25, np.float32), eps=0.5)
"""


@pytest.fixture
def record(tmp_path):
    def run(job, *flags, kernels=KERNELS, python=sys.executable, words=(), **more):
        files = {"kern.py": kernels, "job.py": job}
        write_files(tmp_path, {name: textwrap.dedent(text) for name, text in files.items()})
        command = ("record", "kern", "-o", "job.calls", *flags, "--", python, "job.py", *words)
        done, file = run_cli(*command, cwd=tmp_path, **more), tmp_path / "job.calls"
        return done, read_recording(file).calls if file.exists() else None

    return run


def test_a_repeated_call_is_kept_once_with_statistics_and_no_values(record):
    done, (outer, inner) = record(JOB)
    assert done.code == 0
    assert (outer.dotted, inner.dotted) == ("kern.normalise", "kern._centre")
    assert inner.callers == (outer.key,)
    x = outer.arrays["x"]
    assert (x.shape, x.dtype, x.statistics.mean, x.values) == ((4, 8), "float32", 3.25, None)
    assert outer.arguments["eps"] == 0.5


def test_values_a_limit_and_the_jobs_own_words_and_exit_code(record):
    job = JOB + "print(sys.argv[1:]); sys.exit(7)"
    done, (call,) = record(job, "--values", "--limit", "1", words=("--help", "-o", "--"))
    assert (done.code, done.stdout) == (7, "['--help', '-o', '--']\n")
    assert "--limit" in done.stderr
    assert (call.arrays["x"].values.array == 3.25).all()


def test_children_are_recorded_and_the_users_sitecustomize_still_runs(record, tmp_path):
    own = write_files(tmp_path / "own", {"sitecustomize.py": "print('mine')"})
    job = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {JOB!r}])"
    done, calls = record(job, env={"PYTHONPATH": str(own)})
    assert done.stdout.count("mine") == 3  # kerneldiff, the job and its child.
    assert calls[0].dotted == "kern.normalise"


def test_a_job_that_calls_nothing_writes_nothing(record):
    done, calls = record("import kern")
    assert (done.code, calls) == (3, None)
    assert "passed no array to kern" in done.stderr


def test_a_jitted_training_step_gives_values_and_gradients_and_the_same_result(record, tmp_path):
    kernels = "import jax.numpy as jnp\ndef squash(x):\n    return jnp.tanh(x)"
    job = """
        import jax, jax.numpy as jnp, kern
        step = jax.jit(jax.grad(lambda w: 3 * kern.squash(2 * w).sum()))
        print(step(jnp.full((2, 4), 0.25)).tolist())
    """
    done, (call,) = record(job, kernels=kernels)
    assert call.arrays["x"].statistics.mean == 0.5
    assert call.gradients["0"].statistics.mean == 3
    assert done.stdout == subprocess.check_output([sys.executable, tmp_path / "job.py"], text=True)


def test_a_layer_gives_its_construction_strides_and_incoming_gradient(record):
    kernels = """
        import torch
        class Gain(torch.nn.Module):
            def __init__(self, width):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(width))
            def forward(self, x):
                return x * self.weight
    """
    job = "import torch, kern\n(2 * kern.Gain(4)(torch.ones(4, 6).T)).sum().backward()"
    _, (call,) = record(job, kernels=kernels, python=torch_python())
    assert (call.construct_with, call.training) == ({"width": 4}, True)
    assert call.arrays["x"].strides == (1, 6)
    assert call.gradients["0"].statistics.mean == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "kerneldiff-calls", "ver', "damaged"),
        ("[]", "is no recording"),
        (json.dumps({"format": "kerneldiff-calls", "version": 2}), "needs a newer kerneldiff"),
        (json.dumps({"format": "kerneldiff-calls", "version": 1, "calls": [{}]}), "calls.0.key"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_fetched(tmp_path, text, message):
    write_files(tmp_path, {"job.calls": text})
    with pytest.raises(kerneldiff.InputError, match=message):
        kerneldiff.diff("absent", "1", "2", calls=tmp_path / "job.calls", offline=True)


@pytest.mark.parametrize("command", [[], ["./no-such-program"], "python job.py"])
def test_a_command_that_cannot_run_is_refused(tmp_path, command):
    with pytest.raises(kerneldiff.InputError):
        kerneldiff.record("kern", command=command, output=tmp_path / "job.calls")
