"""PyTorch operations that overflow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..hazard_sites import mask_bound
from .layers import is_plain
from .session import Session
from .tensors import torch_dtype
from .widening import tensors_in

# These are judged lane by lane, so that a mask of -inf does not excuse its neighbours.
_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "truediv", "pow", "square"),
    *("exp", "exp2", "expm1", "to", "type", "half", "float"),
}
# An infinite derivative of one of these, from sound inputs, is an overflow.
_WITHOUT_POLES = {*_ELEMENTWISE, "matmul", "mm", "bmm", "einsum", "linear"}


def watch(session: Session, name: str, given: tuple[Any, ...], run: Callable[[], Any]) -> Any:
    operation = name.strip("_")
    if name.startswith(("__r", "__i")) and operation[1:] in _ELEMENTWISE:
        operation = operation[1:]
    lowest = mask_bound(torch.finfo(torch_dtype(session.dtype)).max)
    if any(isinstance(item, float) and not lowest < item < math.inf for item in given):
        return run()
    sound = [_is_sound(tensor, operation) for tensor in tensors_in(given) if _is_float(tensor)]
    earlier = [tensor.grad_fn for tensor in tensors_in(given)]
    result = run()
    for tensor in filter(_is_float, tensors_in(result) if sound else ()):
        broken = ~torch.isfinite(tensor.detach().double())
        for finite in sound:
            by_lane = operation in _ELEMENTWISE and _spreads_to(finite.shape, broken.shape)
            broken = broken & (finite if by_lane else finite.all())
        if broken.any():
            session.overflowed(operation)
        elif operation in _WITHOUT_POLES and all(finite.all() for finite in sound):
            for node in _nodes_made(tensor.grad_fn, earlier):
                _watch_derivative(session, operation, node)
    return result


def _nodes_made(node: Any, earlier: list[Any]) -> Iterator[Any]:
    """One operation may be several to autograd. A node with a `variable` is a leaf's."""
    if node is not None and node not in earlier and not hasattr(node, "variable"):
        yield node
        for child, _ in node.next_functions:
            yield from _nodes_made(child, earlier)


def _watch_derivative(session: Session, operation: str, node: Any) -> None:
    """PyTorch's own derivatives run no Python, so they answer for the line of the forward pass."""
    lines = session.lines_now()

    def check(results: tuple[Any, ...], given: tuple[Any, ...]) -> None:
        with torch._C.DisableTorchFunction():
            sound = all(t.isfinite().all() for t in tensors_in(given) if _is_float(t))
            if sound and any(t.isinf().any() for t in tensors_in(results) if _is_float(t)):
                session.overflowed(operation, lines)

    node.register_hook(check)


def _is_sound(tensor: Any, operation: str) -> Any:
    """The lanes that are neither broken already, nor a mask, nor a pole."""
    values = tensor.detach().double()
    sound = torch.isfinite(values) & (values > mask_bound(torch.finfo(tensor.dtype).max))
    return sound & (values != 0) if operation in ("div", "truediv", "pow") else sound


def _is_float(tensor: Any) -> bool:
    return is_plain(tensor) and bool(tensor.is_floating_point())


def _spreads_to(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in (1, full) for size, full in pairs)
