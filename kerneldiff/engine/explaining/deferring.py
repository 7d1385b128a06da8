"""Sets a part's undecided change aside where the code that it serves has been judged."""

from collections.abc import Mapping

from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.result import EntryResult
from kerneldiff.engine.selection.aims import Trace
from kerneldiff.engine.selection.entries import Entry
from kerneldiff.engine.selection.selection import Selection
from kerneldiff.model import Oracle, Origin, Verdict


def defer_to_callers(selection: Selection, results: Mapping[Entry, EntryResult]) -> None:
    """A difference that nothing else accounts for is kept, whoever calls the function."""
    for entry, result in results.items():
        if entry.is_part:
            _drop_echoes(selection, results, entry)
        _drop_guesswork(selection, result, entry)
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
            if result.origins == {Origin.INNER}:
                judges += _wrappers_with_verdicts(selection, results, entry, finding)
            if judges:
                _leave_to(judges[0], finding, result)
            elif adapted and entry.is_part and finding.divergence.verdict is Verdict.LOST:
                result.findings.remove(finding)
                result.gaps["it no longer takes the old call, and its callers changed too"] = None
            elif adapted and entry.is_part:
                note = "its callers changed too and did not run, so they may expect this"
                result.findings[result.findings.index(finding)] = finding.noting(note)


def _leave_to(judge: EntryResult, finding: Witnessed, result: EntryResult) -> None:
    result.findings.remove(finding)
    result.remarks[f"its results differ; {judge.entry} has the verdict"] = None


def _drop_guesswork(selection: Selection, result: EntryResult, entry: Entry) -> None:
    """A helper owes nothing for inputs that we made up, and that its callers never give it."""
    index, definition = entry.latest
    code = selection.codes[index]
    if not result.findings or entry.named:
        return
    if code.is_exported(definition) or not code.callers(definition):
        return
    for finding in list(result.findings):
        found, configuration = finding.divergence, finding.witness.configuration
        guessed = configuration.sample.origin is Origin.INFERRED
        guessed &= entry.is_part and found.oracle is not Oracle.DEFINITION
        strided = any("layout" in trait for trait in configuration.variation.traits)
        if finding.witness.judgement.is_alone and (guessed or strided):
            result.findings.remove(finding)
            result.remarks["it fails on some inputs that its callers may never give it"] = None


def _drop_echoes(selection: Selection, results: Mapping[Entry, EntryResult], part: Entry) -> None:
    """A part's verdict that its wrapper repeats is one finding."""
    result = results[part]
    for finding in [one for one in result.findings if _is_decided(one, one)]:
        for wrapper in _wrappers_with_verdicts(selection, results, part, finding):
            if any(
                one.divergence.verdict is finding.divergence.verdict for one in wrapper.findings
            ):
                _leave_to(wrapper, finding, result)
                break


def _wrappers_with_verdicts(
    selection: Selection, results: Mapping[Entry, EntryResult], entry: Entry, finding: Witnessed
) -> list[EntryResult]:
    """Those that ran the witness's changed lines. Its results may be their gradients."""
    trace, run = Trace(), finding.witness.new
    trace.add(run.kernel.code, run.outcome)
    ran = [aim for aim in selection.aims if aim.is_in(trace)]
    return [
        theirs
        for other, theirs in results.items()
        if other is not entry and entry.place in selection.reach(other)
        if ran and all(aim.is_in(theirs.trace) for aim in ran)
        if any(_is_decided(one, finding) for one in theirs.findings)
    ]


def _is_open(finding: Witnessed, entry: Entry) -> bool:
    verdict = finding.divergence.verdict
    return verdict is Verdict.CHANGED or (verdict is Verdict.LOST and entry.is_part)


def _explains(result: EntryResult, undecided: Witnessed) -> bool:
    alike = (one for one in result.findings if one.divergence.pass_ == undecided.divergence.pass_)
    return any(_is_decided(one, undecided) for one in alike)


def _is_decided(finding: Witnessed, undecided: Witnessed) -> bool:
    found = finding.divergence
    judged = found.oracle is not Oracle.NONE and found.verdict is not Verdict.PRESENT
    return judged and found.release == undecided.divergence.release
