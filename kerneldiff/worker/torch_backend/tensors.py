"""Between the protocol's tensors and PyTorch's."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..failures import Unavailable
from ..protocol import Tensor
from ..values import memory_of
from .session import Session

NARROW = (torch.float16, torch.bfloat16, torch.float32)


def torch_dtype(name: str) -> Any:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise Unavailable(f"PyTorch has no dtype {name}")
    return dtype


def to_torch(value: Tensor, session: Session) -> Any:
    """A copy, so that a kernel may write into it."""
    dtype = torch_dtype(value.dtype)
    memory = value.data if value.strides is None else memory_of(value.data, value.strides)
    with torch._C.DisableTorchFunction():
        tensor = torch.from_numpy(np.array(memory, order="C"))
        if session.wide and dtype in (*NARROW, torch.float64):
            tensor = claim(tensor.to(torch.float64, copy=True), dtype)
        else:
            tensor = tensor.to("cuda" if session.on_gpu else "cpu", dtype, copy=True)
        if value.strides is not None:
            tensor.as_strided_(value.data.shape, value.strides)
        return tensor


def from_torch(tensor: Any, rounded_to: Any = None) -> Tensor:
    with torch._C.DisableTorchFunction():
        plain = tensor.detach().to_dense().to("cpu", rounded_to)
        name = str(plain.dtype).removeprefix("torch.")
        if plain.is_floating_point() and name not in ("float16", "float64"):
            plain = plain.float()
        return Tensor(np.array(plain.numpy(force=True), order="C"), name)


def claim(tensor: Any, dtype: Any) -> Any:
    """Note the type that a float64 tensor stands for, on its storage, which views share."""
    vars(_holder(tensor)).setdefault("claimed_dtype", dtype)
    return tensor


def claimed_dtype(tensor: Any, session: Session) -> Any:
    """The type that the tensor would have in a native run."""
    if not session.wide or tensor.dtype != torch.float64:
        return tensor.dtype
    return vars(_holder(tensor)).get("claimed_dtype") or torch_dtype(session.dtype)


def is_widened(tensor: Any) -> bool:
    return "claimed_dtype" in vars(_holder(tensor))


def _holder(tensor: Any) -> Any:
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # Sparse tensors have none, nor do those inside `torch.func`.
        return tensor
