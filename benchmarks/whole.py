"""`diff` with no options on whole releases, against the earlier commit."""

import compileall
import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.earlier import EARLIER, earlier_checkout
from benchmarks.measuring import Bench
from benchmarks.table import Row


def ejkernel(bench: Bench) -> Iterator[Row]:
    yield _side_by_side(bench, "ejkernel", "0.0.76", "0.0.78")


def liger(bench: Bench) -> Iterator[Row]:
    yield _side_by_side(bench, "liger-kernel", "0.8.3", "0.8.4")


def fla(bench: Bench) -> Iterator[Row]:
    """Its tests come from its repository, or from a clone of that in `REPOS`."""
    clone = Path(os.environ.get("REPOS", "."), "flash-linear-attention").absolute()
    yield _side_by_side(bench, "fla-core", "0.6.1", "0.6.2", *["--tests", clone] * clone.exists())


def _side_by_side(bench: Bench, package: str, old: str, new: str, *flags: object) -> Row:
    earlier, saved = earlier_checkout(bench), bench.folder() / "report.json"
    compileall.compile_dir(earlier / "kerneldiff", quiet=2)

    def functions_run() -> str:
        return "{ran} of {changed} functions".format(**json.loads(saved.read_text())["coverage"])

    command = ("diff", package, old, new, "--output", saved)
    ours = bench.kerneldiff(*command, *flags)
    work = f"`diff`, {package} {old} to {new}: {functions_run()}"
    theirs = bench.kerneldiff(*command, PYTHONPATH=str(earlier))
    return Row(work, ours, f"{EARLIER}: {functions_run()}", theirs)
