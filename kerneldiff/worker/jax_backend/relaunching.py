"""Eager code builds its kernels and loops anew in each call. Equal ones are compiled once."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
from jax._src import pjit

from .jaxprs import is_jaxpr, is_literal, opened
from .programs import Recent, bytes_of

_LABELS = ("debug_info", "name_and_src_info")


def install() -> None:
    """JAX knows a compiled program by its jaxpr's identity, so it is handed the earlier one."""
    execute, earlier = pjit._pjit_call_impl_python, Recent[Any]()

    def execute_earlier(*operands: Any, jaxpr: Any, **params: Any) -> Any:
        return execute(*operands, jaxpr=earlier.get(_structure(jaxpr), lambda: jaxpr), **params)

    pjit._pjit_call_impl_python = execute_earlier


def _structure(value: Any) -> Hashable:
    """Equal only for values that compute the same. What we cannot see into stands for itself."""
    if is_jaxpr(value):
        return _of_jaxpr(*opened(value))
    if isinstance(value, (np.ndarray, np.generic, jax.Array, float)):  # -0.0 is not 0.0.
        return str(getattr(value, "dtype", "")), np.shape(value), bytes_of(value)
    if isinstance(value, Mapping):
        return tuple((k, _structure(v)) for k, v in value.items() if k not in _LABELS)
    if isinstance(value, (tuple, list)):
        return tuple(map(_structure, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
        return type(value), _structure(fields)
    return (type(value), value) if isinstance(value, Hashable) else object()


def _of_jaxpr(jaxpr: Any, constants: Any) -> Hashable:
    numbers: dict[Any, int] = {}

    def atoms(found: Any) -> Hashable:
        return tuple(
            (x.aval, _structure(x.val) if is_literal(x) else numbers.setdefault(x, len(numbers)))
            for x in found
        )

    inputs = atoms((*jaxpr.constvars, *jaxpr.invars))
    steps = tuple(
        (one.primitive, _structure(one.params), atoms(one.invars), atoms(one.outvars))
        for one in jaxpr.eqns
    )
    return inputs, steps, atoms(jaxpr.outvars), _structure(constants)
