"""The JAX back end's front door. Importing this file does not import JAX."""

from __future__ import annotations

from ..failures import describe, failure
from ..protocol import Call, Outcome
from ..settings import WorkerSettings
from .flags import configure


class Backend:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._broken: Outcome | None = None
        try:
            configure(settings)
            from .executor import JaxExecutor

            self._executor = JaxExecutor(settings)
        except Exception as error:
            self._broken = failure(error, settings)
            if self._broken.status != "unavailable":
                message = f"JAX does not start: {describe(error, settings)}"
                self._broken = Outcome("unavailable", message)

    @property
    def spent(self) -> bool:
        """Whether a fault has left this process unable to use the device."""
        return self._broken is None and self._executor.spent

    def execute(self, call: Call) -> Outcome:
        if self._broken is not None:
            return self._broken
        try:
            return self._executor.execute(call)
        except (Exception, SystemExit) as error:
            return failure(error, self._settings)
