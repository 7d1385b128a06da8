"""Runs one function of a user's probe file."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from .failures import Unavailable
from .outputs import named_outputs, to_tensor
from .protocol import Call, Outcome, Tensor, Value


def run_probe(call: Call, convert: Callable[[Any], Tensor] = to_tensor) -> Outcome:
    """Raises whatever the probe does. `convert` reads one of the framework's arrays.

    `cases` gives `value`: the cases by name, their arrays as `Tensor`s, and `notes` holds
    "expected" if the probe defines that function. An `expected` that is absent is unavailable.
    """
    name = call.target.qualname
    module = _module(call.target.module, call.target.probe or "")
    function = getattr(module, name, None)
    if not callable(function):
        raise Unavailable(f"the probe defines no {name}()")
    if name == "cases":
        notes = ("expected",) if callable(getattr(module, "expected", None)) else ()
        return Outcome("ok", value=_cases(function(), convert), notes=notes)
    result = function(**_as_numpy(call.arguments))
    if isinstance(result, list) and all(isinstance(item, (int, float)) for item in result):
        result = np.asarray(result)
    arrays = named_outputs(result, lambda item: isinstance(item, (int, float)) or _is_array(item))
    if not arrays:
        raise Unavailable(f"the probe's {name}() returned no array")
    return Outcome("ok", outputs={key: _tensor(item, convert) for key, item in arrays.items()})


@lru_cache(maxsize=8)
def _module(stem: str, source: str) -> ModuleType:
    module = ModuleType(f"kerneldiff_probe_{stem}")
    module.__file__ = filename = f"<probe>/{stem}.py"
    # Dataclasses look their module up, and kernel compilers read their own source.
    sys.modules[module.__name__] = module
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module


def _cases(cases: Any, convert: Callable[[Any], Tensor]) -> Value:
    if not isinstance(cases, Mapping) or not all(isinstance(c, Mapping) for c in cases.values()):
        raise Unavailable("the probe's cases() must return a dict of dicts of keyword arguments")
    return _as_value(cases, convert)


def _as_value(item: Any, convert: Callable[[Any], Tensor]) -> Value:
    if isinstance(item, np.generic) and item.dtype.isbuiltin == 1:
        return item.item()
    if _is_array(item):
        return _tensor(item, convert)
    if isinstance(item, Mapping):
        return {str(key): _as_value(value, convert) for key, value in item.items()}
    if isinstance(item, (tuple, list)):
        values = [_as_value(value, convert) for value in item]
        return tuple(values) if isinstance(item, tuple) else values
    if item is None or isinstance(item, (bool, int, float, str)):
        return item
    raise Unavailable(
        f"the probe's cases() hold a {type(item).__name__}; use NumPy arrays and plain values"
    )


def _as_numpy(value: Value) -> Any:
    if isinstance(value, Tensor):
        if value.dtype != value.data.dtype.name:
            import ml_dtypes  # The probe made this array with it.

            return value.data.astype(getattr(ml_dtypes, value.dtype))
        return value.data.copy()
    if isinstance(value, dict):
        return {key: _as_numpy(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return type(value)(_as_numpy(item) for item in value)
    return value


def _is_array(item: Any) -> bool:
    return hasattr(item, "__array__") and hasattr(item, "dtype") and not isinstance(item, type)


def _tensor(item: Any, convert: Callable[[Any], Tensor]) -> Tensor:
    plain = isinstance(item, (np.ndarray, np.generic, int, float))
    tensor = to_tensor(item) if plain else convert(item)
    if tensor.data.dtype.kind not in "biufc":
        raise Unavailable(f"the probe has an array of {tensor.dtype}, which is not numeric")
    return tensor
