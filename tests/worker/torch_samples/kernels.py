"""A release of Triton kernels, for test_triton.py."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

exp = tl.exp
SOFTPLUS = tl.constexpr(
    "{ .reg .pred p; setp.gt.f32 p, $1, 15.; @p mov.f32 $0, $1; @!p ex2.approx.ftz.f32 $0, $1;"
    " @!p add.f32 $0, $0, 0f3F800000; @!p lg2.approx.ftz.f32 $0, $0; }"
)


@triton.jit
def _recur(decay_a, value_a, decay_b, value_b):
    return decay_a * decay_b, value_a * decay_b + value_b


@triton.jit
def _larger(a, b):
    larger = b
    if a > b:
        larger = a
    return larger


@triton.jit
def _formula(x, lanes, factor, NAME: tl.constexpr):
    if NAME == "alias":
        return exp(x)
    elif NAME == "libdevice":
        return libdevice.tanh(x) + libdevice.fast_logf(x) + libdevice.pow(x, 2.0)
    elif NAME == "ptx":
        return tl.inline_asm_elementwise(SOFTPLUS, "=r,r", [x], tl.float32, True, 1)
    elif NAME == "unknown ptx":
        return tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    elif NAME == "scalars":
        for step in range(1, 3):
            x += step.to(tl.float32) * factor.to(tl.float32) + min(step, 1)
        return x
    elif NAME == "logic":
        return tl.where(lanes > 0 and not lanes > 2, x, 0.0)
    elif NAME == "integers":
        return (lanes - 3) // 2 * 10 + (lanes - 3) % 2
    elif NAME == "scan":
        return tl.associative_scan((tl.full(x.shape, 0.5, tl.float32), x), 0, _recur)[1]
    elif NAME == "cumsum":
        return tl.cumsum(x, 0)
    elif NAME == "reverse":
        return x.cumsum(0, reverse=True)
    elif NAME == "reduce":
        return tl.reduce(x, 0, _larger) + tl.argmax(x, 0)
    elif NAME == "sort":
        return tl.sort(x, descending=True)
    elif NAME == "maximum":
        return tl.maximum(x, 0.0)
    elif NAME == "bfloat16":
        return x.to(tl.bfloat16)
    elif NAME == "square":
        return x * x + 1.0
    elif NAME == "float8":
        return x.to(tl.float8e4nv).to(tl.float32)
    elif NAME == "overflow":
        return tl.where(x < 1, tl.exp(x * 100), tl.exp(x - float("inf")))
    elif NAME == "small overflows":
        return tl.minimum(tl.exp(100 - 100 * x), 1.0)
    elif NAME == "harmless":
        return tl.sigmoid(-100 * x) + 1 / (1 + tl.exp(100 * x)) + tl.log(x - 1) + 1 / (x - 1)
    elif NAME == "odd range":
        return tl.arange(0, 3)
    else:
        tl.static_assert(False, "no such formula")


@triton.jit
def _map_kernel(x_ptr, y_ptr, count, factor, NAME: tl.constexpr):
    lanes = tl.arange(0, 4)
    x = tl.load(x_ptr + lanes, mask=lanes < count, other=0.0)
    tl.store(y_ptr + lanes, _formula(x, lanes, factor, NAME), mask=lanes < count)


def apply(x, name):
    y = torch.empty(x.shape, dtype=torch.float32, device="cuda")
    _map_kernel[(1,)](x, y, len(x), 0.5, name, num_warps=2)
    return y


@triton.autotune([triton.Config({"TILE": 32}), triton.Config({"TILE": 16})], key=["n"])
@triton.jit
def _gram_kernel(x_ptr, y_ptr, tile_ptr, n, PRECISION: tl.constexpr, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    left = tl.make_block_ptr(x_ptr, (n, n), (n, 1), (row, 0), (TILE, TILE), (1, 0))
    right = tl.make_block_ptr(x_ptr, (n, n), (n, 1), (column, 0), (TILE, TILE), (1, 0))
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, n, TILE):
        a, b = tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1))
        total = tl.dot(a, b.T, total, input_precision=PRECISION)
        left, right = tl.advance(left, (0, TILE)), right.advance((0, TILE))
    out = tl.make_block_ptr(y_ptr, (n, n), (n, 1), (row, column), (TILE, TILE), (1, 0))
    tl.store(out, total, boundary_check=(0, 1))
    tl.atomic_max(tile_ptr, TILE)


def gram(x, precision="tf32"):
    y, tile = x.new_empty(x.shape, dtype=torch.float32), x.new_zeros(1, dtype=torch.float32)
    _gram_kernel[lambda meta: [triton.cdiv(len(x), meta["TILE"])] * 2](
        x, y, tile, len(x), precision
    )
    return y, tile


@triton.jit
def _tile_kernel(x_ptr, y_ptr):
    source = tl.make_tensor_descriptor(x_ptr, [3, 4], [4, 1], [4, 4])
    target = tl.make_tensor_descriptor(y_ptr, [3, 4], [4, 1], [4, 4])
    target.store([0, 0], source.load([1, 0]))


def shift_rows(x):
    y = torch.empty_like(x)
    _tile_kernel[(1,)](x, y)
    return y


@triton.jit
def _stray_kernel(x_ptr, total_ptr):
    lanes = tl.arange(0, 1024)
    x = tl.load(x_ptr + lanes)
    tl.store(x_ptr + lanes, x + 1)
    tl.atomic_add(total_ptr + lanes * 0, x)


def stray(x):
    total = x.new_zeros(1)
    _stray_kernel[(1,)](x, total)
    return x, total
