"""Sends Pallas kernels to an interpreter, unless the device is the one they were written for."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
from collections.abc import Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from jax._src import callback, dispatch, effects
from jax._src.interpreters import mlir
from jax.interpreters import mlir as public_mlir

from . import deadlocks, ref_views
from .chips import Pretence
from .hooks import when_imported
from .jaxprs import equations, inner_jaxprs, stack_of
from .triton_calls import is_triton_call, pin_autotuning

_LAUNCHERS = {"pallas_call": "pallas_call", "core_map": "core", "mpmd_map": "mpmd"}
# The plain interpreter lacks these, or quietly shifts a copy that is out of bounds.
_TPU_MACHINERY = ("dma_", "semaphore_", "get_barrier", "prng_", "run_scoped")
_TPU_INTERPRETER = (
    "jax._src.pallas.mosaic.interpret",
    "jax._src.pallas.mosaic.interpret.interpret_pallas_call",
)
# A chip reads whatever lies past the end of an array, and pads each buffer to whole tiles.
_LIKE_A_CHIP = {
    "out_of_bounds_reads": "uninitialized",
    "buffer_bounds": "padded",
    "allow_hbm_allocation_in_run_scoped": True,
}


@dataclasses.dataclass(frozen=True, order=True)
class PallasLaunch:
    backend: str  # pallas-tpu, pallas-gpu or triton.
    interpreted: bool


class Interpreters:
    def __init__(self, device: str, pretence: Pretence) -> None:
        self._device = device
        self._pretence = pretence
        self.second_choice = False  # Use the other interpreter. JAX's caches do not know of this.
        self.launched: set[PallasLaunch] = set()

    def install(self) -> None:
        for name, module in _LAUNCHERS.items():
            when_imported(f"jax._src.pallas.{module}", functools.partial(self._intercept, name))
        for module in _TPU_INTERPRETER:
            when_imported(module, ref_views.install)
            when_imported(module, _pad_float64)
            when_imported(module, _allow_callbacks)
        for module in (_TPU_INTERPRETER[0], f"{_TPU_INTERPRETER[0]}.shared_memory"):
            when_imported(module, deadlocks.install)
        when_imported("triton.runtime.autotuner", pin_autotuning)

    def kernels_in(self, jaxpr: Any) -> set[PallasLaunch]:
        found = set()
        for equation in equations(jaxpr):
            name, params = equation.primitive.name, equation.params
            if name in _LAUNCHERS:
                found.add(
                    PallasLaunch(f"pallas-{self._chip(params)}", bool(params.get("interpret")))
                )
            elif is_triton_call(equation):
                found.add(PallasLaunch("triton", False))
        return found

    def _intercept(self, name: str, module: ModuleType) -> None:
        primitive = getattr(module, f"{name}_p", None)
        if primitive is None:
            return
        bind = primitive.bind

        def launch(*operands: Any, **params: Any) -> Any:
            chip = self._chip(params)
            if chip != self._device and "interpret" in params:
                params["interpret"] = self._interpreter(name, chip, params)
            self.launched.add(PallasLaunch(f"pallas-{chip}", bool(params.get("interpret"))))
            return bind(*operands, **params)

        primitive.bind = launch

    def _chip(self, params: Mapping[str, Any]) -> str:
        marks = _compiler_marks(params)
        if any(mark in marks for mark in ("triton", "mosaic_gpu", "num_warps")):
            return "gpu"
        if "mosaic" in marks:
            return "tpu"
        files = (
            filename
            for body in inner_jaxprs(params)
            for equation in body.eqns[-1:]
            for filename, _ in stack_of(equation)
        )
        chip = next(filter(None, map(self._pretence.written_for, files)), self._pretence.of_target)
        return chip or ("gpu" if self._device == "gpu" else "tpu")

    def _interpreter(self, launcher: str, chip: str, params: Mapping[str, Any]) -> Any:
        if chip == "gpu":
            if "mosaic_gpu" not in _compiler_marks(params):
                return True
            return _parameters("mosaic_gpu", "InterpretGPUParams") or True
        names = {e.primitive.name for body in inner_jaxprs(params) for e in equations(body)}
        faithful = launcher != "pallas_call" or any(n.startswith(_TPU_MACHINERY) for n in names)
        if faithful == self.second_choice:
            return True
        return _parameters("mosaic", "InterpretParams", "TPUInterpretParams") or True


def as_plain_jax(equation: Any) -> Any:
    """A kernel's launch as a function of ordinary operations.

    Every version of JAX lowers an interpreted launch by handing such a function to `lower_fun`.
    """
    mode: Any = equation.params["interpret"] or True
    if hasattr(mode, "dma_execution_mode"):
        # A wait counts bytes of the original dtype, which a widened copy would reach too early.
        mode = dataclasses.replace(mode, dma_execution_mode="eager")
    avals = [variable.aval for variable in equation.invars]
    context = SimpleNamespace(avals_in=avals, module_context=SimpleNamespace(platforms=("cpu",)))
    entry = mlir._lowerings[equation.primitive]
    lower_fun = mlir.lower_fun
    mlir.lower_fun = public_mlir.lower_fun = lambda function, **_: lambda *_: function
    try:
        rule = getattr(entry, "rule", entry)
        return rule(context, *avals, **{**equation.params, "interpret": mode})
    finally:
        mlir.lower_fun = public_mlir.lower_fun = lower_fun


def recover() -> None:
    """Forget a failure inside the TPU interpreter, or every later kernel would inherit it."""
    dispatch.runtime_tokens.clear()
    for name in _TPU_INTERPRETER:
        if reset := getattr(sys.modules.get(name), "reset_tpu_interpret_mode_state", None):
            reset()


def _compiler_marks(params: Mapping[str, Any]) -> str:
    """Words that tell which compiler a launch is meant for."""
    options = params.get("compiler_params")
    meshes = [params.get("mesh"), *params.get("meshes", ())]
    words = [*params, str(params.get("backend")), *(type(x).__module__ for x in [options, *meshes])]
    return " ".join([*words, *options] if isinstance(options, Mapping) else words)


@functools.cache
def _parameters(folder: str, *names: str) -> Any:
    """The settings of this folder's own interpreter, if this version of JAX has one."""
    for place in ("interpret.params", "interpret.interpret_pallas_call", "interpret"):
        try:
            members = vars(importlib.import_module(f"jax._src.pallas.{folder}.{place}"))
        except ImportError:
            continue
        for kind in filter(None, map(members.get, names)):
            known = {field.name for field in dataclasses.fields(kind)}
            return kind(**{key: value for key, value in _LIKE_A_CHIP.items() if key in known})
    return None


def _pad_float64(module: ModuleType) -> None:
    """A TPU has no tiles for float64, so a widened buffer is padded as float32's would be."""
    if usual := vars(module).get("_get_padded_shape"):
        vars(module)["_get_padded_shape"] = lambda shape, dtype: usual(
            shape, dtype if dtype.itemsize <= 4 else np.dtype("float32")
        )


def _allow_callbacks(module: ModuleType) -> None:
    """The interpreter's side effects stay within one launch, so a gradient may repeat it."""
    for allowed in (effects.custom_derivatives_allowed_effects, effects.remat_allowed_effects):
        allowed.add_type(callback.IOEffect)
        allowed.add_type(callback.OrderedIOEffect)
