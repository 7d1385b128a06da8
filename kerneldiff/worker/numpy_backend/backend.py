"""Runs a function, an object's method or a probe with nothing but NumPy."""

from __future__ import annotations

import warnings
from contextlib import nullcontext

from ..failures import failure
from ..loading import load
from ..probes import run_probe
from ..protocol import Call, Outcome
from ..settings import WorkerSettings
from ..stand_ins import refusing_stand_ins
from ..tracing import Recorder, with_lines
from .calling import evaluate
from .widening import casts_lifted, require_wide


class Backend:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        warnings.simplefilter("ignore")

    def execute(self, call: Call) -> Outcome:
        recorder = Recorder(self._settings)
        try:
            outcome = self._run(call, recorder)
        except (Exception, SystemExit) as error:
            outcome = failure(error, self._settings)
            if call.float64 and call.target.probe is None:
                outcome = Outcome("unavailable", f"does not run in float64 ({outcome.message})")
        return with_lines(outcome, recorder.steps, set(), self._settings)

    def _run(self, call: Call, recorder: Recorder) -> Outcome:
        target = call.target
        if target.probe is not None:
            with recorder.recording(call.trace):
                return run_probe(call)
        function, notes = load(target.module, target.qualname, self._settings, target.path)
        precision = casts_lifted(self._settings) if call.float64 else nullcontext()
        with refusing_stand_ins(), precision, recorder.recording(call.trace):
            outputs, overwritten = evaluate(function, call, self._settings)
        if call.float64:
            require_wide(outputs)
        return Outcome(
            "ok",
            outputs=outputs,
            overwritten=overwritten,
            gradient_status="unavailable" if call.differentiate else "ok",
            gradient_message="NumPy has no gradients" if call.differentiate else "",
            backend="numpy",
            notes=notes,
        )
