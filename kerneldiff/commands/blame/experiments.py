"""Runs one witness on scratch copies of the two releases."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace

from kerneldiff.commands.blame.edit_sets import EditSet, Suspect
from kerneldiff.commands.blame.edits.edit import NEW, OLD
from kerneldiff.commands.blame.rating import Rating, rate
from kerneldiff.engine import Run, Witnessed
from kerneldiff.environments import Site, tree_key
from kerneldiff.judging import IMPROVEMENTS
from kerneldiff.sources import Release
from kerneldiff.worker.protocol import Call

_MOST_EXPERIMENTS = 80  # For one divergence, without `--budget`.


class Exhausted(Exception):
    """No more experiments may run. Its text says why."""


class Experiments:
    """`bad` is the side that is worse or, where neither is, the new one."""

    def __init__(self, finding: Witnessed, deadline: float, most: int | None) -> None:
        witness = finding.witness
        assert witness.old
        self.runs = witness.old, witness.new
        self.bad = OLD if finding.divergence.verdict in IMPROVEMENTS else NEW
        self.good = 1 - self.bad
        self.environments = [run.kernel.site.environment for run in self.runs]
        if finding.divergence.attribution == "both":
            self.environments[OLD] = self.environments[NEW]  # Where the edits have their effect.
        # As when the new release is wrong on an input that the old one refused.
        self.good_failed = isinstance(self.runs[self.good].result(witness.key), str)
        self._deadline = deadline
        self._most = most or (_MOST_EXPERIMENTS if deadline == math.inf else math.inf)
        self._witness = witness
        self._ratings: dict[tuple[int, frozenset[Suspect]], Rating] = {}
        self._experiments = 0

    def release(self, side: int) -> Release:
        return self.runs[side].kernel.code.release

    def rate(self, edits: EditSet, base: int, chosen: Iterable[Suspect]) -> Rating:
        """With these edits applied to the old release, or undone in the new one."""
        complete = edits.closure(base, chosen)
        if (base, complete) not in self._ratings:
            self._spend()
            release = self.release(base)
            scratch = release.with_files(edits.files(base, complete), release.version)
            site = Site(scratch, self.environments[base])
            self._ratings[base, complete] = self._rate(base, site)
        return self._ratings[base, complete]

    def narrowest_cure(self) -> frozenset[Suspect] | None:
        tried = self._ratings.items()
        cures = (s for (base, s), rating in tried if base == self.bad and rating is Rating.GOOD)
        return min(cures, key=lambda found: sum(one.size for one in found), default=None)

    def executed(self, side: int) -> frozenset[tuple[str, str]]:
        """The functions that the witness runs in one release."""
        run = self.runs[side]
        if not (run.outcome.executed or run.call is None):
            self._spend()
            return frozenset(run.kernel.call(replace(run.call, trace=True)).executed)
        return frozenset(run.outcome.executed)

    def _spend(self) -> None:
        self._experiments += 1
        if time.monotonic() > self._deadline:
            raise Exhausted("the budget ended")
        if self._experiments > self._most:
            raise Exhausted(f"{self._most} experiments were not enough (--budget allows more)")

    def _rate(self, base: int, site: Site) -> Rating:
        own, other = self._call(base), self._call(1 - base)
        rating = self._attempt(self.runs[base], site, own)
        # The edits may have given the entry point the other release's signature, or its place.
        for call, differs in (
            (replace(other, target=own.target), list(own.arguments) != list(other.arguments)),
            (other, own.target != other.target and other.target.path in site.release.files),
        ):
            if differs and rating is Rating.UNRESOLVED:
                rating = self._attempt(self.runs[1 - base], site, call)
        return rating

    def _attempt(self, run: Run, site: Site, call: Call) -> Rating:
        [outcome] = run.kernel.runner.run(site, tree_key(site.release), [call])
        tried = replace(run, call=call, outcome=outcome)
        return rate(self._witness, tried, self.runs[self.good], self.runs[self.bad])

    def _call(self, side: int) -> Call:
        """A release that refused an ordinary input was never given the witness."""
        run, other = self.runs[side], self.runs[1 - side]
        if run.call:
            return run.call
        assert other.call and run.bound.sample
        return replace(other.call, target=run.bound.sample.signature.target)
