"""Times one version of the worker on published Triton kernels.

Usage: launch_rate.py CHECKOUT PACKAGE ROOT RESULT, on a Python with PyTorch and Triton.
RESULT gets the CPU seconds of the first round of calls, and of a typical later one.
"""

import gc
import importlib
import json
import sys
import tempfile
import time
import types
from pathlib import Path

import numpy as np

ROWS, WIDTH = 64, 256
BATCH, TOKENS, HEADS, HEAD_WIDTH = 2, 128, 2, 32

checkout, package, root, result = sys.argv[1:]
sys.modules["worker"] = types.ModuleType("worker")
sys.modules["worker"].__path__ = [f"{checkout}/kerneldiff/worker"]
sys.path[0] = root
protocol, settings = map(importlib.import_module, ("worker.protocol", "worker.settings"))
random = np.random.default_rng(0)


def floats(*shape, through=np.asarray):
    return protocol.Tensor(through(random.standard_normal(shape)).astype("float32"), "float32")


def call(name, **arguments):
    """Forward and backward, with its lines traced, as `diff` asks for it."""
    module, qualname = name.split(":")
    tensors = {k: v for k, v in arguments.items() if isinstance(v, protocol.Tensor)}
    wanted = tuple(k for k, v in tensors.items() if v.dtype == "float32")
    target = protocol.Target(module, qualname, "torch")
    return protocol.Call(target, arguments, differentiate=wanted, trace=True)


def row_kernels():
    ops, x, weight = "liger_kernel.ops", floats(ROWS, WIDTH), floats(WIDTH)
    labels = protocol.Tensor(random.integers(WIDTH, size=ROWS), "int64")
    return [
        call(f"{ops}.rms_norm:LigerRMSNormFunction", X=x, W=weight, eps=1e-6),
        call(f"{ops}.layer_norm:LigerLayerNormFunction", X=x, W=weight, B=weight, eps=1e-6),
        call(f"{ops}.swiglu:LigerSiLUMulFunction", a=x, b=x),
        call(f"{ops}.softmax:LigerSoftmaxFunction", input_=x),
        call(
            f"{ops}.cross_entropy:LigerCrossEntropyFunction", _input=x, target=labels, weight=None
        ),
    ]


def sequence_kernels():
    heads = (BATCH, TOKENS, HEADS)
    qkv = {name: floats(*heads, HEAD_WIDTH, through=lambda x: x / 8) for name in "qkv"}
    wide, narrow = (
        floats(*s, through=lambda x: -abs(x) / 20) for s in ((*heads, HEAD_WIDTH), heads)
    )
    beta = floats(*heads, through=lambda x: 1 / (1 + np.exp(x)))
    return [
        call("fla.ops.gla:chunk_gla", **qkv, g=wide),
        call("fla.ops.gla:fused_recurrent_gla", **qkv, gk=wide),
        call("fla.ops.simple_gla:chunk_simple_gla", **qkv, g=narrow),
        call("fla.ops.gated_delta_rule:chunk_gated_delta_rule", **qkv, g=narrow, beta=beta),
    ]


def seconds(backend, calls):
    start = time.process_time()
    for each in calls:
        outcome = backend.execute(each)
        if (outcome.status, outcome.gradient_status, outcome.backend) != ("ok", "ok", "triton"):
            sys.exit(f"{each.target.qualname}: {outcome.message}{outcome.gradient_message}")
    return time.process_time() - start


with tempfile.TemporaryDirectory() as scratch:
    kind = getattr(settings, "WorkerSettings", None) or settings.Settings
    make = importlib.import_module("worker.torch_backend.backend").Backend
    backend = make(kind(root, (root,), "cpu", "native", scratch))
    gc.freeze()  # As a worker does.
    gc.set_threshold(50_000, 20, 20)
    calls = {"liger-kernel": row_kernels, "fla-core": sequence_kernels}[package]()
    first, *later = (seconds(backend, calls) for _ in range(4))
Path(result).write_text(json.dumps([first, np.median(later)]))
