"""Interprets one launch of a kernel."""

from __future__ import annotations

import functools
import hashlib
import inspect
import numbers
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from ...failures import Unavailable, describe
from ...protocol import Launch
from ...tracing import untraced
from ..session import Session
from ..tensors import claimed_dtype
from .blocks import block
from .builder import Builder
from .compiling import Compiler
from .errors import StaticAssertion
from .language import Language
from .memory import Memory
from .rewriting import as_tensor, lines_of, take_marks
from .scheduling import run_grid

_RENAMED = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_ANNOTATED = {
    "i32": tl.int32,
    "i64": tl.int64,
    "u32": tl.uint32,
    "u64": tl.uint64,
    "fp64": tl.float64,
}


class Interpreter:
    def __init__(self, has_gpu: bool) -> None:
        self.compiler: Compiler | None = None  # Without one, all that can be interpreted runs.
        self._builder = Builder()
        self._language = Language(self._builder)
        self._has_gpu = has_gpu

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

        builder, compiler = self._builder, self.compiler if session.compile else None
        builder.session, builder.memory = session, Memory(session, kernel.__name__)
        builder.careful, builder.dot_shapes = session.watch, set()
        builder.set_grid_dim(*sizes)
        with np.errstate(all="ignore"), torch._C.DisableTorchFunction(), untraced():
            try:
                path = self._interpret(session, kernel, arguments)
            except Exception as error:
                if compiler:
                    self._compile(compiler, kernel, arguments)  # It knows whose fault this is.
                if isinstance(error, (Unavailable, StaticAssertion)):
                    raise
                reason = describe(error, session.settings)
                raise Unavailable(f"the interpreter cannot run this kernel ({reason})") from error
            if compiler and not compiler.has_accepted(kernel, arguments, path):
                self._compile(compiler, kernel, arguments)
                compiler.accept(kernel, arguments, path)
            if compiler and session.launches is not None:
                self._language.remove(from_classes=True)
                options = sorted((name, v) for name, v in kwargs.items() if name not in named)
                given = [_described(arguments[p.name]) for p in kernel.params if not p.is_constexpr]
                program = compiler.program(kernel, arguments)
                session.launches.append(_launch(*program, (sizes, options, given), session))

    def _interpret(
        self, session: Session, kernel: Any, arguments: dict[str, Any]
    ) -> frozenset[Any]:
        """Gives the statements that it reached, and the shapes of its dots."""
        self._language.install()
        try:
            function = self._language.function(kernel)
            values = [self._parameter(p, arguments[p.name]) for p in kernel.params]
            run_grid(lambda: function(*values), self._builder)
        finally:
            reached, masked_off = take_marks()
            session.steps |= lines_of(reached)
            session.guarded |= lines_of(masked_off)
            self._language.remove(from_classes=self._has_gpu)
        return reached | masked_off | self._builder.dot_shapes

    def _compile(self, compiler: Compiler, kernel: Any, arguments: dict[str, Any]) -> None:
        self._language.remove(from_classes=True)
        compiler.check(kernel, arguments)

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


def _described(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride()
    return value


def _launch(program: str, lines: set[tuple[str, int]], given: object, session: Session) -> Launch:
    by_path: dict[str, tuple[int, ...]] = {}
    for file, line in sorted(lines):
        if path := session.settings.relative(file):
            by_path[path] = (*by_path.get(path, ()), line)
    return Launch(program and hashlib.sha256(f"{program}{given}".encode()).hexdigest(), by_path)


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
