"""Which values of a matrix share a scale. The number of scales tells the size of the blocks."""

import math

import numpy as np

from kerneldiff.operations.base import Problem
from kerneldiff.worker.protocol import Array


def owners(problem: Problem, role: str, scales: tuple[int, ...], matrix: tuple[int, ...]) -> Array:
    """For each value, its place among the flattened scales. These are their two shapes."""
    count, (rows, columns) = math.prod(scales), matrix
    if count == 1:
        return np.zeros(matrix, np.int64)
    across = scales[-1] if scales else 1
    if len(scales) == 1:
        match problem.choose(f"one {role} for each", "row", "column", "run of values"):
            case "row":
                across = 1
            case "run of values":
                return _blocks(problem, rows * columns, count).reshape(matrix)
    down = _blocks(problem, rows, count // across)
    return np.asarray(down[:, None] * across + _blocks(problem, columns, across))


def _blocks(problem: Problem, length: int, count: int) -> Array:
    """Blocks are a power of two long, with a short last one, or else equal."""
    size = math.ceil(length / count)
    rounded = 1 << (size - 1).bit_length()
    sizes = [rounded] if math.ceil(length / rounded) == count else []
    if not length % count and size != rounded:
        sizes.append(size)
    if not sizes:
        raise ValueError(f"{count} blocks do not cover {length} values")
    size = problem.choose("blocks are equal", *sizes) if len(sizes) > 1 and count > 1 else sizes[0]
    return np.arange(length) // size
