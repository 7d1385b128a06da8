"""Quantised inputs: dequantising them, and multiplying them with their scales."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerneldiff.operations import base
from kerneldiff.operations.base import Form, Input, Operation, Problem
from kerneldiff.operations.blocks import owners
from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.formats import NumberFormat, Packing, number_format
from kerneldiff.operations.kinds import CODES, Kind
from kerneldiff.operations.maths import Traced
from kerneldiff.worker.protocol import Array, DType

_EXPONENT_BIAS = 127  # Of a scale that is stored as a byte: e8m0.
_MEANINGS = ("multiplies", "divides", "is the largest value")


def as_multiplier(problem: Problem, scale: Array, dtype: str, element: NumberFormat) -> Array:
    scale = np.asarray(scale, np.float64)
    if dtype == "uint8":
        return np.asarray(np.exp2(scale - _EXPONENT_BIAS))
    meaning = problem.choose("the scale", *_MEANINGS)
    return np.asarray(
        {"multiplies": scale, "divides": 1 / scale}.get(meaning, scale / element.largest)
    )


def from_multiplier(problem: Problem, factor: Array, dtype: str, element: NumberFormat) -> Array:
    if dtype == "uint8":
        return np.asarray(np.clip(np.ceil(np.log2(factor)) + _EXPONENT_BIAS, 0, 254))
    meaning = problem.choose("the scale", *_MEANINGS)
    return {"multiplies": factor, "divides": 1 / factor}.get(meaning, factor * element.largest)


def choose_packing(problem: Problem) -> Packing:
    element = problem.choose("four bits hold", "int4", "uint4", "float4_e2m1fn")
    return Packing(element, problem.choose("the low bits come first", True, False))


def block_counts(sizes: Mapping[str, int], options: Mapping[str, Any]) -> dict[str, int]:
    """Blocks along the rows (I), the features (J) and the outputs (O), and packed bytes (R)."""
    block = options.get("block")
    block = block[-1] if isinstance(block, tuple | list) and block else block
    block = block if isinstance(block, int) and block > 0 else 128
    counts = {new: math.ceil(sizes[old] / block) for new, old in zip("IJO", "TDC", strict=True)}
    return counts | {"R": sizes["D"] // 2, "X": math.ceil(sizes["D"] / 32)}


def _decoded(problem: Problem, role: str, scale_role: str, zero: Array | None = None) -> Traced:
    values, element, middle = problem[role], problem.format(role), 0
    if problem.kinds.get(role) is Kind.NIBBLES:
        packing = choose_packing(problem)
        values, element = packing.unpack(values), number_format(packing.element)
        middle = 8 * (packing.element == "uint4")
    if (scale := problem.get(scale_role)) is None:
        return values * float(problem.option(scale_role, 1.0))
    owner = owners(problem, scale_role, scale.shape, values.shape)
    multiplier = as_multiplier(problem, scale, problem.format(scale_role).name, element)
    centred = np.asarray(values, np.float64) - (middle if zero is None else zero.ravel()[owner])
    return centred * multiplier.ravel()[owner]


def _dequantise(problem: Problem) -> dict[str, Traced]:
    return {"output": _decoded(problem, "codes", "scale", problem.get("zero point"))}


def _scaled_matmul(problem: Problem) -> dict[str, Traced]:
    left, right = _decoded(problem, "left", "left scale"), _decoded(problem, "right", "right scale")
    product = left @ (right.T if problem.choose("outputs first", False, True) else right)
    return {"output": product if problem.get("bias") is None else product + problem["bias"]}


def _unlike_scales(draft: Draft, ratio: float) -> None:
    for field in draft.of(Kind.SCALE):
        field.values = field.values * ratio ** -draft.rng.random(field.values.shape)


def _extreme_codes(draft: Draft, _: float) -> None:
    for field in draft.of(*CODES):
        stored = number_format(CODES[field.kind])
        field.values = np.where(
            draft.rng.random(field.values.shape) < 0.1, stored.lowest, stored.largest
        )


def _scales(name: str, axes: str, **others: str) -> Form:
    return Form(name, axes={"scale": axes, "zero point": axes, **others})


def _stored(*kinds: Kind) -> tuple[Form, ...]:
    roles = ("codes", "left", "right")
    return tuple(Form(str(kind), kinds=dict.fromkeys(roles, kind)) for kind in kinds)


BLOCK_NAMES = r"(block|group)_?size"
SCALE = Input("scale", r"s|(\w+_)?scales?(_inv)?|absmax|stats", Kind.SCALE, "", "T1")
ZERO_POINT = Input(
    "zero point", r"zero_points?|zp|zeros", Kind.ZERO_POINT, "", "T1", required=False
)
SCALE_LAYOUTS = (
    _scales("block scales", "TJ"),
    _scales("row scales", "T1"),
    _scales("a vector of row scales", "T"),
    _scales("one scale", "1"),
    _scales("tile scales", "IJ"),
)
_CODE_NAMES = r"q|w|codes|data|packed|weights?|quantized|q_?(x|weight|data)|\w+_(q|fp8|int8|packed)"
_CASES = (
    Case("scales of unlike size", _unlike_scales, 100, "ratio", (2, 1e4), key=True, reach=1e3),
    Case("codes at the ends of their range", _extreme_codes, key=True),
)

DEQUANTISATION = Operation(
    name="dequantisation",
    keywords=r"de_?quant",
    inputs=(
        Input("codes", rf"{base.INPUT_NAMES}|{_CODE_NAMES}", Kind.INT8, "", "TD"),
        SCALE,
        ZERO_POINT,
    ),
    options={"block": BLOCK_NAMES, "format": r"(input|quant)_dtype", "scale": "scale"},
    usual={"block": (1, 32), "format": DType("int8")},
    define=_dequantise,
    sizes={"T": 16, "D": 256},
    tied=block_counts,
    layouts=SCALE_LAYOUTS,
    cases=_CASES,
)
FLOAT8_DEQUANTISATION = replace(
    DEQUANTISATION,
    name="float8 dequantisation",
    keywords=r"^(?=.*((fp|float)8|e4m3|e5m2)).*de_?quant",
    encodings=_stored(Kind.E4M3, Kind.E5M2),
)
PACKED_DEQUANTISATION = replace(
    DEQUANTISATION,
    name="four-bit dequantisation",
    keywords=r"^(?=.*((int|fp|float|w)4|4_?bit)).*de_?quant",
    layouts=tuple(replace(form, axes={**form.axes, "codes": "TR"}) for form in SCALE_LAYOUTS),
    encodings=_stored(Kind.NIBBLES),
)
MX_DEQUANTISATION = replace(
    DEQUANTISATION,
    name="microscaled dequantisation",
    keywords=r"^(?=.*mx_?fp4).*de_?quant",
    layouts=(_scales("blocks of 32", "TX", codes="TR"),),
    encodings=(Form("exponents", kinds={"codes": Kind.NIBBLES, "scale": Kind.EXPONENT}),),
)


def _operands(name: str, right: str, left_scale: str, right_scale: str) -> Form:
    return Form(name, axes={"right": right, "left scale": left_scale, "right scale": right_scale})


def _scale_of(role: str, names: str) -> Input:
    pattern = rf"({names})_?(s|scales?)|scales?_?({names})"
    return Input(f"{role} scale", pattern, Kind.SCALE, "", "1", required=False, usual=True)


_MATMUL = r"(matmul|gemm|mm|dot(?!_product)|linear)(_|$)"
SCALED_MATMUL = Operation(
    name="scaled matmul",
    keywords=rf"(scaled|int8|w8a8)_(\w+_)?{_MATMUL}",
    inputs=(
        Input("left", r"(mat_?)?(a|x|lhs|inputs?|1)(_q|_fp8|_int8)?|xq", Kind.INT8, "", "TD"),
        Input("right", r"(mat_?)?(b|w|rhs|weights?|2)(_q|_fp8|_int8)?|wq", Kind.INT8, "", "DC"),
        _scale_of("left", "a|x|lhs|input|1"),
        _scale_of("right", "b|w|rhs|weight|2|"),
        Input("bias", "bias", Kind.BIAS, "C", required=False, gradient=False),
    ),
    options={"block": BLOCK_NAMES},
    define=_scaled_matmul,
    sizes={"T": 32, "D": 256, "C": 128},
    tied=block_counts,
    layouts=(
        _operands("row and column scales", "DC", "T1", "1C"),
        _operands("outputs first, vectors of scales", "CD", "T", "C"),
        _operands("outputs first, block scales", "CD", "TJ", "OJ"),
        _operands("vectors of scales", "DC", "T", "C"),
        _operands("one scale each", "DC", "1", "1"),
    ),
    cases=_CASES,
)
WEIGHT_ONLY_MATMUL = replace(
    SCALED_MATMUL,
    name="matmul with quantised weights",
    keywords=rf"(quant\w*|w8a16|weight_only)_(\w+_)?{_MATMUL}",
    inputs=(
        replace(SCALED_MATMUL.inputs[0], kind=Kind.ACTIVATION, gradient=False),
        SCALED_MATMUL.inputs[1],
        *SCALED_MATMUL.inputs[3:],
    ),
)
FLOAT8_MATMUL = replace(
    SCALED_MATMUL,
    name="float8 matmul",
    keywords=rf"^(?=.*((fp|float)8|e4m3|e5m2)).*{_MATMUL}",
    encodings=_stored(Kind.E4M3, Kind.E5M2),
)
