"""Whole runs from an empty cache, against checking each release by hand."""

import shutil
import sys
from collections.abc import Iterator, Sequence

from benchmarks.inputs import NEWEST_EJKERNEL, ejkernel_versions
from benchmarks.measuring import PEERS, Bench, Cost, Failed
from benchmarks.table import Row

_FIRST_WITH_THE_KERNEL = "0.0.68"
_SCRIPT = PEERS / "gated_delta_rule.py"


def demo(bench: Bench) -> Iterator[Row]:
    pair = ("0.0.76", "0.0.78")
    ours = bench.kerneldiff("diff", "ejkernel", *pair)
    yield Row("`diff`, ejkernel 0.0.76 to 0.0.78", ours, *_by_hand(bench, pair))


def history(bench: Bench) -> Iterator[Row]:
    versions, cache = ejkernel_versions(_FIRST_WITH_THE_KERNEL), bench.folder()
    command = ("history", "ejkernel", "--only", "gated_delta_rule", "--to", NEWEST_EJKERNEL)
    first = bench.kerneldiff(*command, cache=cache)
    repeat = bench.kerneldiff(*command, cache=cache)
    work = "`history` of ejkernel's gated delta rule"
    yield Row(f"{work}, repeated", repeat, "its first run", first)
    yield Row(work, first, *_by_hand(bench, versions))


def _by_hand(bench: Bench, versions: Sequence[str]) -> tuple[str, Cost]:
    """pip's cache starts empty, as kerneldiff's does, and serves all the releases."""
    cache, seconds, broken = str(bench.folder()), 0.0, []
    for version in versions:
        folder = bench.folder()
        install = (folder / "bin" / "pip", "install", f"ejkernel=={version}")
        seconds += bench.command(sys.executable, "-m", "venv", folder).seconds
        seconds += bench.command(*install, PIP_CACHE_DIR=cache).seconds
        try:
            seconds += bench.command(folder / "bin" / "python", _SCRIPT).seconds
        except Failed as error:  # pip gives an old release today's dependencies.
            print(f"ejkernel {version}: {error}", file=sys.stderr)
            broken.append(version)
        shutil.rmtree(folder)
    failures = f" (the script fails on {', '.join(broken)})" if broken else ""
    return f"venv, pip and a script for each of {len(versions)} releases{failures}", Cost(seconds)
