"""Values like those of a recorded array, at any size."""

import math
import zlib
from collections.abc import Callable

import numpy as np

from kerneldiff.discovery import Observation, Slot, Statistics
from kerneldiff.operations import INTEGERS, Kind
from kerneldiff.worker.protocol import Array, Tensor

Shape = tuple[int, ...]


def fitted(values: Array, shape: Shape) -> Array:
    """A corner of them, or copies side by side."""
    places = (np.arange(new) % old for new, old in zip(shape, values.shape, strict=True))
    return values if values.shape == shape else values[np.ix_(*places)]


@np.errstate(all="ignore")
def redrawn(slot: Slot, shape: Shape, length: Callable[[str], int], seed: int) -> Array:
    """In the space where stress is applied: decays and probabilities as logarithms."""
    observed, seen = slot.observed, slot.seen.data if slot.seen else None
    assert observed and observed.statistics
    rng = np.random.default_rng(zlib.crc32(slot.role.encode()) + seed)
    if slot.kind in INTEGERS:
        return _integers(slot.kind, observed, seen, shape, length, rng)
    if slot.kind in (Kind.MASK, Kind.BINARY):
        values = 1.0 * (rng.random(shape) < observed.statistics.mean)
        values[..., :1] = observed.statistics.high  # Leaves no row empty.
        return np.asarray(values if seen is None else fitted(seen, shape), np.float64)
    # Copies side by side would be a stress case of their own.
    if seen is not None and all(new <= old for new, old in zip(shape, seen.shape, strict=True)):
        values = fitted(seen, shape).astype(np.float64)
        if seed:  # Rows that were equal stay so.
            values *= 1 - rng.random(shape[-1:]) / 16
    elif slot.kind in (Kind.COSINE, Kind.SINE):
        angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, shape)
        values = np.cos(angles) if slot.kind is Kind.COSINE else np.sin(angles)
    else:
        values = _floats(observed.statistics, shape, rng)
    return np.asarray(np.log(values) if slot.kind in (Kind.DECAY, Kind.PROBABILITIES) else values)


def _floats(found: Statistics, shape: Shape, rng: np.random.Generator) -> Array:
    """A beta distribution has any range, mean and spread, and is near normal in a wide range."""
    width = found.high - found.low
    if not (found.spread and 0 < width < math.inf):
        return np.full(shape, found.mean)
    centre = min(max((found.mean - found.low) / width, 1e-6), 1 - 1e-6)
    weight = max(centre * (1 - centre) / max((found.spread / width) ** 2, 1e-12) - 1, 0.5)
    return np.asarray(found.low + width * rng.beta(centre * weight, (1 - centre) * weight, shape))


def _integers(
    kind: Kind,
    observed: Observation,
    seen: Array | None,
    shape: Shape,
    length: Callable[[str], int],
    rng: np.random.Generator,
) -> Array:
    found = observed.statistics
    assert found
    if observed.total and kind in (Kind.OFFSETS, Kind.GROUP_SIZES):
        sizes = kind is Kind.GROUP_SIZES
        known = seen if seen is None or not sizes else np.cumsum([0, *seen])
        cuts = _cuts(known, shape[0] + sizes, length(observed.total), rng)
        return np.diff(cuts) if sizes else cuts
    low, high = (int(np.clip(end, -(2**62), 2**62)) for end in (found.low, found.high))
    if seen is not None:
        values = fitted(seen, shape).astype(np.int64)
    else:
        ignored = low < 0 and kind in (Kind.LABELS, Kind.INDICES, Kind.PAGES, Kind.SEGMENTS)
        values = np.asarray(rng.integers(min(0, high) if ignored else low, high + 1, shape))
        if kind is Kind.PAGES and high >= 0:  # Two sequences must not write into one page.
            values = np.resize(rng.permutation(min(high + 1, values.size)), shape)
        if ignored:
            values = np.where(rng.random(shape) < found.negative, low, values)
        if found.ascending and shape:
            values = np.sort(values)
    if observed.total and high > 0:
        return np.where(values > 0, -(-values * length(observed.total) // high), values)
    limit = min(map(length, observed.below), default=high + 1)
    return np.where(values > 0, values * limit // (high + 1), values) if limit <= high else values


def _cuts(seen: Array | None, count: int, total: int, rng: np.random.Generator) -> Array:
    """From 0 to the total. A part is empty only as recorded, or where there is no room."""
    if seen is not None and (len(seen), seen[-1]) == (count, total):
        return seen.astype(np.int64)
    parts = max(count - 1, 1)
    shares = np.cumsum(rng.uniform(0.2, 1, parts) if seen is None else np.diff(seen) + 1e-9)
    shares = np.interp(np.linspace(0, len(shares), count), range(len(shares) + 1), [0, *shares])
    least = int(total >= parts)
    spare = np.round(shares / (shares[-1] or 1) * (total - least * parts))
    return np.asarray(spare + least * np.arange(count), np.int64)


def strided_like(tensor: Tensor, observed: Observation) -> Tensor:
    """With the same order of axes in memory, the same gaps, and the same axes broadcast."""
    if observed.strides is None or not tensor.data.size:
        return tensor
    data, strides = tensor.data, [0] * tensor.data.ndim
    old_extent = new_extent = 1
    for step, axis in sorted((step, axis) for axis, step in enumerate(observed.strides)):
        if observed.shape[axis] == 1:
            continue
        if step == 0:
            data = np.broadcast_to(data.take([0], axis), data.shape)
            continue
        strides[axis] = new_extent * min(-(-step // old_extent), 4)
        old_extent, new_extent = step * observed.shape[axis], strides[axis] * data.shape[axis]
    for axis in reversed(range(data.ndim)):
        if observed.shape[axis] == 1:
            strides[axis], new_extent = new_extent, new_extent * data.shape[axis]
    return Tensor(np.ascontiguousarray(data), tensor.dtype, tuple(strides))
