"""`triton.language`, with every function in its interpreted form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.extra import cuda, libdevice
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from ...failures import Unavailable
from .block_pointers import advance, make_block_ptr
from .blocks import block, init_tensor, matched, unwrap
from .builder import Builder
from .errors import StaticAssertion
from .formats import convert, held_as
from .operators import Semantic, short_cuts
from .pointers import Access
from .ptx import run_ptx
from .reductions import Reductions
from .replaying import replayed
from .rewriting import as_tensor, loop, rewrite, static_loop

_HINTS = ("multiple_of", "max_contiguous", "max_constancy")
_SILENT = ("assume", "debug_barrier", "device_assert", "device_print", "static_print")
# Functions of the standard library that have no branch on a tensor.
_STRAIGHT = ("sum", "max", "min", "zeros", "zeros_like", "cdiv", "sigmoid", "cumsum", "argmax")
_WITH_EFFECTS = ("atomic_", "descriptor")
_ABSENT = object()


class Language:
    """The changes to Triton's modules and classes, worked out once."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._semantic = Semantic(builder)
        self._changes: dict[tuple[Any, str], Any] = {}
        self._own = self._own_functions()
        self._functions: dict[int, tuple[Any, Callable[..., Any]]] = {}
        self._change_functions()
        self._change_classes()
        originals = {key: vars(key[0]).get(key[1], _ABSENT) for key in self._changes}
        self._adapted = {id(originals[key]): new for key, new in self._changes.items()}
        self._ours, self._tritons = _Definitions(self._changes), _Definitions(originals)
        self._in_classes = False

    def install(self) -> None:
        self._ours.put_in_modules()
        if not self._in_classes:
            self._ours.put_in_classes()
        self._in_classes = True

    def remove(self, from_classes: bool) -> None:
        """Between launches a release may import a module that takes an alias, `exp = tl.exp`.

        Classes are slow to change, and only the compiler needs them as they were.
        """
        self._tritons.put_in_modules()
        if from_classes and self._in_classes:
            self._tritons.put_in_classes()
            self._in_classes = False

    def adapt(self, value: Any) -> Any:
        """Also reaches aliases, such as a module's `exp = tl.exp`."""
        value = unwrap(value) if isinstance(value, tl.constexpr) else value
        return self._adapted.get(id(value), value)

    def function(self, kernel: Any) -> Callable[..., Any]:
        if id(kernel) not in self._functions:
            function = rewrite(kernel, self.adapt)
            if kernel.__name__ in _STRAIGHT and getattr(tl, kernel.__name__) is kernel:
                function = replayed(function, self._semantic)
            self._functions[id(kernel)] = kernel, function
        return self._functions[id(kernel)][1]

    def _change_functions(self) -> None:
        for module in (tl, tl.core, tl.math, cuda, cuda.libdevice):
            for name, member in vars(module).items():
                if tl.core.is_builtin(member):
                    self._changes[module, name] = self._interpreted(name, member)
        for name in vars(libdevice):  # Stubs, which the compiler swaps for the device's.
            if (cuda.libdevice, name) in self._changes:
                self._changes[libdevice, name] = self._changes[cuda.libdevice, name]
        for name, function in self._own.items():
            self._changes[tl, name] = self._changes[tl.core, name] = function

    def _interpreted(self, name: str, builtin: Any) -> Callable[..., Any]:
        bound = functools.partial(builtin, _semantic=self._semantic)
        if any(word in name for word in _WITH_EFFECTS):
            return bound
        if name == "dot_scaled":
            bound = functools.partial(_with_wrapped_text, bound)
        replay = replayed(bound, self._semantic)
        return lambda *args, _semantic=None, **kwargs: replay(*args, **kwargs)

    def _own_functions(self) -> dict[str, Callable[..., Any]]:
        access, reductions = Access(self._builder), Reductions(self._semantic)
        return {
            **{
                name: getattr(access, name)
                for name in ("load", "store", "atomic_max", "atomic_min")
            },
            **dict.fromkeys(_HINTS, lambda input, *args, **kwargs: input),
            **dict.fromkeys(_SILENT, lambda *args, **kwargs: None),
            "make_block_ptr": make_block_ptr,
            "advance": advance,
            "broadcast": self._semantic.broadcast,
            "reduce": reductions.reduce,
            "associative_scan": reductions.associative_scan,
            "range": loop,
            "static_range": static_loop,
            "static_assert": _static_assert,
            "inline_asm_elementwise": self._inline_asm,
        }

    def _change_classes(self) -> None:
        methods: dict[str, Any] = {}
        for name, member in vars(tl.tensor).items():
            if tl.core.is_builtin(member):
                methods[name] = _method(self._interpreted(name, member))
            elif isinstance(member, JITFunction):
                methods[name] = _method(member)
        methods |= short_cuts(self._builder, dict(methods))
        methods |= {name: _method(own) for name, own in self._own.items() if name in methods}
        methods["__init__"] = init_tensor
        self._changes |= {(tl.tensor, name): method for name, method in methods.items()}
        for name, member in vars(descriptor := tl.core.tensor_descriptor_base).items():
            if tl.core.is_builtin(member):
                bound = functools.partial(member, _semantic=self._semantic)
                self._changes[descriptor, name] = _method(bound)
        for owner in (tl.dtype, tl.pointer_type, tl.block_type):
            self._changes[owner, "to_ir"] = lambda dtype, builder: dtype
        self._changes |= {
            (JITFunction, "__call__"): lambda kernel, *a, **k: self.function(kernel)(*a, **k),
            (interpreter, "TensorHandle"): block,
            (interpreter, "_get_np_dtype"): self._held_as,
        }

    def _held_as(self, dtype: Any) -> np.dtype[Any]:
        return held_as(dtype.scalar.name, self._builder.session.wide)

    def _inline_asm(
        self, asm: Any, constraints: Any, args: Any, dtype: Any, is_pure: Any, pack: Any, **_: Any
    ) -> Any:
        inputs, dtype = [as_tensor(arg) for arg in args], unwrap(dtype)
        if unwrap(pack) != 1 or any(tensor.kind != "fp32" for tensor in inputs):
            raise Unavailable("the interpreter runs inline PTX only on single float32 lanes")
        dtypes = [dtype] if isinstance(dtype, tl.dtype) else list(dtype)
        wide, arrays = self._builder.session.wide, [tensor.data for tensor in inputs]
        arrays = run_ptx(unwrap(asm), arrays and matched(*arrays), len(dtypes), wide)
        results = [
            block(convert(data, each.name, wide), each)
            for data, each in zip(arrays, dtypes, strict=True)
        ]
        return results[0] if isinstance(dtype, tl.dtype) else tuple(results)


class _Definitions:
    def __init__(self, values: dict[tuple[Any, str], Any]) -> None:
        self._of_modules: dict[ModuleType, dict[str, Any]] = {}
        self._of_classes = {key: v for key, v in values.items() if isinstance(key[0], type)}
        for (owner, name), value in values.items():
            if isinstance(owner, ModuleType) and value is not _ABSENT:
                self._of_modules.setdefault(owner, {})[name] = value

    def put_in_modules(self) -> None:
        for module, values in self._of_modules.items():
            vars(module).update(values)

    def put_in_classes(self) -> None:
        for (owner, name), value in self._of_classes.items():
            if value is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, value)


def _with_wrapped_text(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The compiler passes constants wrapped, and this function takes them no other way."""

    def wrapped(value: Any) -> Any:
        return tl.constexpr(value) if isinstance(value, str) else value

    return function(*map(wrapped, args), **{name: wrapped(v) for name, v in kwargs.items()})


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*args, **kwargs)


def _static_assert(cond: Any, msg: Any = "", **_: Any) -> None:
    if not cond:
        raise StaticAssertion(unwrap(msg))
