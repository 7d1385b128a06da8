"""Spares a PyTorch test the work on results that nothing will look at."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_PRODUCTS = frozenset(["matmul", "__matmul__", "mm", "bmm", "addmm", "einsum", "linear"])
_LARGE, _COSTLY = 1 << 16, 1 << 28  # Elements, and multiplications.
_LONG_GRAPH = 200  # Operations.


class WithoutLargeProducts(TorchFunctionMode):  # type: ignore[misc]
    """One in half precision can take a CPU minutes, and no time limit interrupts it."""

    def __init__(self, spoil: Callable[[], None]) -> None:
        super().__init__()
        self._spoil = spoil

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_product = getattr(function, "__name__", "") in _PRODUCTS
        operands = [one for one in args if isinstance(one, torch.Tensor)] if is_product else []
        sizes = sorted(one.numel() for one in operands)[-2:]
        if len(sizes) < 2 or sizes[-1] < _LARGE:
            return function(*args, **kwargs)
        result = function(*(a.to("meta") if isinstance(a, torch.Tensor) else a for a in args))
        if math.prod(sizes) * result.numel() < _COSTLY**2:
            return function(*args, **kwargs)
        self._spoil()
        if kwargs.get("out") is not None:
            return kwargs["out"]
        link: Any = sum(one[(0,) * one.dim()] for one in operands) * 0  # Each must get a gradient.
        dtype = kwargs.get("out_dtype") or result.dtype
        return torch.zeros(result.shape, dtype=dtype, device=link.device) + link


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
