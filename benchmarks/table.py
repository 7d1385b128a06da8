"""The results, as Markdown."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from benchmarks.measuring import Cost

_HEAD = """\
| Work | Time | Peak memory | Compared with | Its time | Ratio |
|---|--:|--:|---|--:|--:|"""


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer: str
    theirs: Cost

    def markdown(self) -> str:
        ratio = self.ours.seconds / self.theirs.seconds
        cells = (
            self.work,
            _time(self.ours),
            f"{self.ours.megabytes:.0f} MB" if self.ours.megabytes else "",
            self.peer,
            _time(self.theirs),
            f"{ratio:.{3 if ratio < 0.1 else 2}f}",
        )
        return f"| {' | '.join(cells)} |"


def table(rows: Iterable[Row]) -> str:
    return "\n".join((_machine(), "", _HEAD, *(row.markdown() for row in rows)))


def _time(cost: Cost) -> str:
    return f"{cost.seconds:.{3 if cost.seconds < 1 else 1}f} s"


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"Measured on {date.today()}: {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}."
    )
