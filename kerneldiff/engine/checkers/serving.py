"""A checker's own side: a thread for each of its seats, and a runner that they share."""

import contextlib
import gc
import sys
import threading
import traceback
from dataclasses import replace
from multiprocessing.connection import Connection

from kerneldiff.engine.checkers.sharing import SharedObjects
from kerneldiff.running import Runner

TO_UNWIND = 3.0  # Seconds for the checks in progress to hand in what they have.


def serve() -> None:
    """Until the main process says to stop, or dies."""
    gc.set_threshold(250_000)  # As in the main process.
    control, *seats = (Connection(int(descriptor)) for descriptor in sys.argv[1:])
    speaking = threading.Lock()

    def progress(text: str) -> None:
        with speaking, contextlib.suppress(OSError):
            control.send(text)

    options = replace(control.recv(), progress=progress)
    busy = threading.Semaphore(len(seats))
    with Runner(options) as runner, contextlib.suppress(EOFError, OSError):
        shared = SharedObjects(runner, options)
        for seat in seats:
            threading.Thread(target=_answer, args=(seat, shared, runner, busy), daemon=True).start()
        control.recv()
    for _ in seats:
        if not busy.acquire(timeout=TO_UNWIND):
            break


def _answer(
    seat: Connection, shared: SharedObjects, runner: Runner, busy: threading.Semaphore
) -> None:
    with seat, contextlib.suppress(EOFError, OSError):
        while request := seat.recv_bytes():
            with busy:
                seat.send_bytes(_reply(request, shared, runner))


def _reply(request: bytes, shared: SharedObjects, runner: Runner) -> bytes:
    try:
        return shared.dump((shared.load(request)(), None, runner.troubled))
    except Exception as error:
        error.add_note(f"In a checker: {traceback.format_exc()}")
        return shared.dump((None, error, runner.troubled))
