"""How Triton's element types are held in NumPy, and how they round.

Types that NumPy lacks are held, exactly, in float32, and become bits only in memory.
"""

from __future__ import annotations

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
_ADDRESS = np.dtype(np.uint64)


def stored_as(name: str) -> np.dtype[Any]:
    return _STORED[name] if name in _STORED else _other(name)


def held_as(name: str, wide: bool) -> np.dtype[Any]:
    table = _HELD_WIDE if wide else _HELD
    return table[name] if name in table else _other(name)


def _other(name: str) -> np.dtype[Any]:
    if "pointer" not in name:
        raise Unavailable(f"the interpreter has no type {name}")
    return _ADDRESS


def convert(data: Array, name: str, wide: bool) -> Array:
    """Round to the type as a GPU does: to nearest even, or saturating for integers and float8."""
    held = held_as(name, wide)
    if name == "bf16" and not wide:
        return _round_bfloat16(data.astype(np.float32, copy=False))
    if name in _FLOAT8:
        return from_bits(to_bits(data, name), name)
    if data.dtype.kind == "f" and held.kind in "iu":
        limits = np.iinfo(held)
        bounded = np.clip(np.nan_to_num(data.astype(np.float64)), limits.min, limits.max)
        return np.where(bounded >= limits.max, held.type(limits.max), bounded.astype(held))
    return data.astype(held, copy=False)


def truncate(data: Array, mantissa_bits: int) -> Array:
    """Round float32 towards zero, as tensor cores do with TF32 operands."""
    bits = data.astype(np.float32).view(np.uint32)
    kept = np.uint32(0xFFFFFFFF << (23 - mantissa_bits) & 0xFFFFFFFF)
    return np.where(np.isnan(data), np.float32(np.nan), (bits & kept).view(np.float32))


def to_bits(data: Array, name: str) -> Array:
    if name == "bf16":
        bits = _round_bfloat16(data.astype(np.float32, copy=False)).view(np.uint32)
        return (bits >> np.uint32(16)).astype(np.uint16)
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


def _round_bfloat16(data: Array) -> Array:
    bits = data.view(np.uint32)
    odd = (bits >> np.uint32(16)) & np.uint32(1)
    rounded = ((bits + odd + np.uint32(0x7FFF)) & np.uint32(0xFFFF0000)).view(np.float32)
    return np.where(np.isnan(data), np.float32(np.nan), rounded)
