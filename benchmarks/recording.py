"""What `record` costs a training step: `python -m benchmarks.recording`.

It uses a GPU where the job's Python sees one.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

_JOB = Path(__file__).with_name("jobs") / "train.py"
_HEADINGS = (
    "Job",
    "Device",
    "Step",
    "Recorded",
    "Overhead",
    "First step, more",
    "Calls",
    "Same last loss",
)


def _run(*command: str) -> dict[str, float]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _row(framework: str, python: str, rounds: int, file: Path) -> tuple[str, ...]:
    job = python, str(_JOB), framework
    record = sys.executable, "-m", "kerneldiff", "record", f"{framework}_kernels", "-o", str(file)
    # In turns, so that a machine that warms up or gets busy weighs on both.
    pairs = [(_run(*job), _run(*record, "--", *job)) for _ in range(rounds)]
    plain, recorded = (statistics.median(p[side]["later"] for p in pairs) for side in (0, 1))
    first = statistics.median(ours["first"] - theirs["first"] for theirs, ours in pairs)
    steady = len({theirs["loss"] for theirs, _ in pairs}) == 1
    same = all(theirs["loss"] == ours["loss"] for theirs, ours in pairs)
    return (
        framework,
        str(pairs[0][0]["device"]),
        f"{1000 * plain:.2f} ms",
        f"{1000 * recorded:.2f} ms",
        f"{recorded / plain - 1:+.1%}",
        f"{first:.2f} s",
        str(len(json.loads(file.read_bytes())["calls"])),
        "yes" if same else "no" if steady else "it varies without recording too",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("torch", "jax"):
        parser.add_argument(f"--{name}", default=sys.executable, help="its Python, or none")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print("|", " | ".join(_HEADINGS), "|\n" + "|---" * len(_HEADINGS) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for framework, python in (("torch", given.torch), ("jax", given.jax)):
            if python != "none":
                row = _row(framework, python, given.rounds, Path(folder, "job.calls"))
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
