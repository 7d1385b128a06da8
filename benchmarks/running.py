"""Whole runs from an empty cache, against checking each release by hand."""

import shutil
import sys
from collections.abc import Iterator, Sequence

from benchmarks.inputs import NEWEST_EJKERNEL, ejkernel_versions
from benchmarks.measuring import PEERS, Bench, Cost
from benchmarks.table import Row

_FIRST_WITH_THE_KERNEL = "0.0.68"


def demo(bench: Bench) -> Iterator[Row]:
    pair = ("0.0.76", "0.0.78")
    ours, theirs = bench.kerneldiff("diff", "ejkernel", *pair), by_hand(bench, pair)
    yield Row("`diff`, ejkernel 0.0.76 to 0.0.78", ours, _by_hand_title(pair), theirs, 2, 500)


def history(bench: Bench) -> Iterator[Row]:
    versions, cache = ejkernel_versions(_FIRST_WITH_THE_KERNEL), bench.folder()
    command = ("history", "ejkernel", "--only", "gated_delta_rule", "--to", NEWEST_EJKERNEL)
    first = bench.kerneldiff(*command, cache=cache)
    repeat = bench.kerneldiff(*command, cache=cache)
    yield Row(
        "`history` of ejkernel's gated delta rule, repeated", repeat, "its first run", first, 0.05
    )
    theirs = by_hand(bench, versions)
    yield Row(
        "`history` of ejkernel's gated delta rule", first, _by_hand_title(versions), theirs, 1
    )


def by_hand(bench: Bench, versions: Sequence[str]) -> Cost:
    """pip's cache starts empty, as kerneldiff's does, and serves all the releases."""
    cache, seconds = str(bench.folder()), 0.0
    for version in versions:
        folder = bench.folder()
        steps = (
            (sys.executable, "-m", "venv", folder),
            (folder / "bin" / "pip", "install", f"ejkernel=={version}"),
            (folder / "bin" / "python", PEERS / "gated_delta_rule.py"),
        )
        seconds += sum(bench.command(*step, PIP_CACHE_DIR=cache).seconds for step in steps)
        shutil.rmtree(folder)
    return Cost(seconds)


def _by_hand_title(versions: Sequence[str]) -> str:
    return f"venv, pip and a script for each of {len(versions)} releases"
