"""Quantising. Many codes and scales are right, so results are judged by what they dequantise to.

The right answer is the kernel's own wherever that comes close to the best that the format
allows, and is that best elsewhere.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneldiff.operations import base
from kerneldiff.operations.base import Input, Operation, Problem
from kerneldiff.operations.blocks import owners
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.dequantisation import (
    BLOCK_NAMES,
    SCALE,
    SCALE_LAYOUTS,
    ZERO_POINT,
    as_multiplier,
    block_counts,
    choose_packing,
    from_multiplier,
)
from kerneldiff.operations.formats import NumberFormat, number_format
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced
from kerneldiff.worker.protocol import Array, DType, Tensor

# A scale may cost this many times the best error: a power of two costs 2, and may clip as well.
_ADEQUATE = 4


@dataclass(frozen=True)
class _Grid:
    """The values that codes can stand for."""

    element: NumberFormat
    multiplier: Array
    zero: Array | float = 0.0

    def decode(self, codes: Array) -> Array:
        return np.asarray((codes - self.zero) * self.multiplier)

    def encode(self, x: Array) -> Array:
        scaled = np.where(self.multiplier != 0, x / self.multiplier, 0)
        return self.element.nearest(scaled + self.zero)


def _element(problem: Problem, name: str) -> NumberFormat:
    """Callers narrow a format's range, to keep it symmetric or to hold fewer bits."""
    whole = number_format(name)
    if not whole.quantised:
        raise ValueError(f"{name} is not a quantised format")
    lowest, largest = problem.option("lowest"), problem.option("largest")
    if largest is None and name == "int8":
        largest = problem.choose("the largest code", 127, 7)
    largest = whole.largest if largest is None else largest
    if lowest is None and whole.whole and whole.lowest:
        lowest = problem.choose("the lowest code", -largest - 1, -largest)
    return replace(whole, lowest=whole.lowest if lowest is None else lowest, largest=largest)


def _best_scale(problem: Problem, x: Array, grid: _Grid, owner: Array) -> tuple[Array, Array]:
    """For each block, and whether the grid's own comes close to it."""
    element, peaks = grid.element, np.zeros(owner.max() + 1)
    np.maximum.at(peaks, owner, np.abs(x))
    best = peaks / min(element.largest, (element.largest - element.lowest) / 2)
    best = np.maximum(best, problem.option("least scale") or 0.0)
    steps = best[owner] * element.step(np.where(best[owner] > 0, x / best[owner], 0))
    lost = np.bincount(owner.ravel(), np.square(grid.decode(grid.encode(x)) - x).ravel())
    return best, lost <= _ADEQUATE**2 * np.bincount(owner.ravel(), np.square(steps).ravel() / 12)


def _own_grid(
    problem: Problem, x: Array, element: NumberFormat, returned: list[Tensor]
) -> tuple[_Grid, Array]:
    """From the scale and zero point that the kernel chose, and the right answer for that scale."""
    scale = returned[0]
    owner = owners(problem, "scale", scale.data.shape, x.shape)
    zeros = [one.data for one in returned[1:2] if one.data.shape == scale.data.shape]
    zero = zeros[0].ravel()[owner].astype(np.float64) if zeros else _middle(element)
    multiplier = as_multiplier(problem, scale.data, scale.dtype, element)
    grid = _Grid(element, multiplier.ravel()[owner], zero)
    best, adequate = _best_scale(problem, x, grid, owner)
    best = from_multiplier(problem, best, scale.dtype, element)
    return grid, np.where(adequate, scale.data.ravel(), best).reshape(scale.data.shape)


def _given_grid(problem: Problem, x: Array, element: NumberFormat) -> _Grid:
    scale = problem.get("scale") if "scale" in problem.arrays else problem.option("scale")
    scale, zero = np.asarray(scale, np.float64), problem.get("zero point")
    owner = owners(problem, "scale", scale.shape, x.shape)
    multiplier = as_multiplier(problem, scale, "float32", element).ravel()[owner]
    return _Grid(element, multiplier, _middle(element) if zero is None else zero.ravel()[owner])


def _middle(element: NumberFormat) -> float:
    return 0.0 if element.lowest else (element.largest + 1) // 2


