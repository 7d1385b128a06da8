"""NumPy code in float64: to the release's modules, the narrow float types are that one."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..failures import Unavailable
from ..protocol import Tensor
from ..settings import WorkerSettings


class _WideNumPy:
    def __getattr__(self, name: str) -> Any:
        return _widened(getattr(np, name))


def _widened(value: Any) -> Any:
    if value is np:
        return _WideNumPy()
    return np.float64 if value is np.float32 or value is np.float16 else value


@contextmanager
def casts_lifted(settings: WorkerSettings) -> Iterator[None]:
    modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    narrow = [
        (names, name, value)
        for names in modules
        if str(names.get("__file__")).startswith(settings.prefixes)
        for name, value in names.items()
        if _widened(value) is not value
    ]
    for names, name, value in narrow:
        names[name] = _widened(value)
    try:
        yield
    finally:
        for names, name, value in narrow:
            names[name] = value


def require_wide(outputs: Mapping[str, Tensor]) -> None:
    if any(tensor.dtype in ("float32", "float16") for tensor in outputs.values()):
        raise Unavailable("it rounds its result to a type that it names in text")
