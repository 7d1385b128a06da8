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
| Work | Time | Peak memory | Compared with | Its time | Ratio | Target | Met |
|---|--:|--:|---|--:|--:|---|---|"""


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer: str
    theirs: Cost
    most_ratio: float | None = None
    most_megabytes: float | None = None

    def markdown(self) -> str:
        ratio, megabytes = self.ours.seconds / self.theirs.seconds, self.ours.megabytes or 0
        targets = {}
        if self.most_ratio:
            targets[f"ratio ≤ {self.most_ratio:g}"] = ratio <= self.most_ratio
        if self.most_megabytes:
            targets[f"≤ {self.most_megabytes:g} MB"] = megabytes <= self.most_megabytes
        cells = (
            self.work,
            f"{self.ours.seconds:.1f} s",
            f"{megabytes:.0f} MB",
            self.peer,
            f"{self.theirs.seconds:.1f} s",
            f"{ratio:.{3 if ratio < 0.1 else 2}f}",
            ", ".join(targets),
            ", ".join("yes" if met else "**no**" for met in targets.values()),
        )
        return f"| {' | '.join(cells)} |"


def table(rows: Iterable[Row]) -> str:
    return "\n".join((_machine(), "", _HEAD, *(row.markdown() for row in rows)))


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"Measured on {date.today()}: {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}."
    )
