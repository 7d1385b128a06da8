"""Kernels are tied to their definitions, and look-alikes are not."""

from pathlib import Path

import jax
import numpy as np
import pytest

from kerneldiff.discovery import propose, read_signature
from kerneldiff.engine.oracles.definition import match
from kerneldiff.engine.samples.drawing import draw
from kerneldiff.operations import ORDINARY
from kerneldiff.options import Options
from kerneldiff.sources.resolve import resolve_one
from kerneldiff.static import CodeIndex
from kerneldiff.worker.protocol import Outcome, Tensor
from tests.support.fixtures import write_files

SOUND = Path(__file__).with_name("sound_kernels.txt").read_text()


@pytest.fixture(scope="module")
def proposals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    write_files(folder, {"kernels.py": SOUND})
    options = Options(cache=folder / "cache")
    code = CodeIndex(resolve_one([str(folder / "kernels.py")], options), options)
    definitions = {one.qualname: one for one in code.definitions("kernels.py")}
    return lambda name: list(propose(read_signature(code, definitions[name])))


def confirmed(sample, source):
    """The operation's name, if its definition agrees to rounding on the ordinary input."""
    exec(source, names := {})
    inputs, kernel = draw(sample, ORDINARY, "float32"), names[sample.signature.target.qualname]
    arrays = {name: one.data.astype(one.dtype) for name, one in inputs.items()}
    results = jax.tree.leaves(jax.jit(lambda given: kernel(**given, **sample.values))(arrays))
    outputs = {str(n): Tensor(np.float32(one), str(one.dtype)) for n, one in enumerate(results)}
    found = match(sample, inputs, Outcome("ok", outputs=outputs))
    return sample.operation.name if found and found.error < 1e-4 else None


# The kernel, its operation, and an edit that makes it compute something else.
KERNELS = [
    ("apply_rope", "rotary embedding", "[-second, first]", "[second, first]"),
    ("rms_norm_gated", "gated RMS norm", "jax.nn.silu(wide(g))", "jax.nn.gelu(wide(g))"),
    ("tvd", "total variation distance", "(2 * len(p))", "len(p)"),
    ("bce", "binary cross entropy", "-labels *", "-1.01 * labels *"),
    ("attention_decode", "decoding over packed keys", "place < cu", "place <= cu"),
    # These two move a weight by far less than its size.
    ("adam_step", "Adam step", "lr * (update +", "lr * (1.001 * update +"),
    ("lion_step", "Lion step", "p - lr * sign", "p - lr * grad"),
    ("newton_schulz", "Newton-Schulz iteration", "3.4445", "3.4"),
    ("top_k_filter", "top-k and top-p", "top_k(logits, k)", "top_k(logits, k + 1)"),
    ("top_p_filter", "top-k and top-p", "< top_p", "< top_p + 0.1"),
    ("route", "expert routing", "softmax(wide(router_logits))", "softplus(wide(router_logits))"),
    ("fused_moe", "mixture of experts", "topk_weights[..., None]", "topk_weights[:, ::-1, None]"),
    ("dpo_loss", "DPO loss", "-jax.nn.log_sigmoid(beta", "jax.nn.log_sigmoid(beta"),
    ("grpo_loss", "GRPO loss", "jnp.minimum(ratio", "jnp.maximum(ratio"),
    ("quantize_rows", "quantisation", "jnp.round(x / scale)", "jnp.round(jnp.tanh(x) / scale)"),
    ("quantize_fp8", "quantisation", "(wide(x) / scale)", "(0 * wide(x) / scale)"),
    ("dequantize_int4", "four-bit dequantisation", "wide(codes) - 8", "wide(codes) - 7"),
    ("fp8_matmul", "float8 matmul", "* scale_a * scale_b", "* scale_b"),
]


@pytest.mark.parametrize(("name", "operation", "old", "new"), KERNELS, ids=[k[0] for k in KERNELS])
def test_a_kernel_is_confirmed_and_its_look_alike_is_not(proposals, name, operation, old, new):
    sample = proposals(name)[0]
    assert SOUND.count(old) == 1
    assert confirmed(sample, SOUND) == operation
    assert confirmed(sample, SOUND.replace(old, new)) is None
