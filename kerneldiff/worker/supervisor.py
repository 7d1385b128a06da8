"""The worker's parent. It runs no code of the release's or its dependencies'.

It stays outside the sandbox to do what the worker must not: write bytecode, hold it to its memory
limit, and end all its processes once the main process is gone, however that came about.
"""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import threading
import warnings
from pathlib import Path
from typing import Any

from . import bytecode

OUT_OF_MEMORY = 125  # The exit status. A worker that a signal ended gives 128 plus its number.
_MEMORY_INTERVAL = 0.25


def supervise(plan: dict[str, Any]) -> None:
    import resource  # Windows has none, and imports this module all the same.

    warnings.simplefilter("ignore")  # Those of compiling.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sources, sources_end = os.pipe()
    compiled_end, compiled = os.pipe()
    ended, ended_signal = os.pipe()
    passed = (*plan["pipes"], sources_end, compiled_end)
    worker = subprocess.Popen(
        [*plan["command"], str(sources_end), str(compiled_end)],
        pass_fds=passed,
        cwd=plan["scratch"],
        start_new_session=True,
    )
    for descriptor in passed:
        os.close(descriptor)

    def wait() -> None:
        worker.wait()
        os.close(ended_signal)

    pipes = (os.fdopen(sources, "rb"), os.fdopen(compiled, "wb"), Path(plan["bytecode"]))
    threading.Thread(target=bytecode.answer, args=pipes, daemon=True).start()
    waiter = threading.Thread(target=wait)
    waiter.start()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: _end(worker.pid))

    within_limit = True
    try:
        # The lifeline becomes readable when the main process writes to it, or dies.
        while within_limit:
            if select.select([plan["lifeline"], ended], [], [], _MEMORY_INTERVAL)[0]:
                break
            within_limit = _fits(worker.pid, plan["memory"])
    finally:
        _end(worker.pid)
        waiter.join()
        shutil.rmtree(plan["scratch"], ignore_errors=True)
    status = worker.returncode
    os._exit(
        OUT_OF_MEMORY if not within_limit else 128 - status if status < 0 else min(status, 124)
    )


def _end(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _fits(group: int, limit: int) -> bool:
    """Whether a process group holds no more than so many bytes of memory."""
    if not Path("/proc/self/statm").exists():
        return resident_by_ps(group) <= limit
    held = {}
    for process in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208  Paths cost more.
        with contextlib.suppress(OSError, IndexError):
            if os.getpgid(int(process)) == group:
                pages = int(Path("/proc", process, "statm").read_bytes().split()[1])
                held[process] = pages * os.sysconf("SC_PAGE_SIZE")
    # A fork shares its parent's pages. Counting those once is slow, so it is a second opinion.
    for process in held if sum(held.values()) > limit else ():
        with contextlib.suppress(OSError, IndexError):
            summary = Path("/proc", process, "smaps_rollup").read_text()
            held[process] = 1024 * int(summary.split("Pss:")[1].split()[0])
    return sum(held.values()) <= limit


def resident_by_ps(group: int) -> int:
    """For macOS, which has no /proc and does not enforce a limit on address space."""
    try:
        listing = subprocess.check_output(["ps", "-A", "-o", "pgid=", "-o", "rss="])
    except (OSError, subprocess.SubprocessError):
        return 0
    rows = map(bytes.split, listing.splitlines())
    return 1024 * sum(int(row[1]) for row in rows if len(row) == 2 and int(row[0]) == group)
