"""`diff` with no options on whole releases, against the earlier commit."""

import compileall
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.earlier import EARLIER, earlier_checkout
from benchmarks.measuring import Bench
from benchmarks.table import Row


def ejkernel(bench: Bench) -> Iterator[Row]:
    """Short enough for several rounds."""
    yield _side_by_side(bench, "ejkernel", "0.0.76", "0.0.78")


def liger(bench: Bench) -> Iterator[Row]:
    yield _side_by_side(replace(bench, rounds=1), "liger-kernel", "0.8.3", "0.8.4")


def fla(bench: Bench) -> Iterator[Row]:
    """Its tests come from its repository, or from a clone of that in `REPOS`."""
    clone = Path(os.environ.get("REPOS", "."), "flash-linear-attention").absolute()
    tests = ["--tests", clone] if clone.exists() else []
    yield _side_by_side(replace(bench, rounds=1), "fla-core", "0.6.1", "0.6.2", *tests)


def _side_by_side(bench: Bench, package: str, old: str, new: str, *flags: object) -> Row:
    earlier, saved = earlier_checkout(bench), bench.folder()
    compileall.compile_dir(earlier / "kerneldiff", quiet=2)

    def functions_run(report: str) -> str:
        coverage = json.loads((saved / report).read_text())["coverage"]
        return "{ran} of {changed} functions".format(**coverage)

    command = ("diff", package, old, new, "--output")
    ours, theirs = bench.in_turns(
        lambda: bench.kerneldiff(*command, saved / "ours.json", *flags),
        lambda: bench.kerneldiff(*command, saved / "theirs.json", PYTHONPATH=str(earlier)),
    )
    work = f"`diff`, {package} {old} to {new}: {functions_run('ours.json')}"
    return Row(work, ours, f"{EARLIER}: {functions_run('theirs.json')}", theirs)
