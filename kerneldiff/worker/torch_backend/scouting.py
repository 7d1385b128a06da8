"""A call compiles its kernels one after another. A scout runs ahead, to compile them all at once.

It launches nothing, so its arrays hold nonsense. In a process of its own, which has no device, that
cannot reach a result, and its failure costs nothing.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import signal
from collections.abc import Callable
from pathlib import Path

_LONGEST_WALK = 300  # Seconds. Nonsense can make a loop endless.


class Scout:
    def __init__(self, scratch: str, walk: Callable[..., object]) -> None:
        """Make it before CUDA starts or a gradient is taken: neither survives a fork."""
        self._errand = Path(scratch, "errand")
        ringing, self._bell = os.pipe()
        if not os.fork():
            try:
                os.close(self._bell)
                self._serve(ringing, walk)
            finally:
                os._exit(0)
        os.close(ringing)
        os.set_blocking(self._bell, False)

    def send(self, *arguments: object) -> None:
        """Never waits. A scout that is busy goes on with the latest errand."""
        with contextlib.suppress(OSError):
            draft = self._errand.with_suffix(".new")
            draft.write_bytes(pickle.dumps(arguments))
            draft.replace(self._errand)
            os.write(self._bell, b"x")

    def _serve(self, ringing: int, walk: Callable[..., object]) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        gc.enable()
        while os.read(ringing, 1 << 16):
            signal.alarm(_LONGEST_WALK)
            walk(*pickle.loads(self._errand.read_bytes()))
            signal.alarm(0)
