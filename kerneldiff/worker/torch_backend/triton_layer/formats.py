"""How Triton's element types are held in NumPy, and how they round.

Types that NumPy lacks are held, exactly, in float32, and become bits only in memory.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from ...failures import Unavailable
from ...protocol import Array

FLOATS = frozenset({"fp16", "bf16", "fp32", "fp64"})
_FLOAT8 = {"fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
_STORED = {
    "int1": np.dtype(bool),
    "bf16": np.dtype(np.uint16),
    **{name: np.dtype(np.uint8) for name in _FLOAT8},
    **{f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"{u}int{bits}": np.dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
}
_HELD = {**_STORED, **dict.fromkeys(("bf16", *_FLOAT8), np.dtype(np.float32))}
_HELD_WIDE = {**_HELD, **dict.fromkeys(FLOATS, np.dtype(np.float64))}
_ADDRESS = np.dtype(np.int64)
_ROUNDED = frozenset({"bf16", *_FLOAT8})
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
_WORTH_PYTORCH = 1024  # NumPy converts float16 one lane at a time.


def stored_as(name: str) -> np.dtype[Any]:
    return _STORED[name] if name in _STORED else _other(name)


@functools.cache
def size_of(name: str) -> int:
    return stored_as(name).itemsize


def held_as(name: str, wide: bool) -> np.dtype[Any]:
    table = _HELD_WIDE if wide else _HELD
    return table[name] if name in table else _other(name)


def _other(name: str) -> np.dtype[Any]:
    if "pointer" not in name:
        raise Unavailable(f"the interpreter has no type {name}")
    return _ADDRESS


def convert(data: Array, name: str, wide: bool) -> Array:
    """Round to the type as an NVIDIA GPU does."""
    held = held_as(name, wide)
    if name in _ROUNDED:
        if name in _FLOAT8:
            return from_bits(to_bits(data, name), name)
        if not wide:
            return _through_pytorch(data.astype(held, copy=False), torch.bfloat16, torch.float32)
    if data.dtype == held:
        return data
    if data.dtype.kind == "f" and held.kind in "iu":
        return _to_integers(data.astype(np.float64), held)
    if data.size > _WORTH_PYTORCH and {data.dtype.char, held.char} == {"e", "f"}:
        return _through_pytorch(data, torch.float16 if name == "fp16" else torch.float32)
    return data.astype(held)


def convert_towards_zero(data: Array, name: str) -> Array:
    nearest = convert(data, name, False)
    bits = to_bits(nearest, name)
    too_large = np.abs(nearest) > np.abs(data)
    return from_bits((bits.view(f"u{bits.itemsize}") - too_large).view(bits.dtype), name)


def _to_integers(data: Array, held: np.dtype[Any]) -> Array:
    """It saturates, but the narrowest conversion is to 16 bits, and 8 are cut from those."""
    wider = np.dtype(f"{held.kind}{max(held.itemsize, 2)}")
    limits = np.iinfo(wider)
    bounded = np.where(np.isnan(data), 0, np.maximum(data, limits.min))
    return np.where(bounded >= limits.max, wider.type(limits.max), bounded.astype(wider)).astype(
        held
    )


def _through_pytorch(data: Array, *dtypes: Any) -> Array:
    return functools.reduce(torch.Tensor.to, dtypes, torch.from_numpy(data)).numpy()  # type: ignore[no-any-return]


def unscaled(data: Array, scales: Array | None, format: str, packs_last: bool) -> Array:
    """An operand of `dot_scaled`, with K as its last axis."""
    if format == "E2M1":
        pairs = data if packs_last else data.swapaxes(-1, -2)
        data = _E2M1[np.stack([pairs & 15, pairs >> 4], -1)].reshape(*pairs.shape[:-1], -1)
        data = data if packs_last else data.swapaxes(-1, -2)
    if scales is None:
        return data
    if scales.dtype.kind in "iu":  # Powers of two.
        exponents = scales.astype(np.uint8)
        scales = np.where(exponents == 255, np.nan, np.exp2(exponents - 127.0))
    return np.asarray(data * np.repeat(scales, data.shape[-1] // scales.shape[-1], -1))


def truncate(data: Array, mantissa_bits: int) -> Array:
    """Round float32 towards zero, as tensor cores do with TF32 operands."""
    bits = data.astype(np.float32).view(np.uint32)
    kept = np.uint32(0xFFFFFFFF << (23 - mantissa_bits) & 0xFFFFFFFF)
    return np.where(np.isnan(data), np.float32(np.nan), (bits & kept).view(np.float32))


def to_bits(data: Array, name: str) -> Array:
    """bfloat16 must have been rounded already."""
    if name == "bf16":
        return (data.view(np.uint32) >> np.uint32(16)).astype(np.uint16)
    if name in _FLOAT8:
        largest = torch.finfo(_FLOAT8[name]).max
        bounded = torch.from_numpy(np.clip(data.astype(np.float32), -largest, largest))
        return np.asarray(bounded.to(_FLOAT8[name]).view(torch.uint8).numpy())
    return data.astype(stored_as(name), copy=False)


def from_bits(bits: Array, name: str) -> Array:
    if name == "bf16":
        return (bits.astype(np.uint32) << np.uint32(16)).view(np.float32)
    if name in _FLOAT8:
        return np.asarray(torch.from_numpy(bits.copy()).view(_FLOAT8[name]).float().numpy())
    return bits
