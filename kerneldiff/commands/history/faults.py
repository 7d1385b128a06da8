"""Follows what is wrong in one entry point, dtype and pass from release to release.

A release can fix one fault and bring another, so each is known by the cases that show it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kerneldiff.engine import Kernel, Measurement, Witnessed, has_form, rejudge, result_in
from kerneldiff.model import Divergence, Verdict
from kerneldiff.support import short

WRONG = (Verdict.INTRODUCED, Verdict.WORSENED, Verdict.MASKED, Verdict.IMPROVED, Verdict.PRESENT)
_WORSE = (Verdict.INTRODUCED, Verdict.WORSENED)
_ORIGINS = (Verdict.INTRODUCED, Verdict.MASKED, Verdict.PRESENT)  # Others grade an older fault.
_CURES = (Verdict.FIXED, Verdict.GAINED)


@dataclass
class _Event:
    finding: Witnessed
    standing: set[str]  # The cases of which it is still true.
    returned: bool
    cured_in: str = ""  # The release from which it is no longer true of its worst case.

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
            event.standing and event.found.valid_input and event.found.verdict in WRONG
            for event in self._events
        )

    def advance(self, kernel: Kernel, findings: Sequence[Witnessed], wrong: set[str]) -> None:
        """By one release, with its findings and the cases that it gets plainly wrong."""
        for event in (event for event in self._events if event.standing):
            if event.cured_in or not _still_true(event.finding.witness, kernel):
                event.cured_in = event.cured_in or kernel.version
                is_fault = event.found.verdict in _ORIGINS and event.found.valid_input
                event.standing &= (wrong - {event.found.case}) if is_fault else set()
        self._events += [
            _Event(one, set(one.divergence.cases), self._returns(one.divergence))
            for one in findings
            if not self._repeats(one.divergence)
        ]

    def told(self) -> Iterator[Witnessed]:
        for event in self._events:
            notes = event.found.notes
            if event.standing and event.cured_in:
                rest = "; ".join(sorted(event.standing)[:2])
                notes = (
                    f"this case is right from {short(event.cured_in)}, but not: {rest}",
                    *notes,
                )
            found = replace(
                event.found, remains=bool(event.standing), returned=event.returned, notes=notes
            )
            yield replace(event.finding, divergence=found)

    def _repeats(self, found: Divergence) -> bool:
        return found.verdict is Verdict.PRESENT and any(
            event.found.verdict in WRONG and not event.standing.isdisjoint(found.cases)
            for event in self._events
        )

    def _returns(self, found: Divergence) -> bool:
        """Whether a fault that was cured had the same symptom, in mostly the same cases."""
        cured = [
            (one.state_old if one.verdict is Verdict.FIXED else one.state_new, set(one.cases))
            for event in self._events
            if (one := event.found).verdict is Verdict.FIXED
            or (one.verdict in WRONG and event.cured_in)
        ]
        return found.verdict in (Verdict.INTRODUCED, Verdict.MASKED) and any(
            state == found.state_new
            and 2 * len(cases.intersection(found.cases)) > len(cases.union(found.cases))
            for state, cases in cured
        )


def _still_true(witness: Measurement, kernel: Kernel) -> bool:
    """Holds a later release to the witness's own standard: verdicts only compare neighbours."""
    if witness.judgement.of_form:
        return has_form(witness, kernel)
    verdict, result = witness.judgement.verdict, result_in(witness, kernel)
    if isinstance(result, str):
        # A crash cures no fault, though refusing the input does.
        if verdict is Verdict.LOST:
            return result != "absent"
        return result == "unknown" or (result == "crashed" and verdict in WRONG)
    before = witness.old.result(witness.key) if witness.old else None
    judgement = rejudge(witness, before, result)
    if verdict in _CURES:
        return not judgement.new.wrong or judgement.verdict is verdict
    if verdict not in WRONG or not witness.judgement.valid:
        return judgement.verdict is verdict
    if verdict in _WORSE and judgement.old and judgement.old.ran:
        return judgement.verdict in (*_WORSE, Verdict.MASKED)
    since = rejudge(witness, witness.new.result(witness.key), result)
    return since.new.wrong and since.verdict is not Verdict.FIXED
