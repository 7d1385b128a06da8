"""The real device, and the chip that Pallas code is told of when it runs on another."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import jax
from jax._src.interpreters import pxla

from ..failures import Unavailable
from ..nvidia import describe_driver
from ..settings import WorkerSettings
from .hooks import when_imported

_CHIPS: dict[str, dict[str, Any]] = {
    "tpu": {"platform": "tpu", "device_kind": "TPU v6 lite", "num_cores": 1, "core_on_chip": 0},
    "gpu": {
        "platform": "gpu",
        "device_kind": "NVIDIA H100",
        "compute_capability": "9.0",
        "core_count": 8,  # Persistent kernels launch a program for each, and each takes time.
    },
}
_IMPORT = r"(?m)^\s*(?:from|import) [\w.]*pallas[\w. ]*[. ](?:{})\b"
_MARKS = {"tpu": "tpu", "gpu": "gpu|triton|mosaic_gpu"}
_NEEDS_REAL_DEVICES = re.compile(r"^Mesh$|(make|device)_mesh|Sharding|device_put")
_ASKS_FOR_TPU = ("jax._src.pallas.mosaic.", "jax._src.tpu_info")


def describe_device(wanted: str) -> str:
    """Raises `Unavailable` unless JAX's default device is of the wanted kind."""
    if wanted == "cpu":
        return "cpu"
    device = jax.devices()[0]
    if device.platform != wanted:
        raise Unavailable(f"JAX finds no {wanted.upper()} here, only: {device.platform}")
    driver = f", {describe_driver()}" if wanted == "gpu" else ""
    return f"{wanted} ({device.device_kind}{driver})"


def is_healthy() -> bool:
    """After an illegal access, everything that this process asks of the device fails."""
    try:
        return bool(jax.numpy.ones(()) + 1 == 2)
    except Exception:
        return False


class Pretence:
    """Answers the device queries of Pallas code with the chip that it was written for."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self.of_target = ""  # While a Pallas entry point runs, its helpers hear of its chip too.
        self.written_for = functools.cache(self._written_for)

    def install(self) -> None:
        if self._settings.device == "tpu":
            return
        jax.devices = self._answering(jax.devices, lambda chip: [chip])
        jax.local_devices = self._answering(jax.local_devices, lambda chip: [chip])
        jax.default_backend = self._answering(jax.default_backend, lambda chip: chip.platform)
        if hasattr(pxla, "get_default_device"):
            when_imported("jax.extend.backend", self._answer_default_device)
        for name in ("pallas.mosaic.core", "pallas.mosaic.tpu_info", "tpu_info"):
            when_imported(f"jax._src.{name}", _answer_tpu_info)

    def _written_for(self, filename: str) -> str:
        """tpu or gpu for a file of Pallas code, else nothing."""
        path = self._settings.relative(filename)
        if path is None or path.startswith("jax/_src/"):
            return ""
        try:
            source = Path(filename).read_text(errors="replace")
        except OSError:
            return ""
        words = re.split(r"[\W_]+", path)
        if "pallas" in words or "mosaic" in words or "import pallas" in source:
            for chip, marks in _MARKS.items():
                if set(marks.split("|")) & set(words):
                    return chip
        return next((c for c, m in _MARKS.items() if re.search(_IMPORT.format(m), source)), "")

    def _chip_for(self, caller: FrameType) -> str:
        module = str(caller.f_globals.get("__name__"))
        if module.startswith("jax._src."):
            return "tpu" if module.startswith(_ASKS_FOR_TPU) and "interpret" not in module else ""
        filename = caller.f_code.co_filename
        if self._settings.relative(filename) is None:
            return ""
        if any(map(_NEEDS_REAL_DEVICES.search, caller.f_code.co_names)):
            return ""
        return self.of_target or self.written_for(filename)

    def _answering(self, query: Any, answer: Callable[[_Chip], Any]) -> Callable[..., Any]:
        @functools.wraps(query)
        def ask(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            chip = self._chip_for(caller)
            named = [item for item in (*args, *kwargs.values()) if isinstance(item, str)]
            if chip in ("", self._settings.device) or named not in ([], [chip]):
                return query(*args, **kwargs)
            return answer(_Chip(chip))

        return ask

    def _answer_default_device(self, module: ModuleType) -> None:
        vars(module)["get_default_device"] = self._answering(pxla.get_default_device, lambda c: c)


class _Chip:
    def __init__(self, kind: str) -> None:
        vars(self).update(_CHIPS[kind])

    def __getattr__(self, name: str) -> Any:
        return getattr(jax.devices()[0], name)


def _answer_tpu_info(module: ModuleType) -> None:
    chip = _CHIPS["tpu"]
    if "get_num_device_cores" in vars(module):
        vars(module).update(
            get_device_kind=lambda: chip["device_kind"],
            get_num_device_cores=lambda: chip["num_cores"],
        )
