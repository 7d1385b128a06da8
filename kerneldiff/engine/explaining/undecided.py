"""Sets `changed` aside where another entry point that ran the same edits has an oracle."""

from collections.abc import Mapping

from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.selection.entries import Entry, Selection
from kerneldiff.model import Oracle, Verdict


def defer_to_oracles(selection: Selection, results: Mapping[Entry, EntryResult]) -> None:
    for entry, result in results.items():
        edited = [target for target in selection.targets if target.ran(result.executed)]
        others = {
            other: theirs
            for other, theirs in results.items()
            if other is not entry and any(target.ran(theirs.executed) for target in edited)
        }
        # A part may return other things than before, such as gates in another base, if the
        # operation that it serves expects them.
        callers = [
            theirs
            for other, theirs in others.items()
            if theirs.operation and entry.place in selection.reach(other)
        ]
        for finding in result.undecided:
            kernels = [theirs for theirs in others.values() if _explains(theirs, finding)]
            judges = callers + kernels
            executed = {place for judge in judges for place in judge.executed}
            if judges and all(target.ran(executed) for target in edited):
                result.findings.remove(finding)
                result.remarks[f"its results differ; {judges[0].entry} has the verdict"] = None
            elif not entry.public and not entry.named:
                result.findings.remove(finding)
                result.gaps["its results differ, but only its callers could say if they may"] = None


def _explains(result: EntryResult, undecided: Witnessed) -> bool:
    ours = undecided.divergence
    return any(
        theirs.oracle is not Oracle.NONE
        and theirs.verdict is not Verdict.PRESENT
        and (theirs.release, theirs.pass_) == (ours.release, ours.pass_)
        for theirs in (finding.divergence for finding in result.findings)
    )
