"""One way to call an entry point, as plain data. Every origin gives this one type."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kerneldiff.discovery.signatures import Signature
from kerneldiff.model import Origin
from kerneldiff.operations import CONSTANTS, Kind, Operation, base
from kerneldiff.static import CodeIndex, Definition
from kerneldiff.worker.protocol import DType, Target, Tensor, Value

INPUT_DTYPE = DType("input")  # Stands for the dtype under test.
SHARDS = 4
_USUAL_SIZES = {
    "B": 2,
    "T": 128,
    "H": 2,
    "K": 32,
    "D": 128,
    "N": 16,
    "W": 4,
    "E": 4,
    "Z": 16,
    "Q": 2,
    "depth": 8,
    "height": 16,
    "breadth": 24,
}
_UNNAMED_SIZE = 32
_ANY_OPTIONS = {"ignore index": base.IGNORE_NAMES}  # Stress cases read these of any callable.


@dataclass(frozen=True)
class Size:
    """Stands for the length of an axis."""

    axis: str


@dataclass(frozen=True)
class Statistics:
    """Of an array's finite values."""

    mean: float
    spread: float
    low: float
    high: float
    negative: float = 0.0  # The share of its values, like the next.
    finite: float = 1.0
    ascending: bool = False  # Along its last axis.


@dataclass(frozen=True)
class Observation:
    """An array of a real call, by which others like it are drawn at any size."""

    shape: tuple[int, ...]
    dtype: str  # Empty: the dtype under test.
    strides: tuple[int, ...] | None = None
    statistics: Statistics | None = None
    total: str = ""  # The axis whose length its integers end at, or add up to.
    below: tuple[str, ...] = ()  # The axes that its integers may point into.


@dataclass(frozen=True)
class Slot:
    """A parameter that takes an array."""

    parameter: str
    role: str  # The operation's name for it, or else the parameter's.
    kind: Kind
    axes: tuple[str, ...]  # Letters, the authors' words, numbers, or such as "Q+1" and "H*K".
    gradient: bool = True
    # The values that were seen. Other sizes get a corner of them, or copies side by side.
    seen: Tensor | None = field(default=None, repr=False)
    observed: Observation | None = None

    @property
    def differentiable(self) -> bool:
        return self.gradient and self.kind not in CONSTANTS and "." not in self.parameter


