"""Sets `changed` aside where another entry point that ran the same edits has an oracle."""

from collections.abc import Mapping

from kerneldiff.engine.entry import EntryResult
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.selection.entries import Entry, Selection
from kerneldiff.model import Oracle, Verdict


def defer_to_oracles(agenda: Selection, studies: Mapping[Entry, EntryResult]) -> None:
    for entry, study in studies.items():
        edited = [target for target in agenda.targets if target.ran(study.executed)]
        others = {
            other: theirs
            for other, theirs in studies.items()
            if other is not entry and any(target.ran(theirs.executed) for target in edited)
        }
        # A part may return other things than before, such as gates in another base, if the
        # operation that it serves expects them.
        callers = [
            theirs
            for other, theirs in others.items()
            if theirs.operation and entry.place in agenda.reach(other)
        ]
        for finding in study.undecided:
            kernels = [theirs for theirs in others.values() if _explains(theirs, finding)]
            judges = callers + kernels
            executed = {place for judge in judges for place in judge.executed}
            if judges and all(target.ran(executed) for target in edited):
                study.findings.remove(finding)
                study.remarks[f"its results differ; {judges[0].entry} has the verdict"] = None
            elif not entry.front and not entry.named:
                study.findings.remove(finding)
                study.gaps["its results differ, but only its callers could say if they may"] = None


def _explains(study: EntryResult, undecided: Witnessed) -> bool:
    ours = undecided.divergence
    return any(
        theirs.oracle is not Oracle.NONE
        and theirs.verdict is not Verdict.PRESENT
        and (theirs.release, theirs.pass_) == (ours.release, ours.pass_)
        for theirs in (finding.divergence for finding in study.findings)
    )
