"""A patch of the published `transformers`. Slow, so only `make test-releases` collects it."""

import kerneldiff
from tests.support.fixtures import write_files
from tests.support.torch_env import HOME

PATCH = """
import torch

class FastNorm(torch.nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.weight, self.eps = torch.nn.Parameter(torch.ones(width)), eps

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide / (wide.square().mean(-1, True) + self.eps).sqrt()).to(x.dtype)

def use_fast_kernel_in_llama(model=None):
    from transformers.models.llama import modeling_llama

    modeling_llama.LlamaRMSNorm = FastNorm
    if model is not None:
        old = model.model.norm
        model.model.norm = FastNorm(len(old.weight), old.variance_epsilon)
"""
PROJECT = '[project]\nname = "fast_kernel"\nversion = "1"\ndependencies = ["torch", "transformers"]'


def test_a_patch_is_held_to_the_model_as_it_comes(tmp_path):
    for name, source in (("old", PATCH), ("new", PATCH.replace("old.variance_epsilon", "0.5"))):
        write_files(tmp_path / name, {"fast_kernel.py": source, "pyproject.toml": PROJECT})
    report = kerneldiff.diff(tmp_path / "old", tmp_path / "new", cache=HOME / "cache")
    (found,) = (d for d in report.divergences if (d.dtype, d.pass_) == ("float32", "forward"))
    assert (found.verdict, found.oracle) == ("introduced", "reference")
    assert found.entry == "fast_kernel.use_fast_kernel_in_llama"
    assert "model=True" in found.case
