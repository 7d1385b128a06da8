"""A call's arguments as plain data, and a quick outline that tells distinct calls apart."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import inspect
import math
import sys
import weakref
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import arrays
from .arrays import Data

_SCALARS = frozenset({type(None), bool, int, float, str})
_FRAMEWORKS = ("torch", "triton", "jax")
_DEEPEST = 6
_MOST_ITEMS = 64


class Opaque(Exception):
    """A value that could not be made again from a description."""


@dataclass(frozen=True)
class Callee:
    module: str
    qualname: str
    function: Any  # Its signature names the arguments.
    skipped: int = 0  # Leading parameters that the caller does not give, such as `self`.
    custom_gradient: bool = False

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Only what was passed, so that each release keeps its own defaults."""
        parameters = list(inspect.signature(self.function).parameters.values())[self.skipped :]
        given = dict(inspect.Signature(parameters).bind(*args, **kwargs).arguments)
        for parameter in parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                given |= given.pop(parameter.name, {})
        return given


@dataclass
class Making:
    """The call of a class or a factory that gave an object."""

    callee: Callee
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @cached_property
    def outline(self) -> Hashable:
        return self.callee.qualname, outline(self.args), outline(self.kwargs)


_makings: dict[int, Making] = {}


def remember(made: object, making: Making) -> None:
    with contextlib.suppress(TypeError):  # It has slots, and no weak references.
        if id(made) not in _makings:
            weakref.finalize(made, _makings.pop, id(made), None).atexit = False
        _makings[id(made)] = making


def making_of(made: Any) -> Making | None:
    kind = type(made)
    if id(made) in _makings:
        return _makings[id(made)]
    if dataclasses.is_dataclass(kind):
        # Flax gives every module a `parent` and a `name`, which place it in a model.
        placing = ("parent", "name") if hasattr(kind, "scope") else ()
        names = [f.name for f in dataclasses.fields(kind) if f.init and f.name not in placing]
    elif isinstance(made, tuple) and hasattr(made, "_fields"):
        names = list(made._fields)
    else:
        return None
    fields = {name: getattr(made, name) for name in names if hasattr(made, name)}
    return Making(Callee(kind.__module__, kind.__qualname__, kind), (), fields)


def outline(value: Any, depth: int = 0) -> Any:
    """This runs at every call of the job, so it reads no values and builds no text."""
    kind: Any = type(value)
    if kind in _SCALARS:
        return value if value == value else "nan"
    if framework := arrays.framework_of(value):
        if framework == "torch":
            return value.shape, value.dtype, value.stride(), value.requires_grad
        return value.shape, value.dtype
    if depth == _DEEPEST:
        return kind
    if isinstance(value, (tuple, list)):
        return tuple([outline(item, depth + 1) for item in value[:_MOST_ITEMS]])
    if isinstance(value, dict):
        return tuple(value), outline(list(value.values()), depth)
    if isinstance(value, (enum.Enum, type)) or "dtype" in kind.__name__.lower():
        return value
    if inspect.isroutine(value):
        return getattr(value, "__qualname__", kind)
    attributes = getattr(value, "__dict__", {})
    return kind, tuple([item for item in attributes.values() if type(item) in _SCALARS])


class Describer:
    def __init__(self, is_own: Callable[[str], bool], array: Callable[[Any, str], Data]) -> None:
        self._is_own, self._array = is_own, array

    def arguments(self, given: Mapping[str, Any], depth: int = 0) -> Data:
        if len(given) > 4 * _MOST_ITEMS or not all(type(name) is str for name in given):
            raise Opaque
        return {name: self._value(item, depth + 1) for name, item in given.items()}

    def _value(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"type": "float", "name": repr(value)}
        if kind in _SCALARS:
            return value
        if depth > _DEEPEST:
            raise Opaque
        if framework := arrays.framework_of(value):
            is_key = str(value.dtype).startswith("key<")
            return {"type": "key"} if is_key else self._array(value, framework)
        if isinstance(value, enum.Enum):
            return self._name(kind.__module__, f"{kind.__qualname__}.{value.name}")
        if isinstance(value, (tuple, list)) and not hasattr(value, "_fields"):
            if len(value) > _MOST_ITEMS:
                raise Opaque
            items = [self._value(item, depth + 1) for item in value]
            return {"type": "list" if isinstance(value, list) else "tuple", "items": items}
        if kind is dict:
            return {"type": "dict", "fields": self.arguments(value, depth)}
        if issubclass(kind, getattr(sys.modules.get("numpy"), "generic", ())):
            return self._value(value.item(), depth)
        return self._of_framework(value) or self._object(value, depth)

    def _of_framework(self, value: Any) -> Any:
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if torch and isinstance(value, torch.dtype):
            return {"type": "dtype", "name": str(value).removeprefix("torch.")}
        if torch and isinstance(value, torch.device):
            return value.type
        if torch and isinstance(value, torch.Generator):
            return {"type": "key"}
        if numpy and isinstance(value, (numpy.dtype, type)):
            with contextlib.suppress(TypeError):
                if numpy.dtype(value).kind != "O":
                    return {"type": "dtype", "name": numpy.dtype(value).name}
        return None

    def _object(self, value: Any, depth: int) -> Data:
        module = getattr(value, "__module__", None) or ""
        qualname = getattr(value, "__name__", None)
        if isinstance(qualname, str) and getattr(sys.modules.get(module), qualname, None) is value:
            return self._name(module, qualname)
        if (making := making_of(value)) and self._can_name(making.callee.module):
            callee = making.callee
            fields = self.arguments(callee.named(making.args, making.kwargs), depth)
            return self._name(callee.module, callee.qualname) | {"type": "object", "fields": fields}
        if callable(value) or self._can_name(module) or not hasattr(value, "__dict__"):
            raise Opaque
        # Another library's settings. That library need not be there when the call is made again.
        fields = {}
        for name, item in vars(value).items():
            if not name.startswith("_"):
                with contextlib.suppress(Opaque):
                    fields[name] = self._value(item, depth + 1)
        return {"type": "namespace", "fields": fields}

    def _can_name(self, module: str) -> bool:
        return self._is_own(module) or module.partition(".")[0] in _FRAMEWORKS

    def _name(self, module: str, qualname: str) -> Data:
        if not self._can_name(module) or "<" in qualname:
            raise Opaque
        return {"type": "name", "module": module, "qualname": qualname}
