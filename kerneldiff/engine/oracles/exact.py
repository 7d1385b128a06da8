"""A release's own program, run again in float64."""

from dataclasses import replace

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.oracles.definition import Key
from kerneldiff.engine.oracles.sensitivity import jittered
from kerneldiff.worker.protocol import Array, Outcome


class ExactRuns:
    """For one trial."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._runs: dict[tuple[Run, float], Run] = {}

    def run(self, run: Run, step: float = 0.0) -> Run:
        """With `step`, on inputs that have moved by that much."""
        if (run, step) not in self._runs:
            outcome = Outcome("unavailable")
            if run.ran and run.call:
                call = run.bound.call(jittered(run, step), self._dtype) if step else run.call
                outcome = run.kernel.call(replace(call, float64=True, trace=False))
            self._runs[run, step] = replace(run, outcome=outcome)
        return self._runs[run, step]

    def result(self, run: Run | None, key: Key, step: float = 0.0) -> Array | None:
        return self.run(run, step).array(key) if run else None
