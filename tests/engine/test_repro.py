"""Runs the scripts that `--repro` writes, with plain Python, in both releases."""

import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

import kerneldiff
from tests.engine.softplus import OVERFLOWS, RIGHT, SCRUBBED, probe_file, smooth
from tests.support.fixtures import fixture_files, write_files
from tests.support.torch_env import torch_python


class Pair:
    """Two folders, compared with `--repro`."""

    def __init__(self, folder, old, new, python=sys.executable, **settings):
        self.old, self.new = write_files(folder / "v1", old), write_files(folder / "v2", new)
        self._python = python
        settings |= {"python": python, "repro": folder / "scripts"}
        self.report = kerneldiff.diff(self.old, self.new, **settings)

    def one(self, verdict, which="forward"):
        (found,) = (d for d in self.report.divergences if (d.verdict, d.pass_) == (verdict, which))
        return found

    def run(self, found, release):
        return subprocess.run(
            [self._python, found.reproducer],
            env=os.environ | {"PYTHONPATH": str(release)},
            capture_output=True,
            text=True,
        )

    def confirm(self, found, bad, good, failure="AssertionError"):
        """The script's text, once it has failed on the one release and passed on the other."""
        text = Path(found.reproducer).read_text()
        assert "kerneldiff" not in re.sub('#.*|".*"', "", text)
        assert not [note for note in found.notes if "reproducer" in note], text
        passing, failing = self.run(found, good), self.run(found, bad)
        assert passing.returncode == 0, passing.stderr
        assert failure in failing.stderr
        return text


def kernels(source, *edits):
    """One module, for each way to fill its gap."""
    return [{"kernels.py": textwrap.dedent(source).replace("GAP", edit)} for edit in edits]


def test_a_probe_is_cut_short_and_carries_its_metadata(tmp_path):
    pair = Pair(tmp_path, smooth(OVERFLOWS), smooth(RIGHT), probes=probe_file(tmp_path))
    text = pair.confirm(pair.one("fixed"), bad=pair.old, good=pair.new)
    assert "inputs['x'][:1]" in text

    block = re.match(r"# /// script\n(.*?)# ///\n", text, re.DOTALL)[1]
    metadata = tomllib.loads(re.sub(r"(?m)^# ", "", block))
    assert [pin.partition("==")[0] for pin in metadata["dependencies"]] == ["numpy"]


def test_for_a_masked_fault_the_visible_one_passes(tmp_path):
    pair = Pair(tmp_path, smooth(OVERFLOWS), smooth(SCRUBBED), probes=probe_file(tmp_path))
    pair.confirm(pair.one("masked"), bad=pair.new, good=pair.old)


def test_a_release_that_refuses_fails_with_its_own_error(tmp_path):
    refusing = smooth(f"{RIGHT} if x.max() < 99 else {{}}['too large']")
    pair = Pair(tmp_path, smooth(RIGHT), refusing, probes=probe_file(tmp_path))
    pair.confirm(pair.one("lost"), bad=pair.new, good=pair.old, failure="KeyError: 'too large'")


def test_a_script_that_does_not_reproduce_says_so_and_a_release_stays_text(tmp_path):
    only_in_a_script = "import inspect\nif any(f.function == 'reproduce' for f in inspect.stack()):"
    start = f"{only_in_a_script} raise OSError('one\\nimport two')"
    pair = Pair(tmp_path, smooth(RIGHT, start), smooth(OVERFLOWS), probes=probe_file(tmp_path))
    found = pair.one("introduced")
    assert "not confirmed" in found.notes[-1]
    text = Path(found.reproducer).read_text()
    assert "# Warning: this reproducer is not confirmed" in text
    assert "two" not in re.sub("#.*", "", text)


def test_a_pallas_kernel_is_interpreted_and_found_where_it_moved(tmp_path):
    source = '''
        import jax
        import jax.numpy as jnp
        from jax.experimental import pallas as pl

        def _kernel(x_ref, y_ref):
            weights = jnp.exp(x_ref[...] GAP)
            y_ref[...] = weights / weights.sum(-1, keepdims=True)

        def softmax(x: jax.Array) -> jax.Array:
            """`x` has the shape [rows, width]."""
            assert x.dtype == jnp.float32 and x.size.bit_count() == 1
            return pl.pallas_call(_kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
    '''
    old, new = kernels(source, "- x_ref[...].max(-1, keepdims=True)", "")
    moved = {"kernels.py": "", "rowwise.py": new["kernels.py"]}
    pair = Pair(tmp_path, old, moved, only="softmax")
    text = pair.confirm(pair.one("introduced"), bad=pair.new, good=pair.old)
    assert re.search(r"x = jnp.array\(\[\[-?\d+(, -?\d+)?\]\], jnp.float32\)", text), text


