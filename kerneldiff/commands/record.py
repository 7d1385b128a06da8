"""`record`: runs a user's job, and keeps the calls that it makes into some packages."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import kerneldiff.worker
from kerneldiff.engine import RecordedCall, dump_recording, recording_of
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.support import write_atomically

_RECORDER = Path(kerneldiff.worker.__file__).parent / "recording"
_MOST_VALUES = 1 << 18  # Of one array.
# Python imports `sitecustomize` as it starts, in every process that inherits PYTHONPATH.
_HOOK = """\
import importlib, os, sys
here = os.path.dirname(__file__)
try:
    if sys.version_info >= (3, 10):
        importlib.import_module("_kerneldiff_recording.job").start({plan!r})
finally:
    sys.path[:] = [folder for folder in sys.path if folder != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # The one that this one hides.
    except ImportError:
        sys.modules["sitecustomize"] = ours
"""


@dataclass(frozen=True)
class RecordedJob:
    calls: int  # Distinct ones.
    full: bool  # The limit was reached, so later calls are missing.
    exit_code: int  # The job's own.


def record_job(
    packages: Sequence[str], command: Sequence[str], output: Path, values: bool, limit: int
) -> RecordedJob:
    with tempfile.TemporaryDirectory(prefix="kerneldiff-record-") as temporary:
        hook, folder = Path(temporary, "hook"), Path(temporary, "calls")
        folder.mkdir()
        plan = {
            "packages": list(packages),
            "folder": str(folder),
            "limit": limit,
            "most_values": _MOST_VALUES if values else 0,
        }
        shutil.copytree(_RECORDER, hook / "_kerneldiff_recording")
        (hook / "sitecustomize.py").write_text(_HOOK.format(plan=plan), encoding="utf-8")
        exit_code = _run(command, hook)
        calls = _merged(folder)
    named, made = [c for c in calls if c.opaque], [c for c in calls if not c.opaque]
    if not made:
        ending = f"ended with code {exit_code} and " if exit_code else ""
        raise CouldNotCheck(
            f"the job {ending}passed no array to {' or '.join(packages)}, so nothing was written. "
            "Its Python must be 3.10 or newer and read PYTHONPATH; torch.compile hides calls"
        )
    write_atomically(output, dump_recording(recording_of([*made[:limit], *named])).encode())
    return RecordedJob(len(made[:limit]), len(made) >= limit, exit_code)


def _run(command: Sequence[str], hook: Path) -> int:
    path = os.pathsep.join(filter(None, (str(hook), os.environ.get("PYTHONPATH"))))
    try:
        job = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path})
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    with _passing_on(signal.SIGTERM, job):
        while job.returncode is None:
            # The terminal interrupts the job too. What it has recorded by then is kept.
            with contextlib.suppress(KeyboardInterrupt):
                job.wait()
    return job.returncode if job.returncode >= 0 else 128 - job.returncode


@contextlib.contextmanager
def _passing_on(number: int, job: subprocess.Popen[bytes]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # Only the main thread may handle signals.
            before = signal.signal(number, lambda *_: job.send_signal(number))
            stack.callback(signal.signal, number, before)
        yield


def _merged(folder: Path) -> list[RecordedCall]:
    """In the order in which they were made. Several processes may have made the same one."""
    calls: dict[str, RecordedCall] = {}
    for path in sorted(folder.glob("*.json")):
        with contextlib.suppress(ValueError):  # Such as a name that the format does not allow.
            call = RecordedCall.model_validate(json.loads(path.read_bytes()))
            first = calls.get(call.key, call)
            callers = tuple(dict.fromkeys((*first.callers, *call.callers)))
            calls[call.key] = first.model_copy(update={"callers": callers})
    return list(calls.values())
