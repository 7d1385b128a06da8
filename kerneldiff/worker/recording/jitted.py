"""Values under `jax.jit`, read from a second copy of the program so that the job's is untouched."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

from . import arrays
from .arrays import Data
from .log import CallLog


class Taps:
    """Adds callbacks to the program that is being traced."""

    def __init__(self, log: CallLog) -> None:
        self.count = 0
        self._log = log

    def read(self, tracer: Any, described: Data, key: str) -> None:
        def keep(value: Any) -> None:
            if "statistics" not in described:  # A loop comes by many times.
                described.update(arrays.measured(value, self._log.most_values))
                self._log.changed(self._log.calls[key])

        self.count += 1
        sys.modules["jax"].debug.callback(keep, arrays.corner(tracer))

    def read_gradients(self, result: Any, call: Data) -> Any:
        jax = sys.modules["jax"]

        def tapped(path: Any, output: Any) -> Any:
            if not (isinstance(output, jax.core.Tracer) and "float" in str(output.dtype)):
                return output
            name = ".".join(str(key).strip(".[]'") for key in path) or "0"

            def backward(_: None, gradient: Any) -> tuple[Any]:
                call["gradients"][name] = arrays.layout(gradient, "jax")
                self.read(gradient, call["gradients"][name], call["key"])
                return (gradient,)

            identity = jax.custom_vjp(lambda x: x)
            identity.defvjp(lambda x: (x, None), backward)
            return identity(output)

        return jax.tree_util.tree_map_with_path(tapped, result)


class JittedFunction:
    def __init__(self, jit: Any, function: Any, options: Data, log: Callable[[], CallLog]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._compiled, self._log = jit(function, **options), log
        kept = {k: v for k, v in options.items() if not k.startswith(("donate", "out_"))}
        self._jit = functools.partial(jit, **kept)
        self._function = function
        self._tried = self._holds_calls = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._tried:
            self._read_values(args, kwargs)
        result = self._compiled(*args, **kwargs)
        if self._holds_calls:
            self._log().stepped()
        return result

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def __reduce__(self) -> Any:
        return self._compiled.__reduce__()

    def _read_values(self, args: Any, kwargs: Any) -> None:
        jax, log = sys.modules["jax"], self._log()
        if not log.on or log.taps is not None or log.stack.muted or log.stack.current:
            return
        if any(isinstance(x, jax.core.Tracer) for x in jax.tree_util.tree_leaves((args, kwargs))):
            return

        @functools.wraps(self._function)
        def copy(*args: Any, **kwargs: Any) -> None:
            self._function(*args, **kwargs)

        self._tried, log.taps = True, Taps(log)
        taps, tapped = log.taps, self._jit(copy)
        try:
            with contextlib.suppress(Exception):  # The job's own call will say what is wrong.
                effects = tapped.trace(*args, **kwargs).jaxpr.effects
                # Any other effect, such as a write to a reference, must happen only once.
                if taps.count and all("Debug" in type(one).__name__ for one in effects):
                    tapped(*args, **kwargs)
                    jax.effects_barrier()
        finally:
            log.taps = None
            if taps.count:
                self._holds_calls = True
                jax.clear_caches()  # Inner functions were traced with the callbacks in them.


def watch_jit(jax: Any, log: Callable[[], CallLog]) -> None:
    jit = jax.jit

    @functools.wraps(jit)
    def watched(fun: Any = None, /, **options: Any) -> Any:
        if fun is None:
            return functools.partial(watched, **options)
        if str(sys._getframe(1).f_globals.get("__name__")).startswith("jax."):
            return jit(fun, **options)
        return JittedFunction(jit, fun, options, log)

    jax.jit = watched
