"""The peer that is kerneldiff itself, before it searched and before Triton's grids were batched."""

import io
import subprocess
import tarfile
from pathlib import Path

from benchmarks.measuring import Bench, Failed

EARLIER = "65b54a0"
CHECKOUT = Path(__file__).resolve().parents[1]


def earlier_checkout(bench: Bench) -> Path:
    command = ["git", "archive", EARLIER, "kerneldiff", "rules"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=False)
    if done.returncode:
        raise Failed(f"it needs a clone that holds commit {EARLIER}")
    folder = bench.folder()
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder
