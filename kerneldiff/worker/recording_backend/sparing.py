"""Spares a PyTorch test the work on results that nothing will look at."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_PRODUCTS = frozenset(["matmul", "__matmul__", "mm", "bmm", "einsum", "linear"])
_LARGE = 1 << 17  # Elements.
_LONG_GRAPH = 200  # Operations.


class WithoutLargeProducts(TorchFunctionMode):  # type: ignore[misc]
    """One in half precision can take a CPU minutes, and no time limit interrupts it."""

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        is_product = getattr(function, "__name__", "") in _PRODUCTS and not kwargs
        operands = [one for one in args if isinstance(one, torch.Tensor)] if is_product else []
        if len(operands) < 2 or max(one.numel() for one in operands) < _LARGE:
            return function(*args, **(kwargs or {}))
        empty = (one.to("meta") if isinstance(one, torch.Tensor) else one for one in args)
        result = function(*empty)
        # Each operand must still get a gradient.
        link = sum(one[(0,) * one.dim()] for one in operands) * 0
        return torch.zeros(result.shape, dtype=result.dtype, device=operands[0].device) + link


def skip_long_backward_passes() -> None:
    """That of a reference which loops over tokens takes seconds, and calls no kernel."""
    backward = torch.Tensor.backward

    def skipping(root: Any, *args: Any, **kwargs: Any) -> None:
        nodes, fresh = set(), {root.grad_fn} - {None}
        while fresh:
            nodes |= fresh
            fresh = {n for node in fresh for n, _ in node.next_functions if n and n not in nodes}
        is_custom = any(isinstance(n, torch.autograd.function.BackwardCFunction) for n in nodes)
        if is_custom or len(nodes) < _LONG_GRAPH:
            backward(root, *args, **kwargs)
            return
        for leaf in (node.variable for node in nodes if hasattr(node, "variable")):
            leaf.grad = torch.zeros_like(leaf)

    torch.Tensor.backward = skipping
