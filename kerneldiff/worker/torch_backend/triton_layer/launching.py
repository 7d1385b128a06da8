"""Runs a kernel's programs one after another."""

from __future__ import annotations

import dis
import itertools
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from ...failures import Unavailable, describe, frames
from ...tracing import untraced
from ..session import Session
from ..tensors import claimed_dtype
from .blocks import block
from .builder import Builder
from .errors import StaticAssertion
from .language import Language
from .memory import Memory
from .rewriting import as_tensor, take_steps

_RENAMED = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_ANNOTATED = {
    "i32": tl.int32,
    "i64": tl.int64,
    "u32": tl.uint32,
    "u64": tl.uint64,
    "fp64": tl.float64,
}


class Interpreter:
    def __init__(self, shared_with_compiler: bool) -> None:
        self._builder = Builder()
        self._language = Language(self._builder)
        self._shared = shared_with_compiler
        if not self._shared:
            self._language.install()

    def launch(
        self,
        session: Session,
        kernel: Any,
        grid: Any,
        warmup: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        if warmup:
            raise Unavailable("it asks for a compiled kernel, which takes a GPU")
        for hook in kernel.pre_run_hooks:
            hook(*args, **kwargs)
        named = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
        bound = kernel.signature.bind(*args, **named)
        bound.apply_defaults()
        sizes = [int(size) for size in (grid(bound.arguments) if callable(grid) else grid)]
        sizes += [1] * (3 - len(sizes))

        builder = self._builder
        builder.session, builder.memory = session, Memory(session, kernel.__name__)
        builder.set_grid_dim(*sizes)
        with self._interpreting(session):
            function = self._language.function(kernel)
            values = [self._parameter(p, bound.arguments[p.name]) for p in kernel.params]
            for z, y, x in itertools.product(*map(range, reversed(sizes))):
                builder.grid_idx = (x, y, z)
                function(*values)

    @contextmanager
    def _interpreting(self, session: Session) -> Iterator[None]:
        if self._shared:
            self._language.install()
        try:
            with np.errstate(all="ignore"), torch._C.DisableTorchFunction(), untraced():
                yield
        except Exception as error:
            if isinstance(error, Unavailable) or _would_not_compile(error):
                raise
            reason = describe(error, session.settings)
            raise Unavailable(f"the interpreter cannot run this kernel ({reason})") from error
        finally:
            session.steps |= take_steps()
            if self._shared:
                self._language.remove()

    def _parameter(self, parameter: Any, value: Any) -> Any:
        if parameter.is_constexpr:
            return self._language.adapt(value)
        if parameter.annotation in _ANNOTATED and isinstance(value, (int, float)):
            dtype = _ANNOTATED[parameter.annotation]
            return block(self._builder.constant(value, dtype).data, dtype, False)
        return self._argument(value)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._pointer(value, claimed_dtype(value, self._builder.session))
        if isinstance(value, TensorWrapper):
            return self._pointer(value.base, value.dtype)
        if isinstance(value, TensorDescriptor):
            shape, strides = list(value.shape), list(value.strides)
            base = self._argument(value.base)
            return tl.make_tensor_descriptor(base, shape, strides, list(value.block_shape))
        if isinstance(value, tuple):
            items = [self._argument(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if isinstance(value, numbers.Integral):
            return as_tensor(value if isinstance(value, bool) else int(value))
        if isinstance(value, numbers.Real):
            return block(self._builder.get_fp32(float(value)).data, tl.float32, False)
        return self._language.adapt(value)

    def _pointer(self, tensor: Any, dtype: Any) -> Any:
        if isinstance(dtype, torch.dtype):
            name = str(dtype).removeprefix("torch.")
            dtype = getattr(tl, _RENAMED.get(name, name))
        if tensor.device.type != "cpu":
            raise Unavailable("a kernel is given a tensor that was made on the GPU")
        address = self._builder.memory.address(tensor, dtype.name)
        return block(np.array([address], np.uint64), tl.pointer_type(dtype), False)


def _would_not_compile(error: Exception) -> bool:
    """Whether Triton's front end, which a GPU shares, or Python rejected the kernel itself."""
    if isinstance(error, (StaticAssertion, NameError)):
        return True
    last = frames(error)[-1]
    module = str(last.tb_frame.f_globals.get("__name__"))
    raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    in_front_end = module.startswith(("triton.language.", "triton._utils"))
    return raised and in_front_end and isinstance(error, (ValueError, AssertionError))
