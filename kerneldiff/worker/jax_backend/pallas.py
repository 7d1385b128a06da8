"""Sends Pallas kernels to an interpreter, unless the device is the one they were written for."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from ..failures import Unavailable
from .chips import Pretence
from .hooks import when_imported
from .jaxprs import equations, inner_jaxprs, stack_of

_LAUNCHERS = {"pallas_call": "pallas_call", "core_map": "core", "mpmd_map": "mpmd"}
# The plain interpreter lacks these, or quietly shifts a copy that is out of bounds.
_TPU_MACHINERY = ("dma_", "semaphore_", "get_barrier", "prng_", "run_scoped")


@dataclasses.dataclass(frozen=True, order=True)
class Kernel:
    backend: str  # pallas-tpu, pallas-gpu or triton.
    interpreted: bool


class Interpreters:
    def __init__(self, device: str, pretence: Pretence) -> None:
        self._device = device
        self._pretence = pretence
        self.second_choice = False  # Use the other interpreter. JAX's caches do not know of this.
        self.launched: set[Kernel] = set()

    def install(self) -> None:
        for name, module in _LAUNCHERS.items():
            when_imported(f"jax._src.pallas.{module}", functools.partial(self._intercept, name))
        when_imported("triton.runtime.autotuner", _pin_autotuning)

    def kernels_in(self, jaxpr: Any) -> set[Kernel]:
        found = set()
        for equation in equations(jaxpr):
            name, params = equation.primitive.name, equation.params
            if name in _LAUNCHERS:
                found.add(Kernel(f"pallas-{self._chip(params)}", bool(params.get("interpret"))))
            elif "triton" in name or "triton" in str(params.get("target_name")):
                found.add(Kernel("triton", False))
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
            self.launched.add(Kernel(f"pallas-{chip}", bool(params.get("interpret"))))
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


def as_plain_jax(params: Mapping[str, Any]) -> Callable[..., Any]:
    """A `pallas_call` as a function of ordinary operations."""
    rest = {key: value for key, value in params.items() if key != "interpret"}
    mode = params["interpret"]
    if not isinstance(mode, bool):
        folder = "mosaic_gpu" if "GPU" in type(mode).__name__ else "mosaic"
        modules = (f"{folder}.interpret.interpret_pallas_call", f"{folder}.interpret")
        function = _find(modules, ["interpret_pallas_call"])
        return functools.partial(function, interpret_params=mode, **rest)
    names = ["pallas_call_hlo_interpret", "_pallas_call_impl_interpret"]
    if function := _find(["hlo_interpreter", "pallas_call"], names):
        return functools.partial(function, **rest)
    if function := _find(["pallas_call"], ["_pallas_call_impl"]):
        return functools.partial(function, interpret=True, **rest)
    raise Unavailable("this version of JAX has no Pallas interpreter that we know")


def _compiler_marks(params: Mapping[str, Any]) -> str:
    """Words that tell which compiler a launch is meant for."""
    options = params.get("compiler_params")
    meshes = [params.get("mesh"), *params.get("meshes", ())]
    words = [*params, str(params.get("backend")), *(type(x).__module__ for x in [options, *meshes])]
    return " ".join([*words, *options] if isinstance(options, Mapping) else words)


@functools.cache
def _parameters(folder: str, *names: str) -> Any:
    places = ("interpret.params", "interpret.interpret_pallas_call", "interpret")
    kind = _find([f"{folder}.{place}" for place in places], names)
    if kind is None:
        return None
    # A chip reads whatever lies past the end of an array, and kernels mask it afterwards.
    wanted = {"out_of_bounds_reads": "uninitialized", "allow_hbm_allocation_in_run_scoped": True}
    return kind(**{f.name: wanted[f.name] for f in dataclasses.fields(kind) if f.name in wanted})


def _find(modules: Iterable[str], names: Iterable[str]) -> Any:
    for module in modules:
        try:
            members = vars(importlib.import_module(f"jax._src.pallas.{module}"))
        except ImportError:
            continue
        for name in names:
            if callable(members.get(name)):
                return members[name]
    return None


def _pin_autotuning(module: ModuleType) -> None:
    """Timing must not choose the configuration, and trying them all takes minutes."""
    tuner = module.Autotuner
    initialise = tuner.__init__

    @functools.wraps(initialise)
    def with_one_configuration(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        self.configs = self.configs[:1]

    tuner.__init__ = with_one_configuration
