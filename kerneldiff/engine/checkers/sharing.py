"""Messages between the main process and a checker. Both run only our own code, so they are pickles.

What is known by its identity, such as a release, is sent once and then stands as a number. So a
result comes back in terms of the main process's own objects.
"""

import io
import pickle
import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import cloudpickle

from kerneldiff.engine.search.variations import USUAL
from kerneldiff.engine.selection.aims import Aim
from kerneldiff.engine.selection.transition import Transition
from kerneldiff.operations import OPERATIONS, ORDINARY
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.sources import Release, cached_loader
from kerneldiff.static import CodeIndex

_BY_IDENTITY = frozenset({Release, CodeIndex, Transition, Aim})


class SharedObjects:
    """One process's objects, by number. Each process has a runner and options of its own."""

    def __init__(self, runner: Runner, options: Options) -> None:
        self._options = options
        self._objects = dict(enumerate((runner, options, ORDINARY, USUAL, *OPERATIONS)))
        self._numbers = {id(one): number for number, one in self._objects.items()}
        self._lock = threading.Lock()
        self.innate = frozenset(self._objects)

    def dump(self, message: object, known: set[int] | None = None) -> bytes:
        """`known` are the numbers that the receiver has, and gains those sent. None: it has all."""

        def reference(one: object) -> object:
            number = self._numbers.get(id(one))
            if known is None or number in known or type(one) not in _BY_IDENTITY:
                return number
            known.add(number := self._number(one))
            return number, type(one), self._arguments(one)

        stream = io.BytesIO()
        _Pickler(stream, reference).dump(message)
        return stream.getvalue()

    def load(self, data: bytes) -> Any:
        return _Unpickler(io.BytesIO(data), self._object).load()

    def _number(self, one: object) -> int:
        with self._lock:
            number = self._numbers.setdefault(id(one), len(self._objects))
            self._objects[number] = one
            return number

    def _arguments(self, one: Any) -> dict[str, object]:
        if isinstance(one, CodeIndex):  # The copy reads what it needs.
            return {"release": one.release, "options": self._options}
        found = {field.name: getattr(one, field.name) for field in fields(one)}
        if isinstance(one, Release):
            found |= {"files": dict(one.files), "load": cached_loader(one, self._options.cache)}
        return found

    def _object(self, reference: Any) -> object:
        if isinstance(reference, int):
            return self._objects[reference]
        number, kind, arguments = reference
        with self._lock:
            if number not in self._objects:
                one = self._objects[number] = kind(**arguments)
                self._numbers[id(one)] = number
            return self._objects[number]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Cases and tolerances hold closures, which the standard one refuses."""

    def __init__(self, stream: io.BytesIO, reference: Callable[[object], object]) -> None:
        super().__init__(stream)
        self._reference = reference

    def persistent_id(self, one: object) -> object:
        return self._reference(one)


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, resolve: Callable[[Any], object]) -> None:
        super().__init__(stream)
        self._resolve = resolve

    def persistent_load(self, reference: Any) -> object:
        return self._resolve(reference)
