"""Triton kernels that JAX code launches, through `jax_triton` or a copy of it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from ..triton_kernels import compiled_code, pinned_config
from .jaxprs import equations


def is_triton_call(equation: Any) -> bool:
    return "triton" in f"{equation.primitive.name} {equation.params.get('target_name')}"


def triton_code(jaxpr: Any) -> Iterator[CodeType]:
    for equation in filter(is_triton_call, equations(jaxpr)):
        yield from compiled_code(equation.params.get("fn"))


def pin_autotuning(module: ModuleType) -> None:
    """Timing must not choose the configuration, and trying them all takes minutes."""
    prune = module.Autotuner.prune_configs

    @functools.wraps(prune)
    def to_one(*args: Any, **kwargs: Any) -> list[Any]:
        allowed = prune(*args, **kwargs)
        return [pinned_config(allowed)] if allowed else []

    module.Autotuner.prune_configs = to_one
