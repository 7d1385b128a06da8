"""How one evaluation is to run, and what is seen while it does."""

from __future__ import annotations

import sys
import traceback
from dataclasses import dataclass, field
from types import FrameType

from ..hazard_sites import NEVER_OVERFLOW, hazard_at
from ..protocol import Launch, Overflow
from ..settings import WorkerSettings
from ..tracing import SourceLine


@dataclass
class Session:
    settings: WorkerSettings
    on_gpu: bool = False
    pretend: bool = False  # Tensors on the CPU tell the release that they are on a GPU.
    wide: bool = False  # Every float is held in float64, whatever type it claims.
    watch: bool = False  # Look for overflows.
    dtype: str = "float32"  # What a wide tensor claims when nothing says otherwise.
    compile: bool = True  # Ask Triton's compiler about each interpreted kernel.
    sought: tuple[str, ...] = ()
    launches: list[Launch] | None = None  # If they are wanted.
    scouts: bool = False  # Kernels are compiled for the GPU, and not launched.

    launched: bool = False
    used_tf32: bool = False
    steps: set[SourceLine] = field(default_factory=set)  # Of interpreted kernels.
    guarded: set[SourceLine] = field(default_factory=set)  # Compiled for a GPU, or masked off.
    out_of_bounds: set[str] = field(default_factory=set)
    overflows: dict[Overflow, None] = field(default_factory=dict)

    @property
    def emulate(self) -> bool:
        return self.settings.numerics == "gpu" and not self.wide

    def overflowed(self, operation: str, lines: list[tuple[str, int]] | None = None) -> None:
        if operation not in NEVER_OVERFLOW:
            lines = self.lines_now() if lines is None else lines
            if at := hazard_at(lines, operation, self.settings):
                self.overflows[at] = None

    def lines_now(self) -> list[tuple[str, int]]:
        """The release's part of the stack, innermost first."""
        return [
            (path, line)
            for frame, line in traceback.walk_stack(sys._getframe(1))
            if (path := self.settings.relative(frame.f_code.co_filename)) is not None
        ]


def is_users(frame: FrameType, settings: WorkerSettings) -> bool:
    """Whether this code is the release's or a probe's, rather than a library's."""
    return frame.f_code.co_filename.startswith((*settings.prefixes, "<probe>"))
