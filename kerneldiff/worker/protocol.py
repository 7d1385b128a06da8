"""What the main process asks of a worker, and what it gets back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# None, bool, int, float, str, one of the classes up to `RandomKey`, or a tuple, list or dict
# of these.
Value = Any

BINARY = re.compile(r"\.(so(\.[\d.]+)?|dylib|dll|pyd)$")  # The name of a shared library.
STATE = "state."  # Begins the name of an output that an object kept, and did not return.
OPTIMISE = "<optimise>"  # As a call's method: the target builds an optimiser; see `optimising`.
_ALIKE_ROWS = ("broadcast", "repeated")  # Layouts. The second has the first's values, contiguous.
MODEL_WIDTH = 64  # Of the small model that a patch is tried on.


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array. Types that NumPy lacks (bfloat16, float8) are held, exactly, in float32."""

    data: Array
    dtype: str
    # Outside JAX, how it lies in memory, counted in elements. None: contiguous. Where a stride is
    # 0, `data` is constant along that axis.
    strides: tuple[int, ...] | None = None


@dataclass(frozen=True)
class DType:
    """The framework's dtype object of this name."""

    name: str


@dataclass(frozen=True)
class Reference:
    """An object that the release or its framework defines, such as an enum's member."""

    module: str
    qualname: str
    foreign: bool = False  # It belongs to a package that the release depends on.

    def __str__(self) -> str:
        return self.qualname


@dataclass(frozen=True)
class Build:
    """The result of calling `of` with keyword arguments, such as a config object."""

    of: Reference
    arguments: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Namespace:
    """A stand-in for a config object: plain attributes."""

    attributes: dict[str, Value]


@dataclass(frozen=True)
class RandomKey:
    """The framework's source of randomness, seeded."""

    seed: int = 0


@dataclass(frozen=True)
class Target:
    """What to call: a function, an `autograd.Function`, a layer, a factory or a probe."""

    module: str
    qualname: str
    framework: str  # jax, torch or numpy.
    path: str = ""  # The defining file, relative to the release's root.
    probe: str | None = None  # A probe's source; `qualname` is then cases, run or expected.
    # The architecture in `transformers` that it patches. With no `qualname`, nothing patches it.
    patches: str = ""


@dataclass(frozen=True)
class Sharding:
    """Run under `shard_map` on a one-axis mesh. The outputs are replicated."""

    axis_name: str
    devices: int
    split: dict[str, int]  # Argument name to the axis that is split; others are replicated.


@dataclass(frozen=True)
class Invocation:
    """An earlier call on the same object, or of the same function. Its result is dropped."""

    arguments: dict[str, Value]
    method: str = ""


@dataclass(frozen=True)
class Call:
    """One evaluation.

    `arguments` are by parameter name, in the signature's order; the worker passes by position
    whatever must be (`Function.apply`, positional-only parameters), filling gaps with defaults.
    With `construct`, the target is first called with those arguments, and its result (a layer
    with weights seeded by their names, or a factory's function) is called with `arguments`.
    """

    target: Target
    arguments: dict[str, Value]
    construct: dict[str, Value] | None = None
    method: str = ""  # Of the constructed object; empty calls the object itself.
    before: tuple[Invocation, ...] = ()
    dtype: str = "float32"  # Of a layer's weights.
    training: bool = False  # A layer's mode.
    own_weights: bool = False  # A layer keeps the weights that it starts with.
    autocast: bool = False  # PyTorch's forward pass runs under autocast to bfloat16.
    environment: dict[str, str] = field(default_factory=dict)  # Variables, also during import.
    cotangent_layout: str = ""  # Or "scaled", or one of `laid_out`'s.
    differentiate: tuple[str, ...] = ()  # Arguments whose gradients are wanted.
    seeded_outputs: tuple[str, ...] | None = None  # These get a cotangent; None: all floats.
    sharding: Sharding | None = None
    float64: bool = False  # Re-evaluate in float64, with narrowing casts lifted.
    hazards: bool = False  # Report overflows, of both passes.
    trace: bool = False  # Report the release's functions and lines that ran.
    branches: bool = False  # With `trace`: settle `guarded_lines`, at the cost of another run.
    lower_only: bool = False  # JAX reports `program`, and runs nothing.
    lines_only: bool = False  # With `trace`: no numbers are wanted, so no compiler is asked.
    sought: tuple[str, ...] = ()  # If any, only Triton kernels with code in these files run.
    launches: bool = False  # Report what each interpreted Triton launch compiles to.


