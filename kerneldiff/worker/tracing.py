"""Which lines of a release run."""

from __future__ import annotations

import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .protocol import Outcome
from .settings import WorkerSettings
from .statements import first_lines


class SourceLine(NamedTuple):
    """A line that Python ran. Functions are told apart by their first line."""

    file: str
    function: str
    start: int
    line: int

    @property
    def owner(self) -> tuple[str, str, int]:
        return self[:3]


def step_at(code: CodeType, line: int) -> SourceLine:
    return SourceLine(code.co_filename, code.co_name, code.co_firstlineno, line)


def steps_of(codes: Iterable[CodeType]) -> set[SourceLine]:
    return {step_at(code, line) for code in codes for _, _, line in code.co_lines() if line}


class Recorder:
    """Collects the lines of the release's functions that run on this thread while `recording`."""

    def __init__(self, settings: WorkerSettings) -> None:
        self.steps: set[SourceLine] = set()
        self._settings = settings
        self._prefixes = settings.prefixes

    @contextmanager
    def recording(self, enabled: bool = True) -> Iterator[None]:
        with _tracing(self._on_call if enabled else None):
            yield

    def add(self, steps: Iterable[SourceLine]) -> None:
        """As if they had run just now."""
        self.steps.update(steps)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if code.co_filename.startswith(self._prefixes) and code.co_flags & inspect.CO_NEWLOCALS:
            return self._follow(frame)
        return None

    def _follow(self, frame: FrameType) -> Any:
        code, lines = frame.f_code, set()

        def on_event(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line":
                lines.add(frame.f_lineno)
            elif event == "return":
                self._leave(frame, {step_at(code, line) for line in lines})
            return frame.f_trace

        return on_event

    def _leave(self, frame: FrameType, steps: set[SourceLine]) -> None:
        self.steps |= steps


def with_lines(
    outcome: Outcome, ran: set[SourceLine], guarded: set[SourceLine], settings: WorkerSettings
) -> Outcome:
    lines, unsure = _by_path(ran, settings), _by_path(guarded, settings)
    functions = {(settings.relative(file), name) for file, name in {s[:2] for s in ran | guarded}}
    return replace(
        outcome,
        executed=tuple(sorted((path, name) for path, name in functions if path and name[0] != "<")),
        lines={path: tuple(sorted(found)) for path, found in lines.items()},
        guarded_lines={
            path: tuple(sorted(rest))
            for path, found in unsure.items()
            if (rest := found - lines.get(path, set()))
        },
    )


def _by_path(steps: set[SourceLine], settings: WorkerSettings) -> dict[str, set[int]]:
    by_file = defaultdict(set)
    for step in steps:
        by_file[step.file].add(step.line)
    return {
        path: lines | first_lines(file, lines)
        for file, lines in sorted(by_file.items())
        if (path := settings.relative(file))
    }


@contextmanager
def _tracing(function: Any) -> Iterator[None]:
    previous = sys.gettrace()
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(previous)


def untraced() -> Any:
    """For long stretches of our own code, which a tracer would slow down."""
    return _tracing(None)


def remember_cached_lines(settings: WorkerSettings) -> None:
    """From now on, a hit in a release's `lru_cache` counts the lines that computed its answer."""
    make_cache: Any = vars(functools)["_lru_cache_wrapper"]

    def make(function: Callable[..., Any], *options: Any) -> Any:
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code is None or not code.co_filename.startswith(settings.prefixes):
            return make_cache(function, *options)

        def compute(*args: Any, **kwargs: Any) -> tuple[Any, set[SourceLine]]:
            recorder = Recorder(settings)
            try:
                with recorder.recording():
                    return function(*args, **kwargs), recorder.steps
            finally:
                _credit(recorder.steps)

        def ask(*args: Any, **kwargs: Any) -> Any:
            answer, steps = cache(*args, **kwargs)
            _credit(steps)
            return answer

        cache = make_cache(compute, *options)
        vars(ask).update(cache_clear=cache.cache_clear, cache_info=cache.cache_info)
        return ask

    class StillAType(type):
        """PyTorch's compiler asks whether a function is an instance of it."""

        def __call__(cls, *arguments: Any) -> Any:
            return make(*arguments)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, make_cache)

    vars(functools)["_lru_cache_wrapper"] = StillAType("_lru_cache_wrapper", (), {})


def _credit(steps: set[SourceLine]) -> None:
    recorder = getattr(sys.gettrace(), "__self__", None)
    if isinstance(recorder, Recorder):
        recorder.add(steps)
