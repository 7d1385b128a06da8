"""Tensors that a release keeps between calls must not cross to another precision or device."""

from __future__ import annotations

import builtins
import sys
from types import FunctionType

from ..settings import WorkerSettings
from .tensors import is_widened
from .widening import tensors_in


def forget_tensors(settings: WorkerSettings) -> None:
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if not str(names.get("__file__")).startswith(settings.prefixes):
            continue
        for value in list(names.values()):
            if hasattr(type(value), "cache_clear") or _is_our_cache(value):
                value.cache_clear()
            elif isinstance(value, dict) and value is not vars(builtins):
                # Only these are known to come from a call rather than from the import.
                for key in [k for k, v in dict.items(value) if any(map(is_widened, tensors_in(v)))]:
                    del value[key]


def _is_our_cache(value: object) -> bool:
    return type(value) is FunctionType and hasattr(value, "cache_clear")
