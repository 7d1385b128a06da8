"""An array of any framework as plain data: its layout, statistics and perhaps values."""

from __future__ import annotations

import base64
import contextlib
import math
import sys
from typing import Any

Data = dict[str, Any]
_MOST_MEASURED = 1 << 20


def framework_of(value: object) -> str:
    """Empty if it is no array. A framework that is not imported has made none."""
    for name, kind in (("torch", "Tensor"), ("jax", "Array"), ("numpy", "ndarray")):
        if isinstance(value, getattr(sys.modules.get(name), kind, ())):
            return name
    return ""


def layout(array: Any, framework: str) -> Data:
    found = {
        "type": "array",
        "shape": [int(length) for length in array.shape],
        "dtype": str(array.dtype).removeprefix("torch."),
        "gradient": framework == "jax",
    }
    if framework == "torch":
        found["gradient"] = array.requires_grad and sys.modules["torch"].is_grad_enabled()
        if not array.is_contiguous():
            found["strides"] = list(array.stride())
    return found


def contents(array: Any, framework: str, most_values: int) -> Data:
    """Empty where there are no values to read, as in a tracer or a tensor on `meta`."""
    with contextlib.suppress(Exception):
        return measured(_on_host(array, framework), most_values)
    return {}


def corner(array: Any, most: int = _MOST_MEASURED) -> Any:
    """At most so many elements. Whole rows are kept for as long as may be."""
    shape = list(array.shape)
    for axis in range(len(shape)):
        rest = math.prod(shape[:axis] + shape[axis + 1 :])
        shape[axis] = min(shape[axis], max(most // max(rest, 1), 1))
    return array if shape == list(array.shape) else array[tuple(map(slice, shape))]


def measured(array: Any, most_values: int) -> Data:
    import numpy as np

    array = np.asarray(array)
    if array.dtype.isbuiltin != 1:
        array = array.astype(np.float32)
    if array.dtype.kind == "c" or array.itemsize > 8:  # A recording cannot hold such values.
        return {}
    finite = array[np.isfinite(array)].astype(np.float64)
    found: Data = {}
    if finite.size:
        size = float(np.abs(finite).max()) or 1.0  # Squares of huge values would overflow.
        found["statistics"] = {
            "mean": float((finite / size).mean() * size),
            "spread": float((finite / size).std() * size),
            "low": float(finite.min()),
            "high": float(finite.max()),
            "negative": float((finite < 0).mean()),
            "finite": finite.size / array.size,
            "ascending": bool(array.ndim and (array[..., 1:] >= array[..., :-1]).all()),
        }
    if most_values and array.size:
        kept = corner(array, most_values)
        data = kept.astype(kept.dtype.newbyteorder("<")).tobytes()
        found["values"] = {
            "shape": list(kept.shape),
            "dtype": kept.dtype.name,
            "base64": base64.b64encode(data).decode(),
        }
    return found


def _on_host(array: Any, framework: str) -> Any:
    if framework == "jax" and hasattr(array, "to_concrete_value"):
        array = array.to_concrete_value()  # None under `jit`, which ends this.
    if framework == "jax":
        with sys.modules["jax"].ensure_compile_time_eval():
            return corner(array.addressable_data(0))
    if framework == "numpy":
        return corner(array)
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        if array.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a copy would spoil the graph that is being captured")
        local = getattr(array, "_local_tensor", array)
        part = corner(local.detach()).cpu()
        narrow = part.is_floating_point() and part.element_size() < 4
        return (part.float() if narrow else part).numpy()