@dataclass(frozen=True)
class Sample:
    label: str  # The same for the same proposal in another release.
    signature: Signature
    operation: Operation | None
    slots: tuple[Slot, ...]
    spare: tuple[Slot, ...]  # Optional arrays that are not passed.
    values: Mapping[str, Value]
    sizes: Mapping[str, int]
    block: int = 64
    dtype: str = "float32"  # The widest that it accepts.
    mesh_axis: str | None = None  # The parameter that names one, when sharded.
    tentative: bool = False  # Of use only if the operation's definition confirms it.
    origin: Origin = Origin.INFERRED
    answer: Target | None = None  # Gives the right result for the same arguments.
    # What a test compares it with, in a release that holds the tests.
    reference: tuple[CodeIndex, Definition] | None = field(default=None, repr=False)
    training: bool = False
    own_weights: bool = False
    wide_weights: bool = False  # They stay float32 beside narrower activations.
    autocast: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    layout: str = ""  # Of its signals in memory: see `laid_out`.
    cotangent_layout: str = ""
    # The object was called before, on other values, with these arguments in place of `values`.
    earlier: tuple[Mapping[str, Value], ...] = ()

    @property
    def axes(self) -> set[str]:
        return {axis for slot in self.slots for axis in slot.axes}

    @property
    def has_our_sizes(self) -> bool:
        """Guessed, or a test's made smaller: nothing says that the callable takes them."""
        shrunk = any(s.observed and s.observed.shape != self.shape(s) for s in self.slots)
        return self.origin is Origin.INFERRED or (shrunk and self.origin is Origin.TESTS)

    @cached_property
    def all_sizes(self) -> Mapping[str, int]:
        """Axes that are not set apart are equal, so that mistaking one for another is harmless."""
        sizes = _USUAL_SIZES | dict(self.sizes)
        for axis, same in (("S", "T"), ("G", "H"), ("V", "K"), ("C", "D")):
            sizes.setdefault(axis, sizes[same])
        sizes.setdefault("M", math.ceil(sizes["S"] / sizes["Z"]))
        sizes.setdefault("P", sizes["M"] * max(sizes["B"], sizes["Q"]))
        # A call that was seen is valid as it is.
        seen = {} if self.origin is Origin.INFERRED else dict(self.sizes)
        return sizes | self._tied(sizes) | seen

    def resized(self, sizes: Mapping[str, int]) -> "Sample":
        """With these lengths, except where that would break a tie of its operation's."""
        changed = replace(self, sizes={**self.sizes, **sizes})
        if self.origin is Origin.INFERRED:
            return changed
        before, after = self.all_sizes, changed.all_sizes
        held = {axis for axis, length in self._tied(before).items() if length == before.get(axis)}
        kept = {axis: length for axis, length in changed._tied(after).items() if axis in held}
        return replace(self, sizes={**changed.sizes, **kept}) if sizes else self

    def _tied(self, sizes: Mapping[str, int]) -> dict[str, int]:
        if not (self.operation and self.operation.tied):
            return {}
        settings = {
            role: sizes.get(value.axis) if isinstance(value, Size) else value
            for role, value in self._settings.items()
        }
        return dict(self.operation.tied(sizes, settings))

    def length(self, axis: str) -> int:
        sizes = self.all_sizes
        if axis in sizes:
            return sizes[axis]

        def factor(word: str) -> int:
            return int(word) if word.isdigit() else sizes.get(word, sizes.get("_", _UNNAMED_SIZE))

        return sum(math.prod(map(factor, term.split("*"))) for term in axis.split("+"))

    def shape(self, slot: Slot) -> tuple[int, ...]:
        return tuple(self.length(axis) for axis in slot.axes)

    def options(self) -> dict[str, Any]:
        """The operation's options, as passed or else as the callable's defaults state them."""
        return {
            role: self.length(value.axis) if isinstance(value, Size) else value
            for role, value in self._settings.items()
        }

    @cached_property
    def _settings(self) -> dict[str, Any]:
        found = {}
        for role, names in (self.operation.options if self.operation else _ANY_OPTIONS).items():
            for parameter in self.signature.parameters:
                if re.fullmatch(names, parameter.key) and not parameter.may_be_array:
                    found[role] = self.values.get(parameter.name, parameter.default)
                    break
        return found


def with_arrays(sample: Sample, names: Collection[str]) -> Sample:
    added = [slot for slot in sample.spare if slot.parameter in names]
    required = {p.name for p in sample.signature.parameters if p.required and not p.takes_none}
    # Optional gates are alternatives to each other more often than not.
    gated = any(slot.kind is Kind.LOG_DECAY for slot in added)
    dropped = [
        slot
        for slot in sample.slots
        if gated and slot.kind is Kind.LOG_DECAY and slot.parameter not in required
    ]
    slots = [slot for slot in (*sample.slots, *added) if slot not in dropped]
    spare = [slot for slot in (*sample.spare, *dropped) if slot not in added]
    sizes = dict(sample.sizes)
    if any(slot.kind is Kind.OFFSETS for slot in added):
        sizes["B"] = 1  # Packed sequences share one row, and each has a state of its own.
        slots = [
            replace(slot, axes=("Q", *slot.axes[1:])) if slot.kind is Kind.STATE else slot
            for slot in slots
        ]
    values = {name: value for name, value in sample.values.items() if name not in names}
    values |= {slot.parameter: None for slot in dropped}
    return replace(sample, slots=tuple(slots), spare=tuple(spare), sizes=sizes, values=values)