def test_a_gradient_under_shard_map(tmp_path):
    source = '''
        import jax
        import jax.numpy as jnp

        def logsumexp(logits: jax.Array, axis_name: str | None = None) -> jax.Array:
            """`logits` has the shape [tokens, vocab], which is split over `axis_name`."""
            assert logits.dtype == jnp.float32 and logits.size.bit_count() == 1
            if axis_name is None:
                return jax.nn.logsumexp(logits, -1)
            peak = jax.lax.pmax(jax.lax.stop_gradient(logits).max(-1), axis_name)
            total = jax.lax.psum(jnp.exp(logits - peak[..., None]).sum(-1), axis_name)
            return peak + GAP
    '''
    doubled = "2 * jnp.log(total) - jax.lax.stop_gradient(jnp.log(total))"
    pair = Pair(tmp_path, *kernels(source, "jnp.log(total)", doubled))
    text = pair.confirm(pair.one("introduced", "backward"), bad=pair.new, good=pair.old)
    assert "shard_map(" in text


def test_a_torch_layer_gets_the_same_weights_and_the_gradient_of_one(tmp_path):
    source = '''
        import torch

        class Mixer(torch.nn.Module):
            def __init__(self, hidden_size: int):
                super().__init__()
                self.gain = torch.nn.Parameter(torch.ones(hidden_size))

            def forward(self, x: torch.Tensor) -> torch.Tensor:
                """`x` has the shape [batch, hidden_size]."""
                assert x.dtype == torch.float32 and x.numel().bit_count() == 1
                return torch.sin(x) * (GAP)
    '''
    edits = kernels(source, "self.gain", "2 * self.gain - self.gain.detach()")
    pair = Pair(tmp_path, *edits, python=torch_python())
    (found,) = pair.report.divergences
    assert found.output == "gradient of self.gain"
    pair.confirm(found, bad=pair.new, good=pair.old)


def test_a_triton_kernel_is_interpreted_and_reads_what_it_never_wrote(tmp_path):
    def with_few_settings(version):
        text = fixture_files("tinytriton", version)["tinytriton/layer_norm.py"].decode()
        picky = "x.is_cuda and x.dtype == torch.float32 and x.numel().bit_count() == 1"
        return {"norm.py": text.replace("x.is_cuda", picky)}

    sides = with_few_settings("1.2.0"), with_few_settings("1.3.0")
    pair = Pair(tmp_path, *sides, python=torch_python(), only="norm.layer_norm")
    text = pair.confirm(pair.one("introduced", "backward"), bad=pair.new, good=pair.old)
    assert len(text.splitlines()) < 70


def test_a_method_reads_what_earlier_calls_left_in_numpy(tmp_path):
    source = """
        import numpy as np

        class Total:
            def __init__(self):
                self._sum = 0

            def update(self, x):
                assert x.dtype == np.float32 and x.size.bit_count() == 1
                self._sum = self._sum + np.tanh(x)

            def mean(self):
                return self._sum / GAP
    """
    pair = Pair(tmp_path, *kernels(source, "2", "3"))
    text = pair.confirm(pair.one("changed"), bad=pair.new, good=pair.old)
    assert text.count("layer.update(") == 2


@pytest.mark.parametrize("edit", ["np.tanh(x, out=x)", "np.tanh(x).astype(np.float64)"])
def test_a_call_that_overwrites_its_input_or_returns_another_dtype(tmp_path, edit):
    source = """
        import numpy as np

        def squash(x):
            assert x.dtype == np.float32 and x.size.bit_count() == 1 and x.flags.c_contiguous
            return GAP
    """
    pair = Pair(tmp_path, *kernels(source, "np.tanh(x)", edit))
    pair.confirm(pair.one("changed"), bad=pair.new, good=pair.old)


def test_a_kernel_with_an_autotuner_of_its_own_is_not_timed(tmp_path):
    source = """
        import torch, triton, triton.language as tl

        class Tuner(triton.runtime.Autotuner):
            pass

        def tuned(kernel):
            configs = [triton.Config({}, num_warps=warps) for warps in (2, 4)]
            return Tuner(kernel, kernel.arg_names, configs, [], None, None)

        @tuned
        @triton.jit
        def _scale(X, Y):
            tl.store(Y, tl.load(X) * GAP)

        def scale(x):
            assert x.dtype == torch.float32 and x.is_contiguous()
            _scale[(1,)](x, y := x.detach().clone())
            return y
    """
    pair = Pair(tmp_path, *kernels(source, "2.0", "3.0"), python=torch_python())
    pair.confirm(pair.one("changed"), bad=pair.new, good=pair.old)


def test_a_script_that_the_budget_leaves_no_time_for_is_written_and_says_so(tmp_path):
    source = """
        import time, numpy as np

        def blend(x):
            return GAP * np.tanh(x)

        def stall(x):
            time.sleep(1000)
            return GAP * np.sin(x)
    """
    pair = Pair(tmp_path, *kernels(source, "2.0", "3.0"), budget=8, jobs=1)
    found = pair.report.divergences[0]
    assert "its reproducer is not confirmed: the budget ended before it was tried" in found.notes
    assert [pair.run(found, side).returncode for side in (pair.old, pair.new)] == [0, 1]
