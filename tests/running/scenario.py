"""The cheapest whole run: a probe that finds a sum narrowed to float16, in NumPy."""

import sys
from pathlib import Path

from tests.running.helpers import eventually
from tests.support.index import LoopbackIndex

RIGHT = "import numpy as np\n\ndef total(x):\n    return np.float32(x.astype(np.float32).sum())\n"
WRONG = RIGHT.replace("astype(np.float32)", "astype(np.float16)")
# As wrong, but it holds up the probe's second case until the file `go` exists.
WAITS = """
import os, time

def total(x):
    while x.size > 2 and not os.path.exists({go!r}):
        open("waiting", "w").write(str(os.getpid()))
        time.sleep(0.1)
    return x.astype('float16').sum().astype(x.dtype)
"""


def sample_index(**settings):
    index = LoopbackIndex(**settings)
    for version, source in (("1.0", RIGHT), ("1.1", WRONG)):
        index.publish("sample", version, {"kernels.py": source})
    return index


def command(url, new="1.1"):
    probe = Path(__file__).with_name("sum_probe.py")
    flags = ["--index-url", url, "--probe", str(probe), "--python", sys.executable]
    return ["diff", "sample", "1.0", new, *flags, "--format", "json"]


def verdicts(report):
    return sorted({divergence["verdict"] for divergence in report["divergences"]})


def waiting_worker(folders):
    """Of these temporary folders, the one where `WAITS` is held up, and its process."""

    def look():
        for folder in folders:
            for pid in filter(None, map(Path.read_text, folder.glob("kerneldiff-*/waiting"))):
                return folder, int(pid)
        return None

    return eventually(look)
