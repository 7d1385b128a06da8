"""Triton's whole compiler, for a GPU that is not there: what a scout leaves for the workers."""

import os
import subprocess
from pathlib import Path

import pytest

import kerneldiff.worker
from tests.support.torch_env import torch_python

RELEASE = """
import torch, triton, triton.language as tl

curve = tl.exp

@triton.jit
def forward_kernel(x, y):
    tl.store(y + tl.arange(0, 4), curve(tl.load(x + tl.arange(0, 4))))

@triton.jit
def backward_kernel(y, dy, dx):
    at = tl.arange(0, 4)
    tl.store(dx + at, tl.load(y + at) * tl.load(dy + at))

class Curve(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        assert x.is_cuda
        forward_kernel[(1,)](x, y := torch.empty_like(x))
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context, dy):
        backward_kernel[(1,)](*context.saved_tensors, dy, dx := torch.empty_like(dy))
        return dx

def apply(x):
    return Curve.apply(x)
"""

WORKER = """
import os, sys
import numpy as np
from worker.protocol import Call, Target, Tensor
from worker.settings import WorkerSettings
from worker.torch_backend.execution import TorchExecutor
from worker.torch_backend.pretence import DEVICE

root, binaries = sys.argv[1:]
sys.path.insert(0, root)
scout = TorchExecutor(WorkerSettings(root, (root,), "gpu", "native", root, binaries))._scout
x = Tensor(np.ones(4, "float32"), "float32")
target = Target("curves", "apply", "torch", "curves.py")
scout.send(Call(target, {"x": x}, differentiate=("x",)), DEVICE)
os.close(scout._bell)
os.wait()
assert "curves" not in sys.modules
"""


@pytest.fixture
def compiled_by(tmp_path):
    binaries, library = tmp_path / "binaries", tmp_path / "library"
    binaries.mkdir()
    library.mkdir()
    (library / "worker").symlink_to(Path(kerneldiff.worker.__file__).parent)

    def scout(version, source):
        (root := tmp_path / version).mkdir()
        (root / "curves.py").write_text(source)
        before = set(binaries.glob("*/*.cubin"))
        command = [torch_python(), "-c", WORKER, root, binaries]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": str(library)}, check=True)
        return sorted(path.stem for path in set(binaries.glob("*/*.cubin")) - before)

    return scout


def test_only_a_kernel_whose_meaning_changed_is_compiled_again(compiled_by):
    assert compiled_by("1.0", RELEASE) == ["backward_kernel", "forward_kernel"]
    # Every line moves, and the kernels' own text stays the same.
    later = "\n\n" + RELEASE.replace("tl.exp", "tl.exp2")
    assert compiled_by("1.1", later) == ["forward_kernel"]