def _quantise(problem: Problem) -> dict[str, Traced]:
    x = np.asarray(problem["x"], np.float64)
    found = (one for one in problem.returned if number_format(one.dtype).quantised)
    codes = next((one for one in found if one.data.size in (x.size, x.size / 2)), None)
    if codes is None:
        raise ValueError("it returns no codes")
    own = codes.data.reshape(len(x), -1)
    packing = choose_packing(problem) if own.size < x.size else None
    element = _element(problem, packing.element if packing else codes.dtype)
    own = packing.unpack(own) if packing else own.astype(np.float64)
    others = [one for one in problem.returned if one is not codes and one.data.size < x.size]
    answers = {}
    if "scale" in problem.arrays or problem.option("scale") is not None:
        grid = _given_grid(problem, x, element)
    else:
        grid, answers["scale"] = _own_grid(problem, x, element, others)
    best = grid.encode(x)
    # The division, and the scale that was stored, are rounded too.
    slack = 2 * max(problem.epsilon("x"), *(_epsilon(one) for one in others), 1e-6) * np.abs(x)
    close = np.abs(grid.decode(own) - x) <= np.abs(grid.decode(best) - x) + slack
    right = np.where(close, own, best)
    if packing:
        right = packing.pack(right).astype(codes.dtype).astype(np.float64)
    return {"codes": right, **answers}


def _epsilon(tensor: Tensor) -> float:
    stored = number_format(tensor.dtype)
    return 0.0 if stored.quantised else stored.epsilon


def _choose_scale(problem: Problem, usual: str) -> dict[str, Traced]:
    x, target = np.asarray(problem["x"], np.float64), problem.option("format")
    element = _element(problem, target.name if isinstance(target, DType) else usual)
    return {"scale": _own_grid(problem, x, element, list(problem.returned))[1]}


def _scale_values(draft: Draft, factor: float) -> None:
    for field in draft.of(Kind.ACTIVATION):
        field.values *= factor


def _outliers(draft: Draft, factor: float) -> None:
    for field in draft.of(Kind.ACTIVATION):
        field.values[..., 3::50] *= factor


_X = Input("x", rf"{base.INPUT_NAMES}|w|weights?|hp_tensor", Kind.ACTIVATION, "TD", gradient=False)
_OPTIONS = {
    "scale": "scale",
    "format": r"(target|quant|float8|fp8|elem|output|out|q)_?dtype|dtype",
    "lowest": r"q(uant)?_?min",
    "largest": r"q(uant)?_?max",
    "least scale": base.EPSILON_NAMES,
    "block": BLOCK_NAMES,
}

QUANTISATION = Operation(
    name="quantisation",
    keywords=r"(?<!de)(?<!de_)(?<!fake_)quant(i[sz]e|_|$)|(^|_)to_(fp8|float8|int8|mx)",
    inputs=(_X, replace(SCALE, required=False), ZERO_POINT),
    options=_OPTIONS,
    usual={"format": DType("int8"), "block": (1, 32)},
    define=_quantise,
    sizes={"T": 16, "D": 256},
    tied=block_counts,
    layouts=SCALE_LAYOUTS,
    cases=(
        Case(
            "small weights",
            _scale_values,
            0.005,
            "scale",
            (0.5, 1e-6),
            key=True,
            typical=True,
            reach=1e-3,
        ),
        Case("outlier channels", _outliers, 50, "ratio", (2, 1e4), key=True, reach=1e3),
    ),
    reads_results=True,
)
SCALE_CHOICE = replace(
    QUANTISATION,
    name="choice of a scale",
    keywords=r"(choose|compute|calc\w*|get)_(\w+_)?(q_?params|scales?)(_|$)|tensor_to_scale",
    inputs=(_X,),
    define=partial(_choose_scale, usual="int8"),
)
FLOAT8_SCALE_CHOICE = replace(
    SCALE_CHOICE,
    name="choice of a float8 scale",
    keywords=rf"^(?=.*(fp|float)8).*({SCALE_CHOICE.keywords})",
    usual={**QUANTISATION.usual, "format": DType("float8_e4m3fn")},
    define=partial(_choose_scale, usual="float8_e4m3fn"),
)