@dataclass(frozen=True)
class Overflow:
    """An operation with finite inputs and a non-finite result."""

    path: str
    line: int
    operation: str


@dataclass(frozen=True)
class Launch:
    digest: str  # Of a Triton kernel's IR, grid, options and arguments. Empty if it has no IR.
    lines: dict[str, tuple[int, ...]]  # By path: where each statement that was compiled begins.


@dataclass(frozen=True)
class Outcome:
    """The result of a call.

    `status` is one of:
      ok
      refused      the release's code raised on purpose (`raise`, `assert`, a type check)
      crashed      any other exception, or the process died
      timeout
      unavailable  it does not import, or this machine or worker cannot run it; no fault of
                   the kernel's, and never a verdict

    Outputs are named by their place in the result: "0" for a lone array, "0", "1" for a tuple
    (None keeps its place and is left out), the key or field for a dict or dataclass, joined
    with dots when nested. A call that returns no array gives the arguments that it wrote into,
    by their names. After the outputs comes what the calls changed in their object, as
    "state.NAME": state that is missing did not change. Gradients are named by argument, and a
    layer's by "self.<weight>".

    `lines` holds, by path, the lines that ran inside functions, and the first line of the
    statement that holds each. `guarded_lines` were traced or compiled, and are not known to have
    run: they lie in a branch that values choose, or in a Triton kernel on a GPU.
    """

    status: str
    message: str = ""  # "ValueError: ...", without this machine's paths.
    outputs: dict[str, Tensor] = field(default_factory=dict)
    gradients: dict[str, Tensor] = field(default_factory=dict)
    overwritten: tuple[str, ...] = ()  # The arguments that the forward pass wrote into.
    gradient_status: str = "ok"  # The forward pass can work where the backward does not.
    gradient_message: str = ""
    backend: str = ""  # What really ran: xla, pallas-tpu, pallas-gpu, triton or torch.
    execution: str = "hardware"  # Or interpreter, or emulation.
    device: str = "cpu"  # Such as "gpu (NVIDIA H100, driver 580.1)".
    matmul_bits: int = 23  # Mantissa bits that float32 operands keep in its coarsest matmul.
    program: str = ""  # Digest of the lowered program and its outputs' names; or empty.
    executed: tuple[tuple[str, str], ...] = ()  # Path and bare name, with `trace`.
    lines: dict[str, tuple[int, ...]] = field(default_factory=dict)  # With `trace`.
    guarded_lines: dict[str, tuple[int, ...]] = field(default_factory=dict)
    native_libraries: tuple[str, ...] = ()  # The release's binaries that it executed, by path.
    out_of_bounds: str = ""  # Such as "_scan reads out of bounds", from Triton's interpreter.
    overflows: tuple[Overflow, ...] = ()
    launches: tuple[Launch, ...] = ()
    missing_module: str = ""  # With `unavailable`: the import that failed.
    # On an accelerator: a repeat's relative L2 distance, by output or "gradient of NAME".
    noise: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # For the user, such as "loaded without vllm".
    value: Value = None  # What a probe's `cases()` returned.


def laid_out(tensor: Tensor, layout: str) -> Tensor:
    """The same values, transposed or sliced in memory; or its first row, broadcast."""
    data = tensor.data
    if layout in ("", "repeated", "scaled") or not data.ndim or not data.size:
        return tensor
    if layout == "broadcast":
        view = np.broadcast_to(np.ascontiguousarray(data[:1]), data.shape)
    elif layout == "transposed" and data.ndim > 1:
        view = np.ascontiguousarray(data.swapaxes(-1, -2)).swapaxes(-1, -2)
    elif layout == "sliced" and data.ndim > 1:
        view = np.concatenate([data, data], axis=-1)[..., : data.shape[-1]]
    else:
        view = np.repeat(data, 2, axis=-1)[..., ::2]
    strides = tuple(step // view.itemsize for step in view.strides)
    return Tensor(np.ascontiguousarray(view), tensor.dtype, strides)


def cotangent(position: int, shape: tuple[int, ...], layout: str = "") -> Array:
    """The signed cotangent of the output at this place in `Outcome.outputs`.

    The same bytes in every NumPy version, exact in every float type, and never zero.
    """
    stream = np.random.RandomState(1000 + position)
    size = stream.randint(16, 97, size=shape) / 64
    values = np.asarray(size * (2 * stream.randint(0, 2, size=shape) - 1), dtype=np.float32)
    if layout == "scaled":  # As by a loss scale.
        values *= 4096
    return np.repeat(values[:1], shape[0], 0) if shape and layout in _ALIKE_ROWS else values
