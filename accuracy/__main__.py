"""The scorecard's command line: see docs/accuracy.md."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from accuracy import product, tables
from accuracy.packages import PACKAGES
from accuracy.plan import PUBLISHED, QUICK, SEED, SET_ASIDE, fingerprint, plan
from accuracy.scoring import score
from accuracy.store import Store
from accuracy.trial import Half, Sort, Trial


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m accuracy", description=__doc__)
    add = parser.add_argument
    add("--command", default=Path(sys.executable).with_name("kerneldiff"), help="what to measure")
    add("--label", help="the name of its results (default: the commit of its checkout)")
    add("--full", action="store_true", help="all trials, not only the quick tier")
    add("--first", type=int, metavar="N", help="the first N trials, before the filters below")
    add("--half", type=Half, choices=list(Half))
    add("--sort", type=Sort, choices=list(Sort))
    # Not the measured half's, as one package's counts are more than its totals.
    add("--package", choices=[p.name for p in PACKAGES if p.half is Half.TUNING])
    add("--trial", metavar="ID", help="one trial of the tuning half")
    add("--seed", type=int, default=SEED)
    add("--results", type=Path, default=os.environ.get("RESULTS") or ".accuracy")
    add("--repos", type=Path, default=os.environ.get("REPOS") or None, help="a folder of clones")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="print the trials with their patches")
    instead("--stored", action="store_true", help="print the counts so far, and run nothing")
    instead("--compare", nargs=2, metavar=("OLD", "NEW"), help="the results of two labels")
    return parser.parse_args(arguments)


def select(trials: list[Trial], options: argparse.Namespace) -> list[Trial]:
    if options.trial:
        return [t for t in trials if t.id == options.trial and t.half is Half.TUNING]
    first = options.first if options.first is not None else None if options.full else QUICK
    return [
        trial
        for trial in trials[:first]
        if options.half in (None, trial.half)
        and options.sort in (None, trial.sort)
        and options.package in (None, trial.package)
    ]


def measure(command: Path, trials: list[Trial], store: Store) -> None:
    for position, trial in enumerate(trials, 1):
        if store.get(trial):
            continue
        store.put(trial, run := product.run(command, trial))
        detail = "measured half"
        if trial.half is Half.TUNING:
            answer = tables.brief(score(trial, run))
            detail = f"{trial.id}  {trial.sort}: {answer}  {trial.summary}"
        print(f"{position}/{len(trials)}  {run.cpu_seconds:.0f} s  {detail}", file=sys.stderr)


def compare(trials: list[Trial], results: Path, labels: tuple[str, str]) -> None:
    old, new = (Store(results / "runs" / label) for label in labels)
    pairs = [
        (score(trial, before), score(trial, after))
        for trial in trials
        if (before := old.get(trial)) and (after := new.get(trial))
    ]
    if not pairs:
        sys.exit(f"{labels[0]} and {labels[1]} have no finished trial in common in {results}")
    print(f"Both ran {len(pairs)} of {len(trials)} trials.\n\n{tables.comparison(labels, pairs)}")


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    results = options.results
    drawn = plan(options.seed, results / "wheels", options.repos or results / "repos")
    if options.seed == SEED and fingerprint(drawn[: PUBLISHED[0]]) != PUBLISHED[1]:
        sys.exit("The published trials have changed. A new operator or package needs a new batch.")
    if not (chosen := select(drawn, options)):
        sys.exit("No trial matches.")
    if options.list:
        for trial in chosen:
            aside = f"Set aside: {SET_ASIDE[trial.id]}\n" if trial.id in SET_ASIDE else ""
            print(f"{trial.id}  {trial.half}, {trial.sort}  {trial.summary}\n{aside}{trial.patch}")
        return
    trials = [trial for trial in chosen if trial.id not in SET_ASIDE]
    if options.compare:
        compare(trials, results, options.compare)
        return

    if not (found := shutil.which(options.command)):
        sys.exit(f"There is no command {options.command}.")
    command = Path(found).absolute()
    if not (label := options.label or product.version(command)):
        sys.exit(f"{command} is in no git checkout: name its results with --label.")
    store = Store(results / "runs" / label)
    try:
        if not options.stored:
            measure(command, trials, store)
    finally:  # An interrupted run still prints its counts.
        scores = [score(trial, run) for trial in trials if (run := store.get(trial))]
        cpu = sum(scored.cpu_seconds for scored in scores)
        print(
            f"kerneldiff {label}, seed {options.seed}: {len(scores)} of {len(trials)} trials in"
            f" {cpu:.0f} CPU-seconds; {len(chosen) - len(trials)} more set aside.\n\n"
            + tables.scorecard(scores)
        )


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
