"""What must be set before JAX is imported."""

from __future__ import annotations

import importlib
import os
import re

from ..settings import WorkerSettings
from .autotuning import untimed_policies

HOST_DEVICES = 4

_FAITHFUL = (
    "--xla_allow_excess_precision=false",  # Otherwise XLA drops the narrowing casts we look for.
    "--xla_cpu_enable_fast_math=false",
    "--xla_cpu_enable_fast_min_max=false",  # A clip must pass a NaN on.
    f"--xla_force_host_platform_device_count={HOST_DEVICES}",
)


def configure(settings: WorkerSettings) -> None:
    os.environ.update(untimed_policies(settings.root))
    flags = list(_FAITHFUL)
    if settings.device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # A release may name a folder for it.
        os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # Only profilers read those.
        flags += _quick_to_compile(_jaxlib_version())
    else:
        os.environ.pop("JAX_PLATFORMS", None)
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Several workers share one device.
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    if settings.device == "gpu":
        flags.append("--xla_gpu_autotune_level=0")  # Timing must not choose the algorithm.
    os.environ["XLA_FLAGS"] = " ".join(flags)
    os.environ["JAX_TRACEBACK_FILTERING"] = "off"  # The innermost frame says who raised.


def _quick_to_compile(version: tuple[int, ...]) -> list[str]:
    """Each flag only for versions known to have it: an unknown one aborts the process."""
    flags = ["--xla_backend_optimization_level=0", "--xla_llvm_disable_expensive_passes=true"]
    if (0, 4, 33) <= version < (0, 13):
        flags.append("--xla_cpu_parallel_codegen_split_count=1")
    if (0, 5, 3) <= version <= (0, 11, 0):
        flags.append("--xla_cpu_use_fusion_emitters=false")
    return flags


def _jaxlib_version() -> tuple[int, ...]:
    text = importlib.import_module("jaxlib.version").__version__
    return tuple(int(part) for part in re.findall(r"\d+", text)[:3])
