"""Sets a part's undecided change aside where the code that it serves has been judged."""

from collections.abc import Mapping

from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.selection.entries import Entry, Selection
from kerneldiff.model import Oracle, Verdict


def defer_to_callers(selection: Selection, results: Mapping[Entry, EntryResult]) -> None:
    """A difference that nothing else accounts for is kept, whoever calls the function."""
    for entry, result in results.items():
        open_questions = [one for one in result.findings if _is_open(one, entry)]
        if not open_questions:
            continue
        ran = [aim for aim in selection.aims if aim.is_in(result.trace)]
        others = {
            other: theirs
            for other, theirs in results.items()
            if other is not entry and ran and all(aim.is_in(theirs.trace) for aim in ran)
        }
        # A part may return other things than before, such as gates in another base, if its
        # callers have changed with it.
        adapted = selection.have_callers_changed(entry)
        callers = [
            theirs
            for other, theirs in others.items()
            if entry.place in selection.reach(other)
            if (adapted and entry.is_part) or (theirs.operation and (adapted or entry.is_part))
        ]
        for finding in open_questions:
            judges = callers + [theirs for theirs in others.values() if _explains(theirs, finding)]
            if judges:
                result.findings.remove(finding)
                result.remarks[f"its results differ; {judges[0].entry} has the verdict"] = None
            elif adapted and entry.is_part and finding.divergence.verdict is Verdict.LOST:
                result.findings.remove(finding)
                result.gaps["it no longer takes the old call, and its callers changed too"] = None
            elif adapted and entry.is_part:
                note = "its callers changed too and did not run, so they may expect this"
                result.findings[result.findings.index(finding)] = finding.noting(note)


def _is_open(finding: Witnessed, entry: Entry) -> bool:
    verdict = finding.divergence.verdict
    return verdict is Verdict.CHANGED or (verdict is Verdict.LOST and entry.is_part)


def _explains(result: EntryResult, undecided: Witnessed) -> bool:
    ours = undecided.divergence
    return any(
        theirs.oracle is not Oracle.NONE
        and theirs.verdict is not Verdict.PRESENT
        and (theirs.release, theirs.pass_) == (ours.release, ours.pass_)
        for theirs in (finding.divergence for finding in result.findings)
    )
