"""Runs a job on a framework's own back end, as a probe runs, and gives the calls that it made."""

from __future__ import annotations

import functools
import importlib
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..failures import failure, frames
from ..loading import import_leniently
from ..protocol import Call, Outcome, Target, Tensor
from ..recording.jitted import Taps
from ..recording.log import CallLog
from ..recording.wrapping import Watcher
from ..settings import WorkerSettings
from .workload import WorkloadLog, run_workload

_MOST_CALLS = 400
_PROBE = f"from {__name__} import run_pending as cases"
_pending: list[Callable[[], None]] = []


def run_pending() -> dict[str, Any]:
    """A back end may make a call twice. The job runs once."""
    while _pending:
        _pending.pop()()
    return {}


class Backend:
    """The target's `qualname` names the job: workload, tests or beneath."""

    def __init__(self, settings: WorkerSettings) -> None:
        self.spent = False
        self._settings = settings
        self._watcher = Watcher(CallLog(lambda module: False, 0, 0))
        self._inner = functools.cache(self._start)

    def _start(self, framework: str) -> Any:
        module = importlib.import_module(f"..{framework}_backend.backend", __package__)
        backend = module.Backend(self._settings)
        import_leniently(self._settings)
        if self._watcher not in sys.meta_path:
            self._watcher.install()
        return backend

    def execute(self, call: Call) -> Outcome:
        given, job = call.arguments, call.target.qualname
        inner = self._inner(given["framework"])
        is_own = frozenset(given["modules"]).__contains__
        notes: list[str] = []
        log: CallLog
        if job == "beneath":
            log = self._watcher.log = CallLog(is_own, _MOST_CALLS, given["most_values"])
            log.taps = Taps(log) if given["framework"] == "jax" else None
            first: Outcome = inner.execute(given["call"])
            self.spent = bool(getattr(inner, "spent", False)) or log.taps is not None
            return _reply(log, notes) if first.status == "ok" else first
        self.spent = True  # A script may patch anything.
        if job == "workload":
            log = WorkloadLog(is_own, _MOST_CALLS, given["most_values"])
            run = functools.partial(run_workload, given, self._settings, log)
        else:
            from .testing import TestLog, run_tests

            log = TestLog(is_own, _MOST_CALLS, given)
            run = functools.partial(run_tests, given, self._settings, log, self._watcher)
        self._watcher.log = log
        failures: list[Outcome] = []

        def attempt() -> None:
            try:
                notes.extend(run())
            except (Exception, SystemExit) as error:
                found = failure(error, self._settings)
                failures.append(replace(found, message=found.message + self._place(error)))

        _pending.append(attempt)
        probe = Target("job", "cases", given["framework"], probe=_PROBE)
        outcome: Outcome = inner.execute(Call(probe, {}))
        if _pending:
            return outcome  # The framework did not start.
        if failures:
            return replace(failures[0], value=_reply(log, notes).value)
        return _reply(log, notes)

    def _place(self, error: BaseException) -> str:
        """The last line that ran of the script or the release."""
        for entry in reversed(frames(error)):
            if path := self._settings.relative(entry.tb_frame.f_code.co_filename):
                return f" (at {path.removeprefix('_workload/')}:{entry.tb_lineno})"
        return ""


def _reply(log: CallLog, notes: list[str]) -> Outcome:
    if not log.on:
        notes.append(f"only its first {_MOST_CALLS} distinct calls were recorded")
    text = json.dumps(list(log.calls.values())).encode()
    return Outcome("ok", value=Tensor(np.frombuffer(text, np.uint8), "uint8"), notes=tuple(notes))
