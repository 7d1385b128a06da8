"""Which of a release's own binaries a call executes.

There are many ways into compiled code: ctypes, extension modules, `torch.ops`, XLA's FFI. So the
kernel is asked. A library's code pages are unmapped between calls, which costs nothing as they
stay in the page cache, and those that are resident again afterwards have been executed.
"""

from __future__ import annotations

import ctypes
import mmap
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .protocol import Call, Outcome
from .settings import WorkerSettings

_CODE = re.compile(
    r"^(?P<start>\w+)-(?P<end>\w+) r-xp \S+ \S+ \S+ +(?P<file>/.*)\n"
    r"(?:[A-Z].*\n)*?Rss: +(?P<resident>\d+) kB\n(?:[A-Z].*\n)*?Anonymous: +(?P<private>\d+) kB",
    re.MULTILINE,
)


class LibraryWatch:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._loaded: set[str] = set()

    def execute(self, run: Callable[[Call], Outcome], call: Call) -> Outcome:
        outcome, known = run(call), len(self._loaded)
        used = self._used_since_last_asked()
        if len(self._loaded) > known and outcome.status != "crashed":
            outcome = run(call)  # Loading a library executes some of it.
            used = self._used_since_last_asked()
        if not used:
            return outcome
        if call.float64:
            return Outcome("unavailable", "compiled code has no float64 run")
        backend = "cuda" if outcome.device.startswith("gpu") else "native"
        return replace(outcome, native_libraries=tuple(sorted(used)), backend=backend)

    def _used_since_last_asked(self) -> set[str]:
        try:
            mappings = Path("/proc/self/smaps").read_text(errors="replace")
        except OSError:  # Not Linux. Nothing is then known to have run.
            return set()
        used = set()
        for found in _CODE.finditer(mappings):
            path = self._settings.relative(found["file"])
            if path and found["private"] == "0":  # Patched pages would be lost.
                self._loaded.add(path)
                if found["resident"] != "0":
                    used.add(path)
                    _unmap(int(found["start"], 16), int(found["end"], 16))
        return used


def _unmap(start: int, end: int) -> None:
    size = ctypes.c_size_t(end - start)
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), size, mmap.MADV_DONTNEED)
