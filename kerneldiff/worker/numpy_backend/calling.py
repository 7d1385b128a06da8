"""Makes the call, on NumPy's arrays."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..failures import Unavailable
from ..loading import load
from ..outputs import named_outputs, to_tensor
from ..protocol import Call, Reference, Tensor
from ..settings import WorkerSettings
from ..state import arguments_among, arrays_of, as_state, changed
from ..values import Makers, invoke, memory_of, method_of, realise, seed_python


def evaluate(
    target: Any, call: Call, settings: WorkerSettings
) -> tuple[dict[str, Tensor], tuple[str, ...]]:
    """The outputs, and the arguments that it wrote into."""

    def dtype(name: str) -> Any:
        if not hasattr(np, name) and name != "bool":
            raise Unavailable(f"NumPy has no {name}")
        return np.float64 if call.float64 and name.startswith("float") else np.dtype(name).type

    def array(tensor: Tensor) -> Any:
        if tensor.strides is None:
            return tensor.data.astype(dtype(tensor.dtype))
        memory = memory_of(tensor.data, tensor.strides).astype(dtype(tensor.dtype))
        return as_strided(memory, tensor.data.shape, [n * memory.itemsize for n in tensor.strides])

    def reference(named: Reference) -> Any:
        if named.module.partition(".")[0] == "numpy":
            return pkgutil.resolve_name(f"{named.module}:{named.qualname}")
        return load(named.module, named.qualname, settings)[0]

    makers = Makers(array, dtype, np.random.default_rng, reference)
    seed_python()
    if call.construct is not None:
        target = invoke(target, realise(call.construct, makers))
    initial = _copies(arrays_of(target, _is_array))
    for earlier in call.before:
        invoke(method_of(target, earlier.method), realise(earlier.arguments, makers))
    arguments = realise(call.arguments, makers)
    given = _copies(named_outputs(arguments, _is_array))
    seed_python()
    result = invoke(method_of(target, call.method), arguments)
    written = changed(given, _copies(named_outputs(arguments, _is_array)))
    outputs = _copies(named_outputs(result, lambda one: _is_array(one) or type(one) is float))
    state = changed(initial, _copies(arrays_of(target, _is_array)))
    return (outputs or written) | as_state(state), arguments_among(written)


def _is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"


def _copies(arrays: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: to_tensor(np.array(array, order="C")) for name, array in arrays.items()}
