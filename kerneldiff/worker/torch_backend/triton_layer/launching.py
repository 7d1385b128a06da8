"""Interprets one launch of a kernel."""

from __future__ import annotations

import dis
import functools
import inspect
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
from .rewriting import as_tensor, lines_of, take_marks
from .scheduling import MOST_PROGRAMS, run_grid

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
        self.most_programs = MOST_PROGRAMS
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
        arguments = _binder(kernel.fn)(*args, **named)
        sizes = [int(size) for size in (grid(arguments) if callable(grid) else grid)]
        sizes += [1] * (3 - len(sizes))

        builder = self._builder
        builder.session, builder.memory = session, Memory(session, kernel.__name__)
        builder.careful = session.watch
        builder.set_grid_dim(*sizes)
        with self._interpreting(session):
            function = self._language.function(kernel)
            values = [self._parameter(p, arguments[p.name]) for p in kernel.params]
            run_grid(lambda: function(*values), builder, self.most_programs)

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
            reached, masked_off = take_marks()
            session.steps |= lines_of(reached)
            session.guarded |= lines_of(masked_off)
            if self._shared:
                self._language.remove()

    def _parameter(self, parameter: Any, value: Any) -> Any:
        if parameter.is_constexpr:
            return self._language.adapt(value)
        if isinstance(value, (int, float)) and parameter.annotation in _ANNOTATED:
            return self._builder.constant(value, _ANNOTATED[parameter.annotation])
        return self._argument(value)

    def _argument(self, value: Any) -> Any:
        if type(value) is int and abs(value) < 1 << 31:
            return as_tensor(value)
        if isinstance(value, torch.Tensor):
            return self._pointer(value, claimed_dtype(value, self._builder.session))
        if isinstance(value, TensorWrapper):
            return self._pointer(value.base, value.dtype)
        if isinstance(value, TensorDescriptor):
            shape, strides = list(value.shape), list(value.strides)
            base = self._argument(value.base)
            padding = [value.padding] if hasattr(value, "padding") else []
            return tl.make_tensor_descriptor(base, shape, strides, [*value.block_shape], *padding)
        if isinstance(value, tuple):
            items = [self._argument(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if isinstance(value, numbers.Integral):
            if 1 << 31 <= int(value) < 1 << 32:  # Unsigned as a literal, but not as an argument.
                return self._builder.constant(value, tl.int64)
            return as_tensor(value if isinstance(value, bool) else int(value))
        if isinstance(value, numbers.Real):
            return self._builder.get_fp32(float(value))
        return self._language.adapt(value)

    def _pointer(self, tensor: Any, dtype: Any) -> Any:
        pointer = _pointer_to(dtype)
        if not tensor.is_cpu:
            raise Unavailable("a kernel is given a tensor that was made on the GPU")
        address = self._builder.memory.address(tensor, pointer.element_ty.name)
        return block(np.array([address], np.int64), pointer)


@functools.cache
def _binder(function: Any) -> Any:
    """Gives a call's arguments by name, far sooner than `inspect` does."""
    names = list(inspect.signature(function).parameters)
    bind = eval(f"lambda {', '.join(names)}: {{{', '.join(f'{n!r}: {n}' for n in names)}}}")
    bind.__defaults__, bind.__qualname__ = function.__defaults__, function.__qualname__
    return bind


@functools.cache
def _pointer_to(dtype: Any) -> Any:
    if isinstance(dtype, torch.dtype):
        name = str(dtype).removeprefix("torch.")
        dtype = getattr(tl, _RENAMED.get(name, name))
    return tl.pointer_type(dtype)


def _would_not_compile(error: Exception) -> bool:
    """Whether Triton's front end, which a GPU shares, or Python rejected the kernel itself."""
    if isinstance(error, (StaticAssertion, NameError)):
        return True
    last = frames(error)[-1]
    module = str(last.tb_frame.f_globals.get("__name__"))
    raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    in_front_end = module.startswith(("triton.language.", "triton._utils"))
    return raised and in_front_end and isinstance(error, (ValueError, AssertionError))
