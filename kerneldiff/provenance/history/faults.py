"""Follows the cases that are wrong in one entry point, dtype and pass from release to release.

A release can fix one fault and bring another, so each is known by the cases that show it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kerneldiff.comparing.ledger import Finding
from kerneldiff.comparing.quoting import short
from kerneldiff.model import Divergence, Verdict

_STILL_WRONG = (
    Verdict.INTRODUCED,
    Verdict.WORSENED,
    Verdict.MASKED,
    Verdict.IMPROVED,
    Verdict.PRESENT,
)
_CURES = (Verdict.FIXED, Verdict.GAINED)


@dataclass
class _Event:
    finding: Finding
    standing: set[str]  # The cases of which it is still true.
    returned: bool = False
    cured_in: str = ""  # The release that put its worst case right.

    @property
    def found(self) -> Divergence:
        return self.finding.divergence


@dataclass
class Faults:
    _events: list[_Event] = field(default_factory=list)

    @property
    def wrong(self) -> bool:
        """On valid input, in the latest release so far."""
        return any(
            event.standing and event.found.valid_input and event.found.verdict in _STILL_WRONG
            for event in self._events
        )

    def advance(
        self,
        findings: Sequence[Finding],
        cases: Mapping[Verdict, set[str]],
        ran: set[str],
        *,
        exists: bool,
    ) -> None:
        """By one release: its findings, its cases with each verdict, and all that it ran."""
        wrong = set[str]().union(*(cases[verdict] for verdict in _STILL_WRONG))
        for event in self._events:
            verdict, had_worst = event.found.verdict, event.found.case in event.standing
            if not exists:
                event.standing.clear()
            elif verdict is Verdict.LOST:
                event.standing -= cases[Verdict.GAINED] | wrong
            elif verdict in _CURES:
                event.standing -= cases[Verdict.INTRODUCED] | cases[Verdict.LOST]
            else:
                event.standing &= ran
                event.standing -= cases[Verdict.FIXED] - wrong
                if verdict is Verdict.MASKED and not event.found.valid_input:
                    event.standing -= cases[Verdict.CHANGED]  # The NaN shows again.
            if had_worst and event.found.case not in event.standing and findings:
                event.cured_in = short(findings[0].divergence.release)
        fresh = [one for one in findings if not self._repeats(one.divergence)]
        self._events += [
            _Event(one, set(one.divergence.cases), self._returns(one.divergence)) for one in fresh
        ]

    def told(self) -> Iterator[Finding]:
        for event in self._events:
            found, remains = event.found, bool(event.standing)
            if found.verdict in _CURES:
                remains = found.case in event.standing
            elif remains and event.cured_in and found.verdict in _STILL_WRONG:
                rest = ", ".join(sorted(event.standing)[:2])
                note = f"this case is right from {event.cured_in} on, but not yet: {rest}"
                found = replace(found, notes=(note, *found.notes))
            found = replace(found, remains=remains, returned=event.returned)
            yield replace(event.finding, divergence=found)

    def _repeats(self, found: Divergence) -> bool:
        return found.verdict is Verdict.PRESENT and any(
            event.found.verdict in _STILL_WRONG and not event.standing.isdisjoint(found.cases)
            for event in self._events
        )

    def _returns(self, found: Divergence) -> bool:
        """Whether a fault that was cured had the same symptom, in mostly the same cases."""
        cases = set(found.cases)
        return found.verdict in (Verdict.INTRODUCED, Verdict.MASKED) and any(
            event.cured_in
            and event.found.verdict in _STILL_WRONG
            and event.found.state_new == found.state_new
            and 2 * len(cases.intersection(event.found.cases)) > len(cases.union(event.found.cases))
            for event in self._events
        )
