"""Runs a user's script until it makes no new calls."""

from __future__ import annotations

import importlib.util
import os
import runpy
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..failures import Unavailable
from ..recording.arrays import Data
from ..recording.log import CallLog
from ..settings import WorkerSettings

_IDLE_STEPS = 3
_IDLE_CALLS = 500  # A deep model repeats its layer many times before it comes to its loss.


class Enough(BaseException):
    """Ends a script or a test, past its own handlers."""


class OutOfTime(BaseException):
    pass


@contextmanager
def time_limit(seconds: float, timer: int, number: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OutOfTime

    signal.signal(number, expire)
    signal.setitimer(timer, seconds)
    try:
        yield
    finally:
        signal.setitimer(timer, 0)


class WorkloadLog(CallLog):
    _idle_calls = _idle_steps = 0

    def changed(self, call: Data) -> None:
        self._idle_calls = self._idle_steps = 0

    def repeated(self) -> None:
        self._idle_calls += 1
        if self._idle_calls > _IDLE_CALLS:
            raise Enough

    def stepped(self) -> None:
        self._idle_steps += 1
        if self._idle_steps > _IDLE_STEPS and not all("opaque" in c for c in self.calls.values()):
            raise Enough


def run_workload(given: Mapping[str, Any], settings: WorkerSettings, log: WorkloadLog) -> list[str]:
    script = Path(settings.root, given["script"])
    # After the release, of which the script's folder may hold another copy.
    sys.path.insert(len(settings.import_roots), str(script.parent))
    for module in given["imports"]:
        if importlib.util.find_spec(module) is None:
            raise Unavailable(f"ModuleNotFoundError: No module named '{module}'", module)
    # It reads its own folder by relative paths, and what it writes beside it is thrown away.
    for folder, _, files in os.walk(script.parent):
        mirror = Path(settings.scratch, "workload", Path(folder).relative_to(script.parent))
        mirror.mkdir(parents=True)
        for name in files:
            (mirror / name).symlink_to(Path(folder, name))
    os.chdir(Path(settings.scratch, "workload"))
    if given["framework"] == "torch":
        _count_steps(log)
    try:
        with time_limit(given["seconds"], signal.ITIMER_REAL, signal.SIGALRM):
            runpy.run_path(str(script), run_name="__main__")
    except Enough:
        return ["it was stopped once it made no new calls"]
    except OutOfTime:
        raise Unavailable(f"it did not finish in {given['seconds']:g} s") from None
    except SystemExit as ending:
        if ending.code:
            raise
    return []


def _count_steps(log: CallLog) -> None:
    autograd = sys.modules["torch"].autograd
    backward = autograd.backward

    def counted(*args: Any, **kwargs: Any) -> None:
        backward(*args, **kwargs)
        log.stepped()

    autograd.backward = counted
