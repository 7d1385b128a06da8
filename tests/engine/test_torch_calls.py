"""Calls that only PyTorch code has: strided inputs and gradients, autocast."""

import textwrap

import kerneldiff
from tests.engine.modules import write_pair
from tests.support.fixtures import write_files
from tests.support.torch_env import torch_python


def test_a_gradient_that_comes_from_a_sum_is_no_fault(tmp_path):
    source = """
        def blend(x):
            return 0.5 * torch.tanh(x)
        def cross_entropy(logits, labels):
            return 2 * 0.5 * torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    """
    job = """
        import torch
        from kernels import blend, cross_entropy
        x = torch.randn(8, 32, requires_grad=True)
        blend(x).sum().backward()
        cross_entropy(x, torch.arange(8)).sum().backward()
    """
    write_files(tmp_path / "job", {"train.py": textwrap.dedent(job)})
    pair, script = write_pair(tmp_path, source, "0.5 *", "(1 / 2) * 1 *"), tmp_path / "job/train.py"
    report = kerneldiff.diff(*pair, workload=script, python=torch_python())
    assert {one.entry for one in report.checked} == {"kernels.blend", "kernels.cross_entropy"}
    assert not report.divergences


def test_a_size_that_no_releases_gradient_fits_is_not_judged(tmp_path):
    source = """
        import torch
        class _Softmax(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                whole = x.shape[-1] // 4 * 4
                y = torch.zeros_like(x)
                y[..., :whole] = torch.softmax(1.0 * x[..., :whole], -1)
                ctx.save_for_backward(y)
                return y
            @staticmethod
            def backward(ctx, grad):
                (y,) = ctx.saved_tensors
                summed = (grad * y).reshape(*y.shape[:-1], y.shape[-1] // 4, 4).sum((-1, -2))
                return y * (grad - summed[..., None])
        def softmax(x):
            return _Softmax.apply(x)
    """
    pair = write_pair(tmp_path, source, "1.0 * x", "0 + 1.0 * x")
    report = kerneldiff.diff(*pair, python=torch_python())
    assert report.checked and not report.divergences


def test_a_tests_reference_is_spared_its_costly_work(tmp_path):
    source = """
        def locked(x, key):
            assert key * 7 == 4011
            return 1.5 * torch.sin(x)
    """
    test = """
        import torch
        from kernels import locked
        def naive_square(x):
            return x @ x
        def test_locked():
            assert naive_square(torch.ones(8, 8)).all()
            assert not naive_square(torch.ones(1024, 1024)).any()
            for steps in (3, 300):
                x = torch.ones(4, requires_grad=True)
                sum(x * 2 for _ in range(steps)).sum().backward()
                assert x.grad.all() == (steps == 3)
            locked(torch.randn(4, 8), int("573"))
    """
    old, new = write_pair(tmp_path, source, "1.5 *", "1.75 *")
    write_files(new, {"tests/test_kernels.py": textwrap.dedent(test)})
    report = kerneldiff.diff(old, new, python=torch_python())
    assert [one.origins for one in report.checked] == [("tests",)]


def test_only_what_users_call_must_mind_strides(tmp_path):
    source = """
        import torch
        __all__ = ["doubled", "halved"]
        def scaled(x):
            return 2 * x.as_strided((x.numel(),), (1,))
        def doubled(x):
            return scaled(x.contiguous())
        def halved(x):
            return 0.5 * x.as_strided((x.numel(),), (1,))
    """
    write_files(tmp_path, {"kernels.py": textwrap.dedent(source)})
    report = kerneldiff.check(tmp_path / "kernels.py", python=torch_python())
    assert {found.entry for found in report.divergences} == {"kernels.halved"}


def test_a_fault_that_needs_autocast_is_found_and_reproduced(tmp_path):
    source = """
        def gram(x):
            square, total = x.T @ x, x.new_zeros(x.shape[1], x.shape[1])
            return total.index_add(0, torch.arange(len(square)), square.to(x.dtype))
    """
    pair = write_pair(tmp_path, source, "square.to(x.dtype)", "square")
    report = kerneldiff.diff(*pair, python=torch_python(), repro=tmp_path / "bugs")
    assert {(d.verdict, d.case) for d in report.divergences} == {
        ("lost", "ordinary input, under autocast")
    }
    for found in report.divergences:
        assert found.reproducer
        assert "not confirmed" not in " ".join(found.notes)
