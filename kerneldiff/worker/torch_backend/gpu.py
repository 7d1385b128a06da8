"""Facts about a real GPU."""

from __future__ import annotations

from types import SimpleNamespace

import torch

from ..failures import Unavailable
from ..nvidia import describe_driver
from .pretence import DEVICE


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} sees no GPU")


def describe_gpu() -> str:
    return f"gpu ({torch.cuda.get_device_name()}, {describe_driver()})"


def nvidia_properties() -> SimpleNamespace | None:
    """As plain data. None for another maker's device."""
    if not torch.version.cuda:
        return None
    real = torch.cuda.get_device_properties(0)
    return SimpleNamespace(**{k: getattr(real, k, usual) for k, usual in vars(DEVICE).items()})


def is_healthy() -> bool:
    """An illegal access or a failed device assertion breaks every later CUDA call."""
    try:
        torch.cuda.synchronize()
        return bool(torch.ones(1, device="cuda").item())
    except RuntimeError:
        return False
