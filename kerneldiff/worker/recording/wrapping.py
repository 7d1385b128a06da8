"""Wraps a package's functions and layers as its modules are imported."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import FunctionType, MethodType, ModuleType
from typing import Any

from . import jitted
from .describing import Callee, Making, making_of, remember
from .log import CallLog

_JAX_CALLABLES = ("PjitFunction", "custom_vjp", "custom_jvp", "JittedFunction")


class Watcher:
    """An import hook. `log` may be exchanged, while the wrappers stay."""

    def __init__(self, log: CallLog) -> None:
        self.log = log
        self._done: set[str] = set()

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        if "jax" in sys.modules:
            self._imported(sys.modules["jax"])

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name == "jax" or self.log.is_own(name)):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "path"):  # A loader of this one file.
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                was, self.log.stack.muted = self.log.stack.muted, True
                try:
                    execute(module)
                finally:
                    self.log.stack.muted = was
                self._imported(module)

            spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]

    def _imported(self, module: ModuleType) -> None:
        if module.__name__ == "jax":
            jitted.watch_jit(module, lambda: self.log)
        if self.log.is_own(module.__name__):
            self.wrap(module)

    def wrap(self, module: ModuleType, wanted: Callable[[str], bool] = bool) -> None:
        if module.__name__ in self._done:
            return
        self._done.add(module.__name__)
        for name, value in list(vars(module).items()):
            with contextlib.suppress(Exception):  # An odd object is left as it is.
                if getattr(value, "__module__", None) != module.__name__ or not wanted(name):
                    continue
                if isinstance(value, type):
                    self._wrap_class(value, module.__name__, name)
                elif _is_plain(value) and not name.startswith("__"):
                    vars(module)[name] = self._function(Callee(module.__name__, name, value))
                elif type(value).__name__ in _JAX_CALLABLES:
                    custom = type(value).__name__.startswith("custom")
                    callee = Callee(module.__name__, name, value, custom_gradient=custom)
                    vars(module)[name] = _Standing(value, self._function(callee))

    def _is_idle(self) -> bool:
        # Dynamo folds its own question to True, and so sees nothing of what follows.
        return _is_compiling() or not self.log.on or self.log.stack.muted

    def _function(self, callee: Callee) -> Any:
        function = callee.function

        @functools.wraps(function, updated=("__dict__",) if _is_plain(function) else ())
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._is_idle():
                return function(*args, **kwargs)
            result = self.log.observe(callee, None, args, kwargs, lambda: function(*args, **kwargs))
            if callable(result) and making_of(result) and _is_new(result, args, kwargs):
                remember(result, Making(callee, args, kwargs))  # A factory made it.
            return result

        return wrapper

    def _wrap_class(self, kind: Any, module: str, name: str) -> None:
        own = vars(kind)
        if name != kind.__name__ or issubclass(kind, (enum.Enum, BaseException, tuple)):
            return
        if type(kind).__name__ == "FunctionMeta":
            self._wrap_apply(kind, module)
            return
        if isinstance(own.get("__init__"), FunctionType):
            kind.__init__ = self._initialiser(own["__init__"])
        for method, function in [(k, v) for k, v in own.items() if _is_plain(v)]:
            if method in ("forward", "__call__"):
                setattr(kind, method, self._method(Callee(module, name, function, 1)))
            elif not method.startswith("_"):
                setattr(kind, method, self._noted(Callee(module, f"{name}.{method}", function)))

    def _wrap_apply(self, kind: Any, module: str) -> None:
        """Of an `autograd.Function`. Its `forward` sees neither gradients nor their need."""
        apply = inspect.unwrap(kind.apply.__func__)
        context = kind.setup_context is sys.modules["torch"].autograd.Function.setup_context
        callee = Callee(module, kind.__name__, kind.forward, int(context), custom_gradient=True)

        @functools.wraps(apply)
        def wrapper(owner: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_idle() or owner is not kind:
                return apply(owner, *args, **kwargs)
            run = functools.partial(apply, owner, *args, **kwargs)
            return self.log.observe(callee, None, args, kwargs, run)

        kind.apply = classmethod(wrapper)

    def _initialiser(self, function: Any) -> Any:
        @functools.wraps(function)
        def wrapper(made: Any, /, *args: Any, **kwargs: Any) -> None:
            function(made, *args, **kwargs)
            kind = type(made)
            if not _is_compiling() and self.log.on and kind.__init__ is wrapper:
                callee = Callee(kind.__module__, kind.__qualname__, function, 1)
                remember(made, Making(callee, args, kwargs))

        return wrapper

    def _noted(self, callee: Callee) -> Any:
        """Such a method depends on all that its object has been through, and is not made again."""
        function = callee.function

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not self._is_idle():
                self.log.note(callee)
            return function(*args, **kwargs)

        return wrapper

    def _method(self, callee: Callee) -> Any:
        function = callee.function

        @functools.wraps(function)
        def wrapper(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._is_idle() or not _is_entered_at(type(owner), function.__name__, wrapper):
                return function(owner, *args, **kwargs)
            run = functools.partial(function, owner, *args, **kwargs)
            return self.log.observe(callee, owner, args, kwargs, run)

        return wrapper


class _Standing:
    """Stands for a callable object of JAX's, whose other methods it passes on."""

    def __init__(self, inner: Any, call: Any) -> None:
        self.__wrapped__, self._call = inner, call
        self.__module__, self.__doc__ = inner.__module__, inner.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        binds = owner is not None and hasattr(self.__wrapped__, "__get__")
        return MethodType(self, owner) if binds else self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__name__)


def _is_compiling() -> bool:
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and hasattr(compiler, "is_compiling") and compiler.is_compiling()


def _is_plain(value: object) -> bool:
    return isinstance(value, FunctionType) and not (
        inspect.isgeneratorfunction(value) or inspect.iscoroutinefunction(value)
    )


def _is_entered_at(kind: type, method: str, wrapper: Any) -> bool:
    """Not by way of `super()`, whose arguments are not those that the object takes."""
    return getattr(kind, method, wrapper) is wrapper


def _is_new(result: object, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    return not any(result is given for given in (*args, *kwargs.values()))
