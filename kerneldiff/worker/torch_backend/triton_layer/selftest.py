"""Proves bfloat16 on known sums, casts and dots. Triton's own interpreter gets them wrong."""

from typing import Any

import torch
import triton
import triton.language as tl

from ...settings import WorkerSettings
from ..session import Session

_ULP = 2.0**-7
# Ties go to the even neighbour; anything past a tie goes up.
_CASTS = [
    (1 + _ULP / 2, 1),
    (1 + 3 * _ULP / 2, 1 + 2 * _ULP),
    (1 + 0.51 * _ULP, 1 + _ULP),
    (-3, -3),
]


@triton.jit
def _kernel(singles, halves, out):  # type: ignore[no-untyped-def]
    lanes = tl.arange(0, 4)
    tl.store(out + lanes, tl.load(singles + lanes).to(tl.bfloat16))
    values = tl.load(halves + lanes)
    tl.store(out + 4 + lanes, values + values * values)
    rows = tl.broadcast_to(values[None, :], (4, 4))
    tl.store(out + 8 + lanes, tl.max(tl.dot(rows, tl.trans(rows)), 1))
    tl.store(out + 12, tl.sum(values))


def prove(interpreter: Any) -> None:
    with torch._C.DisableTorchFunction():
        singles = torch.tensor([given for given, _ in _CASTS], dtype=torch.float32)
        halves = torch.tensor([1, 2, -0.5, 17], dtype=torch.bfloat16)
        out = torch.zeros(13, dtype=torch.float32)
        session = Session(WorkerSettings("/nowhere", (), "cpu", "native", ""))
        interpreter.launch(session, _kernel, (1,), False, (singles, halves, out), {})
        found = out.tolist()
    # 17 squared rounds to 288, and 305 to 304. The dot accumulates in float32.
    expected = [*(rounded for _, rounded in _CASTS), 2, 6, -0.25, 304, *[294.25] * 4, 19.5]
    if found != expected:
        raise ArithmeticError(f"bfloat16 gave {found}, not {expected}")
