"""The main process's side: how many checkers there are, and which of them gets a check."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar, cast

from kerneldiff.engine.checkers.serving import TO_UNWIND
from kerneldiff.engine.checkers.sharing import SharedObjects
from kerneldiff.engine.selection.selection import Selection
from kerneldiff.options import Options, silent
from kerneldiff.running import Runner

Result = TypeVar("Result")

_SERVE = "from kerneldiff.engine.checkers.serving import serve; serve()"
_FEWEST_ENTRIES = 3  # Fewer hardly hold one another up, and each may then use every core.


class CheckerLost(Exception):
    """Its process ended before it had answered."""


def _shares(options: Options, releases: int, entries: int) -> list[int]:
    """The jobs of each checker: enough to run a call in its releases side by side.

    None where one would have them all. Nor with `--build`: each would repeat a build that fails.
    """
    count = options.jobs // max(2, min(releases, options.jobs // 2))
    if options.scheduler:  # Its jobs are other machines' cores.
        count = min(count, os.cpu_count() or 1)
    if count < 2 or entries < _FEWEST_ENTRIES or options.build or sys.platform == "win32":
        return []
    return [len(range(start, options.jobs, count)) for start in range(count)]


class Checkers:
    """For as many threads as there are jobs. A process is started when a check first needs it."""

    def __init__(self, selection: Selection, runner: Runner, options: Options) -> None:
        self._selection, self._runner, self._options = selection, runner, options
        self._shared = SharedObjects(runner, options)
        self._checkers: list[_Checker] | None = None  # Until a job's entry points are known.
        self._lock, self._stopped = threading.Lock(), False

    def run(self, check: Callable[[], Result], topic: Hashable) -> Result:
        """In this process, if there are no checkers. One that had the `topic` has compiled it."""
        with self._lock:
            if self._checkers is None:
                self._checkers = self._planned()
            checkers = [] if self._stopped else self._checkers
            checker = min(checkers, key=lambda one: one.cost(topic), default=None)
            seat = checker.take(topic) if checker else None
        if not (checker and seat):
            return check()
        try:
            reply = seat.ask(self._shared.dump(check, seat.known))
        except CheckerLost:
            with self._lock:
                if checker in checkers:
                    checkers[checkers.index(checker)] = checker.successor()
            checker.close()
            raise
        finally:
            checker.free.append(seat)
        result, error, troubled = self._shared.load(reply)
        if troubled:
            self._runner.note_trouble()
        if error:
            raise error
        return cast(Result, result)

    def stop(self) -> None:
        """Their workers end, and the checks in progress hand in what they have."""
        with self._lock:
            self._stopped = True
        for checker in self._checkers or ():
            checker.stop()

    def close(self) -> None:
        self.stop()
        for checker in self._checkers or ():
            checker.close()

    def _planned(self) -> list["_Checker"]:
        shares = _shares(self._options, len(self._selection.codes), len(self._selection.first))
        options = replace(self._options, sharers=len(shares))
        return [_Checker(replace(options, jobs=jobs), self._shared) for jobs in shares]


@dataclass
class _Seat:
    connection: Connection
    known: set[int]  # The shared objects that have gone this way.

    def ask(self, request: bytes) -> bytes:
        try:
            self.connection.send_bytes(request)
            return self.connection.recv_bytes()
        except (EOFError, OSError) as error:
            raise CheckerLost from error


class _Checker:
    def __init__(self, options: Options, shared: SharedObjects) -> None:
        self._options, self._shared = options, shared
        self._topics: set[Hashable] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self.free: list[_Seat] = []

    def cost(self, topic: Hashable) -> tuple[float, bool, bool]:
        busy = 1 - len(self.free) / self._options.jobs if self._process else 0
        return busy, topic not in self._topics, not self._process

    def take(self, topic: Hashable) -> _Seat:
        if not self._process:
            self._start()
        self._topics.add(topic)
        return self.free.pop()

    def successor(self) -> "_Checker":
        return _Checker(self._options, self._shared)

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(OSError):
                self._control.send(None)

    def close(self) -> None:
        if self._process:
            self.stop()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(TO_UNWIND)
            self._process.kill()
            self._process.wait()

    def _start(self) -> None:
        """Not by `multiprocessing`, which would import the main module of whoever calls us."""
        ours, theirs = zip(*(Pipe() for _ in range(1 + self._options.jobs)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            env={
                "OPENBLAS_NUM_THREADS": "1",
                **os.environ,
                "PYTHONPATH": os.pathsep.join(sys.path),
            },
            start_new_session=True,  # Ctrl-C is for the main process, which then says to stop.
        )
        for end in theirs:
            end.close()
        self._control = ours[0]
        self.free = [_Seat(end, set(self._shared.innate)) for end in ours[1:]]
        self._control.send(replace(self._options, progress=silent, notice=silent))
        threading.Thread(target=self._pass_on_progress, daemon=True).start()

    def _pass_on_progress(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._options.progress(self._control.recv())
