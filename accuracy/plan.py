"""All trials, in an order in which any prefix is a fair sample."""

import tomllib
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from accuracy.drawing import digest, draw
from accuracy.fixes import REPOSITORIES, fixes
from accuracy.packages import PACKAGES
from accuracy.trial import Half, Trial

SEED = 0
QUICK = 36  # Two rounds of edits, each followed by a fix from each half.
# How many trials of the default seed have been published, and the digest of their ids.
PUBLISHED = (288, "9d2d1bede008")
SET_ASIDE: dict[str, str] = tomllib.loads(Path(__file__).with_name("set_aside.toml").read_text())


def plan(seed: int, wheels: Path, clones: Path) -> list[Trial]:
    rounds = draw({package: package.read(wheels) for package in PACKAGES}, seed)
    commits = zip_longest(*(_commits(half, clones) for half in Half))
    trials: list[Trial] = []
    for edits, pair in zip_longest(rounds, commits, fillvalue=()):
        trials += [*edits, *filter(None, pair)]
    return trials


def fingerprint(trials: Sequence[Trial]) -> str:
    return digest(*(trial.id for trial in trials))[:12]


def _commits(half: Half, clones: Path) -> list[Trial]:
    found = [fixes(r, r.clone(clones)) for r in REPOSITORIES if r.half is half]
    return [trial for turn in zip_longest(*found) for trial in turn if trial]
