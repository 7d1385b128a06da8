"""Which of a release's functions run."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from .settings import WorkerSettings


class Recorder:
    """Collects the functions that start on this thread while `recording`."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._seen: dict[int, CodeType] = {}  # By identity: hashing code is slow.

    @contextmanager
    def recording(self, enabled: bool = True) -> Iterator[None]:
        previous = sys.gettrace()
        if enabled:
            sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(previous)

    def add(self, codes: Iterable[CodeType]) -> None:
        self._seen.update((id(code), code) for code in codes)

    def started(self) -> set[CodeType]:
        return of_release(self._seen.values(), self._settings)

    def executed(self) -> tuple[tuple[str, str], ...]:
        """Path and bare name, sorted."""
        found = {
            (path, code.co_name)
            for code in self._seen.values()
            if code.co_flags & inspect.CO_NEWLOCALS
            and not code.co_name.startswith("<")
            and (path := self._settings.relative(code.co_filename)) is not None
        }
        return tuple(sorted(found))

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        self._seen[id(code)] = code


def of_release(codes: Iterable[CodeType], settings: WorkerSettings) -> set[CodeType]:
    distinct = {id(code): code for code in codes}.values()
    return {code for code in distinct if code.co_filename.startswith(settings.prefixes)}
