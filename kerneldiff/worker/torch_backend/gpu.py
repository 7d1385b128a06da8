"""Facts about a real GPU."""

from __future__ import annotations

import ctypes

import torch

from ..failures import Unavailable


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} sees no GPU")


def describe_gpu() -> str:
    return f"gpu ({torch.cuda.get_device_name()}, {_driver()})"


def is_healthy() -> bool:
    """An illegal access or a failed device assertion breaks every later CUDA call."""
    try:
        torch.cuda.synchronize()
        return bool(torch.ones(1, device="cuda").item())
    except RuntimeError:
        return False


def _driver() -> str:
    try:
        management = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return "driver unknown"
    version = ctypes.create_string_buffer(96)
    if management.nvmlInit_v2() == 0:
        management.nvmlSystemGetDriverVersion(version, len(version))
        management.nvmlShutdown()
    return f"driver {version.value.decode() or 'unknown'}"
