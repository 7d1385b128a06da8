"""What became of each changed statement, and whether that is enough to call the run a check."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from kerneldiff.engine.selection.aims import Aim, Trace
from kerneldiff.engine.selection.relevance import is_peripheral
from kerneldiff.model import ChangedCode, CodeStatus
from kerneldiff.options import Options

if TYPE_CHECKING:
    from kerneldiff.engine.selection.entries import ChangedFunction
    from kerneldiff.engine.survey import Survey

OVER_BUDGET = "over the budget: give more with --budget SECONDS, or choose with --only"
PERIPHERAL = "vendored code, or a back end for other hardware"
_REFERENCE = re.compile(r"(^|_)(ref|reference|naive)(_|$)")
CHECKED = (CodeStatus.RAN, CodeStatus.SAME)


def account(survey: Survey) -> dict[Aim, ChangedCode]:
    results, selection = survey.results, survey.selection
    ran, same, tried, compiled = (
        reduce(or_, (getattr(result, name) for result in results), Trace())
        for name in ("trace", "same", "unjudged", "guarded")
    )
    targets = defaultdict(list)
    for target in selection.changed:
        for aim in target.aims:
            targets[aim].append(target)

    def fate(aim: Aim) -> tuple[CodeStatus, str]:
        if aim.is_in(ran):
            return CodeStatus.RAN, ""
        if aim.is_in(same):
            return CodeStatus.SAME, "both releases lower to one program"
        if not selection.is_in_scope(aim):
            return CodeStatus.OUT_OF_SCOPE, "it lies outside what was chosen"
        if selection.is_beyond_replay(aim):
            return CodeStatus.UNCHECKED, "the job calls it, in a way that cannot be made again"
        if aim.statement.kind == "native":
            return CodeStatus.UNCHECKED, "no call ran the release's compiled code"
        if is_peripheral(aim.statement.path):
            return CodeStatus.UNCHECKED, PERIPHERAL
        if aim.is_in(compiled):
            return CodeStatus.UNCHECKED, "it lies in a branch that no value took"
        if aim.is_in(tried):
            return CodeStatus.UNCHECKED, "it ran only in calls that failed, or that told nothing"
        if aim.is_entered(ran):
            return CodeStatus.UNCHECKED, "its function ran, but no call met its conditions"
        unread = (one.why for one in aim.step.static.skipped if one.what == aim.statement.path)
        why = "" if aim.statement.line else next(unread, "")
        return CodeStatus.UNCHECKED, why or why_unreached(targets[aim], survey)

    found = {}
    for aim in selection.aims:
        statement, (status, why) = aim.statement, fate(aim)
        found[aim] = ChangedCode(
            path=statement.path,
            function=statement.function,
            line=statement.line,
            status=status,
            why=why,
            release=aim.step.new.release.version,
            removed=aim.home is aim.step.old,
        )
    return found


def why_unreached(targets: Sequence[ChangedFunction], survey: Survey) -> str:
    routes = [entry for target in targets for entry in target.routes]
    tried = [survey.entries[entry] for entry in routes if entry in survey.entries]
    if any(entry in survey.left_out for entry in routes) or any(r.cut_short for r in tried):
        return survey.halted or OVER_BUDGET
    if any(result.usual for result in tried):
        return "the entry points above it ran, but no case took the path to it"
    if tried:
        return "none of the entry points above it could run"
    if obstacle := next((target.obstacle for target in targets if target.obstacle), ""):
        return f"no entry point above it can be called, and {obstacle}"
    if survey.selection.unexamined:
        return OVER_BUDGET
    return survey.halted or "no entry point that reaches it was found"


def shortfalls(fates: Mapping[Aim, ChangedCode], survey: Survey, options: Options) -> list[str]:
    """Each makes the run incomplete."""
    found = []
    share = share_checked(fates.values())
    if options.has_job:
        found += _of_job(fates, survey, share)
    elif share == 0:
        found.append("None of the changed code in scope ran.")
    elif share_checked(filter(_is_kernel_code, fates.values())) == 0:
        found.append("Of the changed code, only the package's references ran.")
    elif len(options.only) > 1:
        for text in options.only:
            places = survey.selection.named_reach(text)
            if share_checked(one for aim, one in fates.items() if aim.concerns(places, text)) == 0:
                found.append(f"None of the changed code under --only {text} ran.")
    if share is not None and options.min_coverage and 100 * share < options.min_coverage:
        found.append(f"Less of the changed code ran than --min-coverage {options.min_coverage:g}.")
    return found


def _is_kernel_code(code: ChangedCode) -> bool:
    return code.why != PERIPHERAL and not _REFERENCE.search(code.function.lower())


def _of_job(fates: Mapping[Aim, ChangedCode], survey: Survey, share: float | None) -> list[str]:
    """A branch that the job's own options do not take is no reason to doubt its kernels."""
    selection = survey.selection
    found = [*selection.job.gaps] if selection.first else ["The job's calls are not known."]
    for entry in selection.first:
        result = survey.entries.get(entry)
        if not result or result.missed_call or not any(result.groups.cases.values()):
            found.append(f"The job calls {entry.name}, and not all of its calls were checked.")
        elif not entry.definitions[-1]:
            found.append(f"The job calls {entry.name}, which the newest release lacks.")
    # At its own size, the job may take a path that a shrunk call does not.
    shrunk = {at for e, one in survey.entries.items() if one.shrunk for at in selection.reach(e)}
    doubted = (
        aim
        for aim, one in fates.items()
        if one.status is CodeStatus.UNCHECKED and one.why != PERIPHERAL
        if selection.is_beyond_replay(aim) or not aim.places.isdisjoint(shrunk)
    )
    if share == 0 and any(doubted):
        found.append("None of the changed code in scope ran.")
    return found


def share_checked(code: Iterable[ChangedCode]) -> float | None:
    """Of what is in scope. None if nothing is."""
    statuses = [one.status for one in code if one.status is not CodeStatus.OUT_OF_SCOPE]
    return sum(status in CHECKED for status in statuses) / len(statuses) if statuses else None
