"""PyTorch operations that overflow."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ..hazard_sites import mask_bound
from .session import Session
from .tensors import torch_dtype
from .widening import tensors_in

# These are judged lane by lane, so that a mask of -inf does not excuse its neighbours.
_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "truediv", "pow", "square"),
    *("exp", "exp2", "expm1", "to", "type", "half", "float"),
}


def watch(session: Session, name: str, given: tuple[Any, ...], run: Callable[[], Any]) -> Any:
    operation = name.strip("_")
    if name.startswith(("__r", "__i")) and operation[1:] in _ELEMENTWISE:
        operation = operation[1:]
    lowest = mask_bound(torch.finfo(torch_dtype(session.dtype)).max)
    if any(isinstance(item, float) and not lowest < item < math.inf for item in given):
        return run()
    sound = [_is_sound(tensor, operation) for tensor in tensors_in(given) if _is_float(tensor)]
    result = run()
    for tensor in filter(_is_float, tensors_in(result) if sound else ()):
        broken = ~torch.isfinite(tensor.detach().double())
        for finite in sound:
            by_lane = operation in _ELEMENTWISE and _spreads_to(finite.shape, broken.shape)
            broken = broken & (finite if by_lane else finite.all())
        if broken.any():
            session.overflowed(operation)
    return result


def _is_sound(tensor: Any, operation: str) -> Any:
    """The lanes that are neither broken already, nor a mask, nor a pole."""
    values = tensor.detach().double()
    sound = torch.isfinite(values) & (values > mask_bound(torch.finfo(tensor.dtype).max))
    return sound & (values != 0) if operation in ("div", "truediv", "pow") else sound


def _is_float(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.layout == torch.strided)


def _spreads_to(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in (1, full) for size, full in pairs)
