"""What a release hears when it asks about the GPU on a machine that has none."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ContextDecorator
from types import SimpleNamespace
from typing import Any

import torch

from ..settings import WorkerSettings
from .session import is_users

# The newest generation without hardware that only compiled code can drive. It has few
# multiprocessors because kernels size their grids by that number.
DEVICE = SimpleNamespace(
    name="NVIDIA A100",
    major=8,
    minor=0,
    multi_processor_count=4,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=49152,
    shared_memory_per_block_optin=166912,
    shared_memory_per_multiprocessor=167936,
    total_memory=40 << 30,
    L2_cache_size=40 << 20,
    warp_size=32,
    gcnArchName="",
)


class _Idle(ContextDecorator):
    """A device guard, stream or event: on a CPU all work is done in order, at once."""

    cuda_stream = 0

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __enter__(self) -> _Idle:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def _nothing(self, *args: object, **kwargs: object) -> None:
        pass

    synchronize = record = wait = wait_stream = wait_event = record_event = _nothing


def answering(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def pretend_gpu(settings: WorkerSettings, device: Any = DEVICE) -> None:
    def to_users(value: object, honest: object) -> Callable[[], object]:
        # A library that believed it would go on to start CUDA.
        return lambda: value if is_users(sys._getframe(1), settings) else honest

    torch.cuda.is_available = to_users(True, False)
    torch.cuda.device_count = to_users(1, 0)
    answers = {
        "current_device": 0,
        "get_device_name": device.name,
        "get_device_capability": (device.major, device.minor),
        "get_device_properties": device,
        "mem_get_info": (device.total_memory, device.total_memory),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_stream": _Idle(),
        "default_stream": _Idle(),
        "set_device": None,
        "synchronize": None,
    }
    for name, value in answers.items():
        setattr(torch.cuda, name, answering(value))
    for name in ("device", "device_of", "stream", "Stream", "Event"):
        setattr(torch.cuda, name, type(name, (_Idle,), {}))
    # For each kind of absent device, the usual one formats a stack trace and keeps it.
    torch.manual_seed = lambda seed: torch.default_generator.manual_seed(int(seed))
    torch.set_default_device = answering(None)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, answering(None))
    _share_autocast()


def _share_autocast() -> None:
    """The CPU's autocast stands in for the GPU's. It widens fewer operations."""
    start, enabled, dtype = (
        torch.autocast.__init__,
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
    )
    torch.autocast.__init__ = lambda self, device_type, *a, **k: start(self, "cpu", *a, **k)
    torch.is_autocast_enabled = lambda device_type="": enabled("cpu")
    torch.get_autocast_dtype = torch.get_autocast_gpu_dtype = lambda device_type="": dtype("cpu")


def turn_compilers_off() -> None:
    """Eager code is what a release's lines say, and it starts seconds sooner."""

    def unchanged(function: Any = None, *args: object, **kwargs: object) -> Any:
        return unchanged if function is None else function

    torch.compile = torch.compiler.disable = unchanged
