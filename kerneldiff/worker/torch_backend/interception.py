"""Sees every PyTorch call of a release: poisons new buffers, redirects devices, widens floats."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from .overflows import watch
from .session import Session, is_users
from .tensors import claimed_dtype
from .widening import run_wide

_UNINITIALISED = frozenset(
    ["empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"]
)
_PRETENDED = {"is_cuda": True, "is_cpu": False, "device": torch.device("cuda", 0)}
_active: list[Interceptor] = []


class Interceptor(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        session, kwargs = self._session, kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "__get__":
            attribute = getattr(function.__self__, "__name__", "")
            altered, caller = session.pretend and attribute in _PRETENDED, sys._getframe(1)
            if attribute == "dtype" and _is_models(caller):
                return claimed_dtype(args[0], session)
            if (altered or attribute == "dtype") and is_users(caller, session.settings):
                return _PRETENDED.get(attribute, claimed_dtype(args[0], session))
            return function(*args)
        if not session.on_gpu and name != "device":
            if name in ("cuda", "pin_memory"):
                return args[0]
            args, kwargs = _on_cpu(name, args, kwargs)
        if name in _UNINITIALISED:
            return _poisoned(self._run(function, name, args, kwargs))
        if session.watch:
            run = functools.partial(self._run, function, name, args, kwargs)
            return watch(session, name, (*args, *kwargs.values()), run)
        return self._run(function, name, args, kwargs)

    def _run(self, function: Any, name: str, args: tuple[Any, ...], kwargs: Any) -> Any:
        if self._session.wide and name != "_parse_to":
            return run_wide(self._session, function, name, args, kwargs)
        return function(*args, **kwargs)


@contextmanager
def intercepting(session: Session) -> Iterator[None]:
    torch.set_default_dtype(torch.float64 if session.wide else torch.float32)
    _active.append(Interceptor(session))
    try:
        with _active[-1]:
            yield
    finally:
        _active.pop()
        torch.set_default_dtype(torch.float32)


def reach_callbacks() -> None:
    """PyTorch lifts a mode inside each call, but backward passes and custom ops call back out."""
    torch.autograd._engine_run_backward = _intercepted(torch.autograd._engine_run_backward)
    register = torch.library.CustomOpDef.register_kernel

    def register_kernel(op: Any, device_types: Any, function: Any = None) -> Any:
        if function is None:
            return functools.partial(register_kernel, op, device_types)
        if device_types in ("cuda", ("cuda",), ["cuda"]) and not op._backend_fns:
            device_types = None  # Any device.
        register(op, device_types, _intercepted(function))
        return function

    torch.library.CustomOpDef.register_kernel = register_kernel


def _intercepted(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not _active or _active[-1] in _get_current_function_mode_stack():
            return function(*args, **kwargs)
        with _active[-1]:
            return function(*args, **kwargs)

    return wrapper


def _is_models(frame: FrameType) -> bool:
    """A patched model casts to its tensors' dtypes, and hands the results to the release."""
    return str(frame.f_globals.get("__name__")).startswith("transformers.")


def _on_cpu(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if name in ("to", "_parse_to"):
        args = tuple("cpu" if _is_gpu(item) else item for item in args)
    if _is_gpu(kwargs.get("device")):
        kwargs = {**kwargs, "device": "cpu"}
    if name.endswith("mm") and kwargs.get("out_dtype"):  # Only CUDA's matmuls take it.
        kwargs = dict(kwargs)
        wider = kwargs.pop("out_dtype")
        args = tuple(item.to(wider) if _is_narrower(item, wider) else item for item in args)
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    return args, kwargs


def _is_gpu(device: Any) -> bool:
    named = isinstance(device, (str, torch.device))
    return str(device).startswith("cuda") if named else type(device) is int


def _is_narrower(item: Any, dtype: Any) -> bool:
    return isinstance(item, torch.Tensor) and item.element_size() < dtype.itemsize


def _poisoned(tensor: Any) -> Any:
    """NaN shows a read of unwritten memory. Integers get zero: they may be indices or counts."""
    tensor.data.fill_(math.nan if tensor.is_floating_point() else 0)
    return tensor
