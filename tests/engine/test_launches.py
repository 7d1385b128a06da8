"""Triton's compiler may vouch for a changed line that no value reaches."""

import pytest

import kerneldiff
from tests.engine.modules import write_pair
from tests.support.torch_env import torch_python

SOURCE = """
    import triton
    import triton.language as tl
    @triton.jit
    def _blend_kernel(source, target, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        raw = tl.load(source + at, mask=at < n)
        x = raw.to(tl.float32)
        if tl.program_id(0) == 987654:
            x = x * 3.0 + (raw * raw)
        x *= 0.5
        tl.store(target + at, x, mask=at < n)
    def blend(x):
        x = x.contiguous()
        y = torch.empty_like(x)
        _blend_kernel[(triton.cdiv(x.numel(), 256),)](x, y, x.numel(), BLOCK=256)
        return y
"""


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("x * 3.0", "x.to(tl.float32) * 3.0", "same"),
        ("x * 3.0", "x * 5.0", "unchecked"),
        ("(raw * raw)", "(raw.to(tl.float32) * raw)", "unchecked"),  # Equal in float32 alone.
    ],
)
def test_equal_launches_prove_a_line_the_same(tmp_path, before, after, status):
    report = kerneldiff.diff(*write_pair(tmp_path, SOURCE, before, after), python=torch_python())
    assert [code.status for code in report.changed_code] == [status]
    assert kerneldiff.exit_code(report) == (0 if status == "same" else 3)
