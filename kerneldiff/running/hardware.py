"""What tells one machine's accelerator from another's."""

import contextlib
import functools
from pathlib import Path


@functools.cache
def nvidia_hardware() -> list[str]:
    """NVIDIA's driver and models, since a cache may be copied to another machine."""
    driver = Path("/proc/driver/nvidia")
    lines = set()
    for file in (driver / "version", *driver.glob("gpus/*/information")):
        with contextlib.suppress(OSError):
            lines.add(file.read_text(errors="replace").partition("\n")[0])
    return sorted(lines)
