"""The NVIDIA driver's version, for the report."""

from __future__ import annotations

import ctypes


def describe_driver() -> str:
    try:
        management = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return "driver unknown"
    version = ctypes.create_string_buffer(96)
    if management.nvmlInit_v2() == 0:
        management.nvmlSystemGetDriverVersion(version, len(version))
        management.nvmlShutdown()
    return f"driver {version.value.decode() or 'unknown'}"
