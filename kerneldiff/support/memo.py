"""A bounded store for what is computed from content, shared by all releases in a process."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Unlike `lru_cache`, it keeps only the key, not what the value was computed from."""

    def __init__(self, capacity: int, weigh: Callable[[V], int] = lambda value: 1) -> None:
        self._room, self._weigh = capacity, weigh
        self._values: OrderedDict[K, V] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: K, compute: Callable[[], V]) -> V:
        if key in self._values:
            try:  # Without the lock, which would cost more than the look-up.
                self._values.move_to_end(key)
                return self._values[key]
            except KeyError:
                pass  # Another thread has just dropped it.
        value = compute()
        with self._lock:
            if key in self._values:
                return self._values[key]
            self._values[key] = value
            self._room -= self._weigh(value)
            while self._room < 0:
                self._room += self._weigh(self._values.popitem(last=False)[1])
            return value
