"""Triton kernels on a CPU, against the worker that ran a grid's programs one by one."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.earlier import CHECKOUT, EARLIER, earlier_checkout
from benchmarks.inputs import HOME
from benchmarks.measuring import PEERS, Bench, Cost, Failed, typical
from benchmarks.table import Row
from kerneldiff.environments import install
from kerneldiff.model import Skipped
from kerneldiff.options import Options
from kerneldiff.running import Runner
from kerneldiff.sources import resolve_one, write_tree

_WORK = {
    ("liger-kernel", "0.8.4"): "Five row kernels",
    ("fla-core", "0.6.2"): "Four sequence kernels",
}


def triton_launches(bench: Bench) -> Iterator[Row]:
    checkouts = CHECKOUT, earlier_checkout(bench)
    for (package, version), kernels in _WORK.items():
        python, root, path = _installed(package, version)
        first: dict[Path, list[Cost]] = {checkout: [] for checkout in checkouts}
        later: dict[Path, list[Cost]] = {checkout: [] for checkout in checkouts}
        for checkout in checkouts * bench.rounds:
            times = bench.folder() / "times.json"
            script = (PEERS / "launch_rate.py", checkout, package, root, times)
            bench.command(python, *script, PYTHONPATH=path, OPENBLAS_NUM_THREADS="1")
            for costs, seconds in zip((first, later), json.loads(times.read_text()), strict=True):
                costs[checkout].append(Cost(seconds))
        for costs, when in ((later, "each further draw"), (first, "the first call")):
            ours, theirs = (typical(costs[checkout]) for checkout in checkouts)
            yield Row(f"{kernels} of {package} {version}, {when}", ours, EARLIER, theirs)


def _installed(package: str, version: str) -> tuple[Path, Path, str]:
    """A Python, the folder that the release is imported from, and its dependencies' path."""
    options = Options(cache=HOME / "cache")
    release = resolve_one([package, version], options)
    with Runner(options) as runner:
        (site,) = runner.prepare([release], frozenset({"torch", "triton"}))
    if isinstance(site, Skipped):
        raise Failed(site.why)
    place = install(site.environment, options)
    root = write_tree(release, options) / release.import_roots[0]
    return place.python, root, os.pathsep.join(map(str, place.site_folders))
