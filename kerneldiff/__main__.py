"""The `kerneldiff` program: every way that a run can end becomes an exit code."""

import atexit
import contextlib
import ctypes
import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from kerneldiff.errors import CouldNotCheck, InputError, KerneldiffError
from kerneldiff.report import visible, without_commands
from kerneldiff.support import redact

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class _Stopping:
    """SIGTERM ends a run as Ctrl-C does, so a CI job's time limit still leaves a report."""

    def __init__(self) -> None:
        self.signal: int = signal.SIGINT
        with contextlib.suppress(ValueError):  # Only the main thread may handle a signal.
            signal.signal(signal.SIGTERM, self._stop)

    def _stop(self, number: int, frame: object) -> None:
        self.signal = number
        raise KeyboardInterrupt


def main(arguments: Sequence[str] | None = None) -> int:
    # Our arrays are small, and BLAS threads that spin would take the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and syntax trees make many objects and few cycles, so collecting is mostly wasted.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    _share_one_heap()
    stopping = _Stopping()
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print("kerneldiff: interrupted; finished work is kept in the cache", file=sys.stderr)
        return 128 + stopping.signal
    except Exception:  # Python's own exit code, 1, would read as a finding.
        text = without_commands(visible(redact(traceback.format_exc())))
        print(f"kerneldiff: could not check, because of this fault:\n{text}", file=sys.stderr)
        return CouldNotCheck.exit_code


def _share_one_heap() -> None:
    """glibc gives each thread its own, and what one has freed is of no use to the next."""
    if sys.platform == "linux" and (configure := getattr(ctypes.CDLL(None), "mallopt", None)):
        configure(_M_ARENA_MAX, 1)
        # Left alone, these rise with each large array, whose place then stays a hole in the heap.
        configure(_M_MMAP_THRESHOLD, 2 << 20)
        configure(_M_TRIM_THRESHOLD, 8 << 20)


def _run(arguments: Sequence[str]) -> int:
    from cyclopts import CycloptsError, UnusedCliTokensError

    from kerneldiff.cli.advice import on_stray_words
    from kerneldiff.cli.commands import app
    from kerneldiff.cli.streams import inform

    # The words after `record ... --` are another program's.
    end = (
        arguments.index("--") if "--" in arguments and arguments[0] == "record" else len(arguments)
    )
    try:
        command, bound, unparsed = app.parse_args(
            arguments[:end], print_error=False, exit_on_error=False
        )
        job = dict.fromkeys(unparsed, arguments[end + 1 :])
        code: int = command(*bound.args, **bound.kwargs | job) or 0
        return code if arguments else InputError.exit_code
    except CycloptsError as error:
        stray = error.unused_tokens if isinstance(error, UnusedCliTokensError) else None
        advice = on_stray_words(arguments[0], stray) if stray else None
        inform(f"{advice or error}\nSee kerneldiff --help.")
        return InputError.exit_code
    except KerneldiffError as error:
        inform(str(error))
        return error.exit_code
    except OSError as error:
        if os.environ.get("KERNELDIFF_DEBUG"):
            raise
        inform(f"could not check: {error}")
        return CouldNotCheck.exit_code


if __name__ == "__main__":
    sys.exit(main())
