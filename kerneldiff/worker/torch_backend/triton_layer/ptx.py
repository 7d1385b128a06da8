"""Inline PTX, as far as straight-line float32 arithmetic with predicates goes."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...failures import Unavailable
from ...protocol import Array
from . import libdevice
from .formats import convert, truncate

_STATEMENT = re.compile(r"(?:@(!?)(\S+)\s+)?(\w+)((?:\.[\w:]+)*)\s*(.*)", re.DOTALL)
_ALIASES = {"ex2": "exp2", "lg2": "log2", "max": "fmax", "min": "fmin", "mad": "fma"}
_TESTS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "mov": np.asarray,
    "neg": np.negative,
    "selp": lambda yes, no, test: np.where(test, yes, no),
}
_PLAIN = {"f32", "b32", "approx", "full", "ftz", "rn"}
_WITHOUT_EFFECT = ("griddepcontrol", "bar", "membar", "fence", "prefetch", "nanosleep")


def run_ptx(text: str, inputs: Sequence[Array], outputs: int, wide: bool) -> list[Array]:
    registers = {f"${outputs + place}": data for place, data in enumerate(inputs)}
    zero = np.zeros(np.broadcast_shapes((1,), *(data.shape for data in inputs)))
    for statement in re.sub(r"//[^\n]*|[{}]", " ", text).split(";"):
        statement = statement.strip()
        if not statement or statement.startswith((".reg", *_WITHOUT_EFFECT)):
            continue
        if not (match := _STATEMENT.fullmatch(statement)):
            raise _unknown(statement)
        negated, guard, opcode, suffixes, operands = match.groups()
        target, *sources = (operand.strip() for operand in operands.split(","))
        operation = _operation(opcode, suffixes.split(".")[1:], wide)
        value = operation(*(registers[s] if s in registers else _literal(s) for s in sources))
        if opcode != "setp":
            value = convert(value, "fp32", wide)
        if guard:
            value = np.where(registers[guard] ^ bool(negated), value, registers.get(target, zero))
        registers[target] = value
    return [np.broadcast_to(registers.get(f"${n}", zero), zero.shape) for n in range(outputs)]


def _operation(opcode: str, suffixes: list[str], wide: bool) -> Callable[..., Any]:
    if opcode == "setp" and suffixes[0] in _TESTS and _PLAIN.issuperset(suffixes[1:]):
        return _TESTS[suffixes[0]]
    if opcode == "cvt" and suffixes == ["rna", "tf32", "f32"]:
        return np.asarray if wide else _round_to_tf32
    if "f32" not in suffixes or not _PLAIN.issuperset(suffixes):
        raise _unknown(".".join([opcode, *suffixes]))
    return _OTHERS.get(opcode) or libdevice.function(_ALIASES.get(opcode, opcode))


def _round_to_tf32(data: Array) -> Array:
    bits = data.astype(np.float32).view(np.uint32) + np.uint32(0x1000)
    return np.where(np.isfinite(data), truncate(bits.view(np.float32), 10), data)


def _literal(text: str) -> Array:
    try:
        hexadecimal = text.lower().startswith("0f")
        return np.array(
            struct.unpack(">f", bytes.fromhex(text[2:])) if hexadecimal else [float(text)]
        )
    except ValueError:
        raise _unknown(text) from None


def _unknown(text: str) -> Unavailable:
    return Unavailable(f"the interpreter lacks the inline PTX `{text}`")
