"""From a jaxpr to something that runs. Equal programs share one executable."""

from __future__ import annotations

import hashlib
import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax
import numpy as np

_Item = TypeVar("_Item")
_KEPT = 256  # An executable holds memory maps, and a process may have only so many.
_SYMBOL = re.compile(r'(?<!custom_call )@(?:"[^"]*"|[\w.$-]+)')
_LABEL = re.compile(r'jax\.(?:result|arg)_info = "[^"]*"')


class Recent(Generic[_Item]):
    """Remembers the items that were used last."""

    def __init__(self) -> None:
        self._items: OrderedDict[object, _Item] = OrderedDict()

    def get(self, key: object, make: Callable[[], _Item]) -> _Item:
        item = self._items.pop(key) if key in self._items else make()
        self._items[key] = item
        if len(self._items) > _KEPT:
            self._items.popitem(last=False)
        return item


class Program:
    """`function(constants, inputs)`, lowered. Constants are passed in, so XLA folds none."""

    def __init__(
        self,
        function: Callable[..., Any],
        constants: Sequence[Any],
        inputs: Sequence[Any],
        executables: Recent[Any],
    ) -> None:
        self._constants = list(constants)
        self._executables = executables
        self._lowered = jax.jit(function, keep_unused=True).lower(self._constants, list(inputs))
        text = _without_names(self._lowered.as_text())
        self._key: object = self
        self.digest = ""
        if "callback" not in text:  # What a callback does is not in the text.
            hasher = hashlib.sha256(text.encode())
            self._key = hasher.hexdigest(), len(self._constants)
            for constant in self._constants:
                hasher.update(bytes_of(constant))
            self.digest = hasher.hexdigest()[:32]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        executable = self._executables.get(self._key, self._lowered.compile)
        return [np.asarray(result) for result in executable(self._constants, list(inputs))]


def _without_names(text: str) -> str:
    numbers: dict[str, str] = {}
    text = _SYMBOL.sub(lambda match: numbers.setdefault(match[0], f"@{len(numbers)}"), text)
    return _LABEL.sub("", text)


def bytes_of(constant: Any) -> bytes:
    if jax.dtypes.issubdtype(getattr(constant, "dtype", float), jax.dtypes.prng_key):
        constant = jax.random.key_data(constant)
    return np.asarray(constant).tobytes()
