"""Compare releases of one package, as its configuration says and within its budget."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kerneldiff.commands.watch import findings
from kerneldiff.commands.watch.config import Package
from kerneldiff.errors import CouldNotCheck, KerneldiffError
from kerneldiff.judging import fingerprint
from kerneldiff.model import CodeStatus, Regime, Report, Skipped
from kerneldiff.options import LAST_START
from kerneldiff.sources import Listed, with_toolchains
from kerneldiff.support import cache_key


@dataclass(frozen=True)
class Comparison:
    """One release against the pin."""

    report: Report
    regressions: tuple[str, ...]
    extent: str
    lasting: bool  # If it is incomplete, neither a download nor the budget is the reason.


class Checker:
    def __init__(self, package: Package, pin: Listed) -> None:
        self._package, self._pin = package, pin
        self._started = time.monotonic()

    @cached_property
    def basis(self) -> str:
        """Changes with anything that could change which releases are clean."""
        options = self._package.options
        jobs = filter(None, (options.workload, options.calls))
        files = [
            *options.probes,
            *jobs,
            *(f for r in options.rules for f in sorted(r.glob("*.toml"))),
        ]
        strictness = options.seed, options.regime, options.min_coverage
        return cache_key(
            self._pin.fingerprint,
            *([str(strictness)] if strictness != (0, Regime.EXTREME, None) else []),
            *map(str, (options.only, self._counted, options.static, options.path)),
            *([f"tests {options.tests}"] if options.tests else []),
            options.device,
            options.numerics,
            *(["build"] if options.build else []),
            *(f"old {text}" for text in options.old_with),
            *(f"new {text}" for text in options.new_with),
            *(hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()),
        )[:16]

    @property
    def _counted(self) -> tuple[str, ...]:
        """A regression keeps a release from being recommended, even if it fails no job."""
        return ("default", *(name for name in self._package.fail_on if name != "never"))

    def against_pin(self, release: Listed) -> Comparison:
        report, lasting = self._compare(self._pin, release)
        found = {fingerprint(item) for item in findings.failing(report, self._counted)}
        return Comparison(report, tuple(sorted(found)), findings.extent(report), lasting)

    def against_both(self, release: Listed, predecessors: Sequence[Listed]) -> Comparison:
        """`predecessors` lie between the pin and the release; the last readable one is taken."""
        outcome = self.against_pin(release)
        for predecessor in reversed(predecessors):
            step, _ = self._compare(predecessor, release)
            if step.complete or step.divergences:
                both = findings.joined([step, findings.beyond(outcome.report, step)])
                # A predecessor that never runs must not keep this release unchecked for ever.
                return replace(outcome, report=replace(both, complete=outcome.report.complete))
            if not outcome.report.complete:
                break
        return outcome

    def _compare(self, old: Listed, new: Listed) -> tuple[Report, bool]:
        """With whether another run on this machine would end the same way."""
        from kerneldiff.commands.diff import compare

        name, options = self._package.name, self._package.options
        pair = None
        try:
            options = replace(options, budget=self._time_left(), started=time.monotonic())
            options.progress(f"Checking {name} {old.version} → {new.version}")
            pair = old.fetch(), new.fetch()
            report = compare(*with_toolchains(*pair, options), options)
        except KerneldiffError as error:
            lasting = pair is not None and isinstance(error, CouldNotCheck)
            return not_checked(name, f"{name} {new.version}", error, options.static), lasting
        previous = report.releases[0].version
        divergences = tuple(replace(d, previous=previous) for d in report.divergences)
        left_out = report.skipped or any(
            code.status is CodeStatus.UNCHECKED for code in report.changed_code
        )
        spent = time.monotonic() - options.started
        cut_short = bool(left_out and options.budget and spent >= LAST_START * options.budget)
        complete = report.complete and not cut_short
        return replace(report, divergences=divergences, complete=complete), not cut_short

    def _time_left(self) -> float | None:
        budget, spent = self._package.options.budget, time.monotonic() - self._started
        if budget and spent >= budget:
            raise CouldNotCheck(f"the budget of {budget:g} s is spent")
        return budget and budget - spent


def not_checked(package: str, what: str, error: Exception, static: bool) -> Report:
    skipped = (Skipped(what=what, why=str(error)),)
    return Report(command="watch", package=package, static=static, complete=False, skipped=skipped)
