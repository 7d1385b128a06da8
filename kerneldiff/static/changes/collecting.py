"""When to look for garbage. Left alone, the collector walks a release's index again and again."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from kerneldiff.static.matching.written import statements_of

Item = TypeVar("Item")


@contextmanager
def collecting_by_hand() -> Iterator[None]:
    """Within it, a loop that reads statements must be `swept`: they refer to each other."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def swept(items: Iterable[Item]) -> Iterator[Item]:
    """Frees what each item left behind, while that is still in the processor's cache."""
    for item in items:
        yield item
        statements_of.cache_clear()  # What outlives one sweep is not looked at by the next.
        gc.collect(0)


def sweep_again() -> None:
    """For what outlived some sweeps. It walks all that did, so it is cheap only early on."""
    gc.collect(1)
