"""Runs a probe with nothing but NumPy."""

from __future__ import annotations

from ..failures import failure
from ..probes import run_probe
from ..protocol import Call, Outcome
from ..settings import WorkerSettings
from ..tracing import Recorder, with_lines


class Backend:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings

    def execute(self, call: Call) -> Outcome:
        if call.target.probe is None:
            return Outcome("unavailable", "code that uses neither JAX nor PyTorch needs a probe")
        recorder = Recorder(self._settings)
        try:
            with recorder.recording(call.trace):
                outcome = run_probe(call)
        except (Exception, SystemExit) as error:
            outcome = failure(error, self._settings)
        return with_lines(outcome, recorder.steps, set(), self._settings)
