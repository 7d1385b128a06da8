"""The shape of an operation.

Axes are single letters: B batch, T tokens or rows, S keys, H heads, G grouped heads, K key
width, V value width, D features, C classes or outputs, N state size, W filter taps, E groups of a
matmul, Q packed sequences, P pages, Z page size and M pages for one sequence. An operation may
tie further letters to these, and "1" is an axis of length 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from kerneldiff.operations.cases import Case, Draft
from kerneldiff.operations.formats import NumberFormat, number_format
from kerneldiff.operations.kinds import Kind
from kerneldiff.operations.maths import Traced
from kerneldiff.worker.protocol import Tensor

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Input:
    role: str
    names: str  # A regular expression for the parameter's name, in snake case.
    kind: Kind
    axes: str  # As the definition sees it, with length 1 where a callable lacks one. Empty: as is.
    usual_axes: str | None = None  # As most callables take it, if that differs.
    required: bool = True
    usual: bool = False  # Pass it even where it is optional.
    gradient: bool = True


@dataclass(frozen=True)
class Form:
    """One way in which callables lay out or encode the inputs."""

    name: str
    order: str = ""  # Axes are sorted into this order.
    without: str = ""
    axes: Mapping[str, str] = field(default_factory=dict)
    kinds: Mapping[str, Kind] = field(default_factory=dict)

    def axes_of(self, spec: Input) -> str:
        if spec.role in self.axes:
            return self.axes[spec.role]
        axes = [axis for axis in spec.usual_axes or spec.axes if axis not in self.without]
        return "".join(sorted(axes, key=self.order.find) if self.order else axes)


@dataclass
class Problem:
    """What a definition is given: arrays and options by role, and conventions to choose."""

    arrays: Mapping[str, Traced]
    options: Mapping[str, Any] = field(default_factory=dict)
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    conventions: Mapping[str, int] = field(default_factory=dict)
    formats: Mapping[str, str] = field(default_factory=dict)  # By role.
    returned: tuple[Tensor, ...] = ()  # The kernel's outputs, for an operation that reads them.
    consulted: dict[str, int] = field(default_factory=dict)  # Convention to its alternatives.

    def __getitem__(self, role: str) -> Traced:
        return self.arrays[role]

    def get(self, role: str) -> Traced:
        return self.arrays.get(role)

    def format(self, role: str) -> NumberFormat:
        return number_format(self.formats.get(role, "float32"))

    def epsilon(self, role: str) -> float:
        return self.format(role).epsilon

    def choose(self, convention: str, *alternatives: Choice) -> Choice:
        """Something that packages do differently, all of them rightly. A benign run decides."""
        self.consulted[convention] = len(alternatives)
        return alternatives[self.conventions.get(convention, 0) % len(alternatives)]

    def share_heads(self, x: Traced, heads: int) -> Traced:
        """Repeat grouped heads (axis 2) until there is one for each head."""
        groups, head = x.shape[2], np.arange(heads)
        if groups == heads:
            return x
        interleaved = groups > 1 and self.choose("groups take turns", False, True)
        return x[:, :, head % groups if interleaved else head // (heads // groups)]

    def option(self, role: str, *usual: Any) -> Any:
        """An option's value. Where the callable does not state it, one of the usual ones."""
        value = self.options.get(role)
        if value is not None or not usual:
            return value
        return self.choose(role, *usual)


# Outputs by name. The first must be among the callable's; the others may be.
Definition = Callable[[Problem], dict[str, Traced]]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    keywords: str  # A regular expression for the callable's name, in snake case.
    inputs: tuple[Input, ...]
    define: Definition
    sizes: Mapping[str, int] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)  # Role to parameter names.
    layouts: tuple[Form, ...] = (Form("usual"),)
    encodings: tuple[Form, ...] = (Form("usual"),)
    cases: tuple[Case, ...] = ()  # Beside those that its inputs' kinds bring.
    confine: Callable[[Draft], None] | None = None  # Brings stressed inputs back in its domain.
    mistaken_for: Mapping[str, Definition] = field(default_factory=dict)
    sharded_axis: str | None = None  # The axis that a mesh splits.
    usual: Mapping[str, Any] = field(default_factory=dict)  # For options that must be passed.
    # Sizes that follow from the other sizes and from the options.
    tied: Callable[[Mapping[str, int], Mapping[str, Any]], Mapping[str, int]] | None = None
    updates: str = ""  # The input that its first output is a small step away from.
    reads_results: bool = False  # Many answers are right, and the kernel's own picks one.


ROWS = (Form("rows", without="B"), Form("batched rows"))
ROW_SIZES = {"T": 8, "D": 128}
SEQUENCES = (
    Form("tokens first"),
    Form("heads first", order="BHGTSKV"),
    Form("one step", without="T"),
    Form("packed", without="B"),
)

QUERY_NAMES = r"(mat_)?q|query|queries|query_states?|xq"
KEY_NAMES = r"(mat_)?k|keys?|key_states?|xk"
VALUE_NAMES = r"(mat_)?v|values?|value_states?|xv"
STATE_NAMES = r"h_?0|s0|state|(init|initial|recurrent|temporal|ssm|prev|last)_(\w+_)?states?"
SEGMENT_NAMES = r"seg(ment)?_ids?|seq_idx"
OFFSET_NAMES = r"cu(m)?_seq_?lens(_q)?|query_start_loc|cu_q_lens|offsets"
INPUT_NAMES = r"x|a|inputs?|hidden_states?|tensor|array|u"
SCALE_NAMES = r"(sm_|softmax_|attn_|qk_)?scal(e|ing)"
IGNORE_NAMES = r"ignored?_index"
EPSILON_NAMES = r"(\w+_)?eps(ilon)?"
SOFT_CAP_NAMES = r"(\w+_)?soft_?cap(ping)?(_value)?|logit_cap"
