"""Asks Triton's front end, which needs no GPU, whether a kernel compiles.

The interpreter returns numbers for much that a compiler rejects, such as a loop-carried value
that changes its type.
"""

from __future__ import annotations

import ast
import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure

from ...failures import causes
from .errors import DoesNotCompile, StaticAssertion

# Newer than the device that we pretend to have: what only newer ones offer is not a fault.
_TARGET = GPUTarget("cuda", 90, 32)


class Compiler:
    def __init__(self, tritons_run: Callable[..., Any]) -> None:
        self._run = tritons_run
        self._backend = make_backend(_TARGET)
        self._accepted: dict[Any, set[Any]] = defaultdict(set)
        self._visited: set[tuple[str, int]] = set()
        _accept_annotated_globals()
        CodeGenerator.visit = lambda generator, node: self._visit(generator, node)

    def has_accepted(self, kernel: Any, arguments: dict[str, Any], path: frozenset[Any]) -> bool:
        """Whether it compiled for these types, in launches that did all that this one did.

        Compiling takes as long as many launches, and most new sizes change nothing that it checks.
        """
        return path <= self._accepted[_signature(kernel, arguments)]

    def accept(self, kernel: Any, arguments: dict[str, Any], path: frozenset[Any]) -> None:
        self._accepted[_signature(kernel, arguments)] |= path

    def check(self, kernel: Any, arguments: dict[str, Any]) -> None:
        """Raises what stops it from compiling. Triton specialises it, and keeps each answer."""
        kind, reason = self._specialised(kernel, arguments, self._front_end)
        if kind:
            raise kind(f"{kernel.__name__} does not compile: {reason}")

    def program(self, kernel: Any, arguments: dict[str, Any]) -> tuple[str, set[tuple[str, int]]]:
        """Its optimised IR, if it has any, and the file and line of each statement in that."""
        self._visited, texts = set(), [""]

        def keep(module: Any, options: Any) -> None:
            self._backend.make_ttir(module, {}, options, _TARGET.arch)
            texts.append(module.str_nodebug().replace(f"@{kernel.__name__}(", "@("))

        kernel.device_caches.clear()
        self._specialised(kernel, arguments, partial(self._front_end, then=keep))
        return texts[-1], self._visited

    def _specialised(self, kernel: Any, arguments: dict[str, Any], compile: Any) -> Any:
        kernel.device_caches[0]  # The first look-up sets `compile`.
        hooks, kernel.pre_run_hooks, kernel.compile = kernel.pre_run_hooks, [], compile
        try:
            return self._run(kernel, grid=None, warmup=True, **arguments)
        finally:
            kernel.pre_run_hooks = hooks

    def _visit(self, generator: Any, node: ast.AST | None) -> Any:
        """Triton's own also labels the IR with its places, which is a quarter of its work."""
        if node is None:
            return None
        generator.cur_node = node
        if isinstance(node, ast.stmt) and hasattr(node, "lineno"):  # Triton makes up some.
            self._visited.add((generator.file_name, generator.begin_line + node.lineno))
        try:
            return ast.NodeVisitor.visit(generator, node)
        except CompilationError:
            raise
        except Exception as error:
            raise CompilationError(generator.jit_fn.src, node, repr(error)) from None

    def _front_end(
        self, source: Any, then: Callable[[Any, Any], None] | None = None, **_: Any
    ) -> tuple[type[Exception] | None, str]:
        options = self._backend.parse_options({"sanitize_overflow": False})
        try:
            module = front_end(source, self._backend, options, _TARGET)
        except CompilationError as error:
            first = causes(error)[-1]
            refused = isinstance(first, CompileTimeAssertionFailure)
            reason = getattr(first, "error_message", None) or str(first)
            if "Block pointers have been removed" in reason:
                return None, ""  # The release was written for an older Triton.
            return StaticAssertion if refused else DoesNotCompile, reason
        except RuntimeError:  # Newer versions verify it themselves.
            module = None
        if not (module and module.verify()):
            return DoesNotCompile, "its IR is not valid"
        if then:
            then(module, options)
        return None, ""


def front_end(source: Any, backend: Any, options: Any, target: Any) -> Any:
    """A kernel's first IR."""
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    parts = (options, backend.get_codegen_implementation(options), backend.get_module_map())
    takes_target = "target" in inspect.signature(source.make_ir).parameters
    return source.make_ir(*([target] if takes_target else []), *parts, context)


def _signature(kernel: Any, arguments: dict[str, Any]) -> tuple[Any, ...]:
    return id(kernel), *map(_kind, arguments.values())


def _kind(value: Any) -> Any:
    kind = type(value)
    if kind is int:
        return value == 1, value.bit_length() > 31  # An argument of 1 becomes a constant.
    if isinstance(value, torch.Tensor):
        return value.dtype
    if isinstance(value, tuple):
        return tuple(map(_kind, value))
    if kind is tl.constexpr:
        return _kind(value.value)
    if kind is bool or kind is str or kind is tl.dtype:
        return str(value)
    if callable(value):
        return id(value)
    return kind, str(getattr(getattr(value, "base", value), "dtype", ""))


def _accept_annotated_globals() -> None:
    """`N: tl.constexpr = 4` was right for the Triton of an older release's day."""
    is_constant = CodeGenerator._is_constexpr_global

    def is_constant_or_annotated(generator: Any, name: str) -> bool:
        annotation = generator.gscope.get("__annotations__", {}).get(name)
        return bool(is_constant(generator, name)) or "constexpr" in str(annotation)

    CodeGenerator._is_constexpr_global = is_constant_or_annotated
