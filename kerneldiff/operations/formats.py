"""Number formats: their range, the gaps between their values, and packing two to a byte."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from kerneldiff.worker.protocol import Array

_SMALL_INTEGERS = ("int8", "uint8", "int4", "uint4", "int2", "uint2")
_TYPES: Any = ml_dtypes


@dataclass(frozen=True)
class NumberFormat:
    name: str
    lowest: float
    largest: float
    epsilon: float  # The gap above 1, or for integers a gap's part of the largest value.
    smallest_normal: float
    whole: bool = False

    @property
    def quantised(self) -> bool:
        """So coarse that a sound kernel loses nothing but its last rounding."""
        return self.whole or self.epsilon >= 2.0**-4

    def step(self, values: Array) -> Array:
        """The gap between the two values of the format that lie around each of these."""
        if self.whole:
            return np.ones(np.shape(values))
        sizes = np.clip(np.abs(values), self.smallest_normal, self.largest)
        return np.asarray(self.epsilon * np.exp2(np.floor(np.log2(sizes))))

    def nearest(self, values: Array) -> Array:
        """It saturates, as a quantiser must and a plain cast does not."""
        within = np.clip(np.asarray(values, np.float64), self.lowest, self.largest)
        step = self.step(within)
        return np.asarray(np.round(within / step) * step)


@cache
def number_format(name: str) -> NumberFormat:
    """Wide integers, booleans and unknown types are held to float32's precision."""
    if name in _SMALL_INTEGERS:
        info = _TYPES.iinfo(getattr(ml_dtypes, name, name))
        return NumberFormat(name, info.min, info.max, 1 / info.max, 1.0, whole=True)
    small = name.startswith(("float", "bfloat")) and hasattr(ml_dtypes, name)
    plain = name if name in ("float16", "float64") else "float32"
    info = _TYPES.finfo(getattr(ml_dtypes, name) if small else plain)
    lowest, largest = float(info.min), float(info.max)
    return NumberFormat(name, lowest, largest, float(info.eps), float(info.smallest_normal))


@dataclass(frozen=True)
class Packing:
    """Two four-bit values in each byte, side by side along the last axis."""

    element: str  # int4, uint4 or float4_e2m1fn.
    low_first: bool = True

    def unpack(self, packed: Array) -> Array:
        data = packed.astype(np.uint8)
        halves = (data & 15, data >> 4) if self.low_first else (data >> 4, data & 15)
        bits = np.stack(halves, axis=-1).reshape(*data.shape[:-1], -1)
        return np.asarray(bits.view(getattr(ml_dtypes, self.element)), np.float64)

    def pack(self, values: Array) -> Array:
        bits = values.astype(np.float32).astype(getattr(ml_dtypes, self.element)).view(np.uint8)
        first, second = bits[..., ::2] & 15, bits[..., 1::2] & 15
        return np.asarray(first | second << 4 if self.low_first else second | first << 4)
