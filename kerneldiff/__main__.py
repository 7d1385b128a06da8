"""The `kerneldiff` program: every way that a run can end becomes an exit code."""

import os
import signal
import sys
from collections.abc import Sequence

from kerneldiff.errors import CouldNotCheck, InputError, KerneldiffError

INTERRUPTED = 128 + signal.SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print("kerneldiff: interrupted; finished work is kept in the cache", file=sys.stderr)
        return INTERRUPTED


def _run(arguments: Sequence[str]) -> int:
    from cyclopts import CycloptsError

    from kerneldiff.cli.commands import app
    from kerneldiff.cli.streams import inform

    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        code: int = command(*bound.args, **bound.kwargs) or 0
        return code if arguments else InputError.exit_code
    except CycloptsError as error:
        inform(f"{error}\nSee kerneldiff --help.")
        return InputError.exit_code
    except KerneldiffError as error:
        inform(str(error))
        return error.exit_code
    except OSError as error:
        if os.environ.get("KERNELDIFF_DEBUG"):
            _report_bug()
        inform(f"could not check: {error}")
    except Exception:  # Python's own exit code, 1, would read as a finding.
        _report_bug()
    return CouldNotCheck.exit_code


def _report_bug() -> None:
    import traceback

    from kerneldiff.cli.streams import inform

    inform(f"could not check, because of a fault in kerneldiff:\n{traceback.format_exc()}")


if __name__ == "__main__":
    sys.exit(main())
