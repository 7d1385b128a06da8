"""Measures kerneldiff beside other ways to do the same work, and prints a Markdown table."""

import argparse
import compileall
import sys
import tempfile
from pathlib import Path

import kerneldiff
from benchmarks import growth, launching, reading, running, whole
from benchmarks.measuring import Bench, Failed
from benchmarks.table import Row, table
from kerneldiff.errors import KerneldiffError

BENCHMARKS = {
    "static-pair": reading.static_pair,
    "large-package": reading.large_package,
    "static-history": reading.static_history,
    "growth": growth.growth,
    "triton": launching.triton_launches,
    "demo": running.demo,
    "history": running.history,
    "whole-ejkernel": whole.ejkernel,
    "whole-liger": whole.liger,
    "whole-fla": whole.fla,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default all"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, metavar="N", help="for the quick benchmarks (default 3)"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)!r}; use {', '.join(BENCHMARKS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")

    compileall.compile_dir(Path(kerneldiff.__file__).parent, quiet=2)  # As pip would have.
    rows: list[Row] = []
    failed = False
    for name in arguments.names or BENCHMARKS:
        print(f"== {name}", file=sys.stderr)
        try:
            with tempfile.TemporaryDirectory(prefix="kerneldiff-bench-") as scratch:
                for row in BENCHMARKS[name](Bench(Path(scratch), arguments.rounds)):
                    print(row.markdown(), file=sys.stderr)
                    rows.append(row)
        except (Failed, KerneldiffError) as error:
            print(f"{name} could not be measured: {error}", file=sys.stderr)
            failed = True
    print(table(rows))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
