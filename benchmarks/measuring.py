"""Times whole commands, each in a process of its own."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).with_name("peers")

# The process reads its own peak: what `wait4` reports would include its workers'.
_METERED = """
import pathlib, re, sys
from kerneldiff.__main__ import main
code = main(sys.argv[2:])
status = pathlib.Path("/proc/self/status").read_text()
pathlib.Path(sys.argv[1]).write_text(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
sys.exit(code)
"""


class Failed(Exception):
    """A command did not do its work, so its time means nothing."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None


@dataclass(frozen=True)
class Bench:
    scratch: Path
    rounds: int

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def command(self, *arguments: object, codes: Collection[int] = (0,), **variables: str) -> Cost:
        inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        start = time.perf_counter()
        done = subprocess.run(
            [str(argument) for argument in arguments],
            cwd=self.scratch,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode not in codes:
            said = (done.stdout[-1500:] + done.stderr[-1500:]).decode(errors="replace")
            raise Failed(f"exit code {done.returncode} from {arguments[0]}\n{said}")
        return Cost(seconds)

    def kerneldiff(self, *arguments: object, cache: Path | None = None, **variables: str) -> Cost:
        """From an empty cache, unless one is given."""
        peak = self.scratch / "peak"
        variables["XDG_CACHE_HOME"] = str(cache or self.folder())
        program = (sys.executable, "-c", _METERED, peak)
        peak.unlink(missing_ok=True)
        cost = self.command(*program, *arguments, codes=(0, 1), **variables)
        if not peak.exists():  # Python's own failures exit with 1, as findings do.
            raise Failed("kerneldiff did not run to its end")
        return Cost(cost.seconds, int(peak.read_text()) * 1024 / 1e6)

    def in_turns(self, *measures: Callable[[], Cost]) -> list[Cost]:
        """For each, its median time and highest peak. Taking turns spreads any drift evenly."""
        rounds = [[measure() for measure in measures] for _ in range(self.rounds)]
        return [typical(costs) for costs in zip(*rounds, strict=True)]


def typical(costs: Sequence[Cost]) -> Cost:
    peaks = [cost.megabytes for cost in costs if cost.megabytes]
    return Cost(statistics.median(cost.seconds for cost in costs), max(peaks, default=None))
