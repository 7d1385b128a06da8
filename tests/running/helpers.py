"""Small releases whose functions run in real workers, through probes that need only NumPy."""

import sys
import textwrap
import time
from pathlib import Path

from kerneldiff.options import Options
from kerneldiff.running.runner import Runner
from kerneldiff.sources.release.model import Release
from kerneldiff.worker.protocol import Call, Target

PROBE = """
def run(function, **arguments):
    import kernels
    return getattr(kernels, function)(**arguments)
"""


def release(source="", version="1.0", files=None, **metadata):
    """A release with one module, `kernels`."""
    files = {"kernels.py": textwrap.dedent(source), **(files or {})}
    empty = Release(name="sample", version=version, files={}, load=bytes, **metadata)
    return empty.with_files({path: text.encode() for path, text in files.items()}, version)


def call(function, **arguments):
    return Call(Target("probe", "run", "numpy", probe=PROBE), {"function": function, **arguments})


def local_runner(**options):
    return Runner(Options(**{"python": Path(sys.executable), "jobs": 2} | options))


def site_of(runner, source, **metadata):
    return runner.prepare([release(source, **metadata)], frozenset())[0]


def number(outcome):
    assert outcome.status == "ok", outcome.message
    return outcome.outputs["0"].data.item()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
