"""Kernels on which Triton's own interpreter and its compiler disagree, for test_triton.py."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

PLAIN = 2.0
ANNOTATED: tl.constexpr = 2.0


@triton.jit
def _kernel(x_ptr, y_ptr, n, NAME: tl.constexpr, WIDTH: tl.constexpr):
    lanes = tl.arange(0, WIDTH)
    x = tl.load(x_ptr + lanes % 4)
    if NAME == "loop":
        total = tl.zeros([WIDTH], tl.float16)
        for _ in range(n):
            total += x
        x = total
    elif NAME == "branch":
        if n > 2:
            x = x.to(tl.float16)
    elif NAME == "cast an argument":
        x *= n.to(tl.float32)
    elif NAME == "dot":
        square = x[:, None] + x[None, :]
        x = tl.sum(tl.dot(square, square), 0)
    elif NAME == "global":
        x *= PLAIN
    elif NAME == "annotated global":
        x *= ANNOTATED
    elif NAME == "wide only" and WIDTH > 32:
        x *= PLAIN
    elif NAME == "negate":
        x = tl.zeros_like(x) - n * 2 // 4
    elif NAME == "towards zero":
        x = x.to(tl.bfloat16, fp_downcast_rounding="rtz")
    elif NAME == "int8":
        x = x.to(tl.int8)
    tl.store(y_ptr + lanes, x, mask=lanes < 4)


def apply(x, name, n=2, width=16):
    y = torch.empty_like(x)
    _kernel[(1,)](x, y, n, name, width)
    return y


def late_alias(x):
    """Imports a module of aliases between two launches."""
    y = apply(x, "annotated global")
    import kernels

    return kernels.apply(y, "alias")


@triton.jit
def _padded_kernel(source, y_ptr):
    tl.store(y_ptr + tl.arange(0, 8)[None, :], source.load([0, 0]))


def padded(x):
    y = x.new_empty(8)
    _padded_kernel[(1,)](TensorDescriptor(x, [1, 4], [4, 1], [1, 8], padding="nan"), y)
    return y


@triton.jit
def _scaled_kernel(a_ptr, scale_ptr, b_ptr, y_ptr):
    lanes = tl.arange(0, 32)
    square = lanes[:, None] * 32 + lanes[None, :]
    a = tl.load(a_ptr + lanes[:, None] * 16 + tl.arange(0, 16)[None, :])
    scale, b = tl.load(scale_ptr + lanes[:, None]), tl.load(b_ptr + square)
    tl.store(y_ptr + square, tl.dot_scaled(a, scale, "e2m1", b, None, "bf16"))


def scaled_dot(a, scale, b):
    y = torch.empty(32, 32)
    _scaled_kernel[(1,)](a, scale, b, y)
    return y


@triton.jit
def _ragged_kernel(x_ptr, starts_ptr, y_ptr, totals_ptr, lock_ptr, ALONE: tl.constexpr):
    if ALONE:
        tl.atomic_cas(lock_ptr, 0, 0)  # Programs that may take a lock run one at a time.
    sequence, head = tl.program_id(0), tl.program_id(1)
    start, end = tl.load(starts_ptr + sequence), tl.load(starts_ptr + sequence + 1)
    tl.atomic_add(totals_ptr + head, end - start + 1)  # Must not count twice if programs part.
    if start == end:
        return
    state = tl.zeros([16, 16], tl.float32)
    for first in range(start, end, 16):
        source = tl.make_block_ptr(x_ptr, (end, 48), (48, 1), (first, 16 * head), (16, 16), (1, 0))
        x = tl.load(source, boundary_check=(0,))
        decay = tl.exp(-tl.cumsum(tl.abs(x).to(tl.float32), 0) / 8)
        y = tl.dot(x, state.to(x.dtype)) * decay + tl.sum(x * x, 1)[:, None]
        if tl.max(x) > 2.5:
            y /= tl.sqrt(tl.sum(y * y))
        state = state * 0.5 + tl.dot(tl.trans(x), x)
        rows = first + tl.arange(0, 16)[:, None]
        places = y_ptr + rows * 48 + 16 * head + tl.arange(0, 16)[None, :]
        tl.store(places, tl.load(places, mask=rows < end) + y, mask=rows < end)


def ragged(x, starts, alone):
    y, totals, lock = torch.ones_like(x), starts.new_zeros(3), starts.new_zeros(1)
    _ragged_kernel[len(starts) - 1, 3](x, starts, y, totals, lock, alone)
    return y, totals
