"""The lines that Python runs while JAX traces, including those of a trace that JAX reuses."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from jax._src import source_info_util

from ..settings import WorkerSettings
from ..tracing import Recorder, SourceLine, step_at
from .jaxprs import TRACER

Function = tuple[str, str, int]
Visit = tuple[SourceLine, Function | None]  # With the innermost branch or loop body that it was in.
_ENOUGH_CALLS = 4  # In a row, that brought no new line.


def is_jax_itself(settings: WorkerSettings) -> bool:
    """Then the tracer's own lines are the release's. Some that ran may go unrecorded."""
    return settings.relative(source_info_util.__file__) is not None


@dataclasses.dataclass
class _Activation:
    frame: FrameType | None
    visits: set[Visit] = dataclasses.field(default_factory=set)
    traceback: Any = None  # What JAX was ascribing equations to when this began.


class NestingRecorder(Recorder):
    """Also notes what ran within what."""

    def __init__(self, settings: WorkerSettings) -> None:
        super().__init__(settings)
        self._stack = [_Activation(None)]
        self.visits = self._stack[0].visits
        self.within: dict[Function, set[frozenset[Visit]]] = defaultdict(set)
        self.traced_from: dict[SourceLine | None, set[Visit]] = defaultdict(set)
        self._repeats: Counter[CodeType] = Counter()
        self._skips_repeats = is_jax_itself(settings)

    def add(self, steps: Iterable[SourceLine]) -> None:
        self._stack[-1].visits.update((step, None) for step in steps)

    def _follow(self, frame: FrameType) -> Any:
        if self._skips_repeats and self._repeats[frame.f_code] >= _ENOUGH_CALLS:
            frame.f_trace = None  # A generator keeps it from its last turn.
            return None
        # Left alone, JAX ascribes a hand-written derivative to the forward pass's line.
        self._stack.append(_Activation(frame, traceback=_ascribe_to(None)))
        return super()._follow(frame)

    def _leave(self, frame: FrameType, steps: set[SourceLine]) -> None:
        left = self._stack.pop()
        _ascribe_to(left.traceback)
        self._repeats[frame.f_code] = self._repeats[frame.f_code] + 1 if steps <= self.steps else 0
        self.steps |= steps
        function, caller = step_at(frame.f_code, 0).owner, self._stack[-1].frame
        visits = left.visits | {(step, None) for step in steps}
        self.within[function].add(frozenset(visits))
        between = frame.f_back
        traced = guarded = False
        while between is not None and between is not caller:
            traced = traced or between.f_code.co_name.startswith(TRACER)
            guarded = guarded or _is_guard(between)
            between = between.f_back
        if guarded:
            visits = {(step, guard or function) for step, guard in visits}
        if traced:
            self.traced_from[caller and step_at(caller.f_code, caller.f_lineno)] |= visits
        self._stack[-1].visits |= visits


def _ascribe_to(traceback: Any) -> Any:
    holder = source_info_util._source_info_context
    before = holder.context.traceback
    if before is not traceback:
        # Its own `replace` takes None to mean "unchanged".
        holder.context = source_info_util.SourceInfo(traceback, holder.context.name_stack)
    return before


def _is_guard(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_filename.endswith("control_flow/conditionals.py") or (
        code.co_filename.endswith("control_flow/loops.py") and "while" in code.co_name
    )


class EarlierTraces:
    """What ran within each function, in all the recordings so far."""

    def __init__(self) -> None:
        self._within: dict[Function, set[frozenset[Visit]]] = defaultdict(set)

    def learn(self, recorder: NestingRecorder) -> None:
        for function, ways in recorder.within.items():
            self._within[function] |= ways

    def completed(self, visits: set[Visit], named: set[SourceLine]) -> set[Visit] | None:
        """With what JAX skipped. None if that is in doubt, and the call must be traced afresh.

        The jaxpr has `named` the lines that made an equation, but not those that only chose a
        block size, say.
        """
        seen = {step for step, _ in visits}
        skipped = {step.owner for step in named - seen}
        if not all(self._within[function] for function in skipped):
            return None
        added = {
            (step, guard or function)
            for function in skipped
            for step, guard in frozenset.intersection(*self._within[function])
        }
        sure = named.union(seen, (step for step, _ in added))
        ever = (step for one in skipped for way in self._within[one] for step, _ in way)
        return visits | added if sure.issuperset(ever) else None
