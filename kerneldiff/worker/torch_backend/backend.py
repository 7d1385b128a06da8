"""The PyTorch back end. It sets the environment up before PyTorch is imported."""

from __future__ import annotations

import os
from pathlib import Path

from ..protocol import Call, Outcome
from ..settings import WorkerSettings


class Backend:
    def __init__(self, settings: WorkerSettings) -> None:
        os.environ.pop("TRITON_INTERPRET", None)  # Chosen for each call, not for the process.
        os.environ.update(PYTORCH_JIT="0", TORCHDYNAMO_DISABLE="1")
        for name in ("TRITON_HOME", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ.setdefault(name, str(Path(settings.scratch, name.lower())))
        if settings.device != "gpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        from .execution import TorchExecutor

        self._executor = TorchExecutor(settings)

    @property
    def spent(self) -> bool:
        """Whether a fault has left this process unable to use the GPU."""
        return self._executor.spent

    def execute(self, call: Call) -> Outcome:
        return self._executor.execute(call)
