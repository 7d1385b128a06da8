"""Facts about a real GPU."""

from __future__ import annotations

import torch

from ..failures import Unavailable
from ..nvidia import describe_driver


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} sees no GPU")


def describe_gpu() -> str:
    return f"gpu ({torch.cuda.get_device_name()}, {describe_driver()})"


def is_healthy() -> bool:
    """An illegal access or a failed device assertion breaks every later CUDA call."""
    try:
        torch.cuda.synchronize()
        return bool(torch.ones(1, device="cuda").item())
    except RuntimeError:
        return False
