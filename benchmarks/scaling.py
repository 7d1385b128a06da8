"""How a command speeds up with jobs: `python -m benchmarks.scaling 4 16 -- diff NAME OLD NEW`.

With `--budget` the times are alike, and the cases tell.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Bench
from benchmarks.table import Row, table


@contextlib.contextmanager
def _cluster(workers: int, cache: Path) -> Iterator[list[str]]:
    """On this machine, so they share its cores and its GPU."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        resources={"GPU": 1},
        env={"XDG_CACHE_HOME": str(cache)},
    ) as cluster:
        yield ["--scheduler", cluster.scheduler_address]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("counts", nargs="+", type=int, help="of jobs; the first is the peer")
    parser.add_argument("--dask", action="store_true", help="a Dask worker for each job")
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, command = parser.parse_args(sys.argv[1:end]), sys.argv[end + 1 :]
    if not command:
        parser.error("give kerneldiff's arguments after --")
    unit, costs, work = "Dask workers" if arguments.dask else "jobs", {}, {}
    with tempfile.TemporaryDirectory(prefix="kerneldiff-bench-") as scratch:
        bench = Bench(Path(scratch), rounds=1)
        for count in arguments.counts:
            saved = bench.folder() / "report.json"
            place = (
                _cluster(count, bench.folder()) if arguments.dask else contextlib.nullcontext([])
            )
            with place as flags:
                costs[count] = bench.kerneldiff(*command, *flags, "-j", count, "--output", saved)
            checked = json.loads(saved.read_text())["checked"]
            cases = sum(one["cases"] for one in checked)
            work[count] = f"{count} {unit}: {cases} cases of {len(checked)} entry points"
            print(f"{work[count]} in {costs[count].seconds:.1f} s", file=sys.stderr)
    first, *others = arguments.counts
    print(table(Row(work[count], costs[count], work[first], costs[first]) for count in others))


if __name__ == "__main__":
    main()
