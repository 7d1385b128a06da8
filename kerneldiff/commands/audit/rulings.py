"""Whether measurements bear a claim out, and the evidence in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerneldiff.commands.audit.language import Assertion, triggers
from kerneldiff.commands.audit.subjects import Subject
from kerneldiff.judging import IMPROVEMENTS, callable_name, figures
from kerneldiff.model import (
    Change,
    Checked,
    Claim,
    ClaimStatus,
    Divergence,
    Pass,
    Verdict,
)

_NON_FINITE = ("NaN", "Inf")


class Ruling(NamedTuple):
    status: ClaimStatus
    evidence: str
    mentions: Sequence[Divergence] = ()


@dataclass(frozen=True, kw_only=True)
class Observations:
    """What is known about the code that one statement speaks of."""

    subject: Subject | None
    changed: bool | None  # None where that cannot be told.
    ran: Sequence[Checked]
    divergences: Sequence[Divergence]
    indirect: frozenset[Divergence] = frozenset()  # It reaches the subject, which may be innocent.

    @property
    def moved(self) -> list[Divergence]:
        return [d for d in self.divergences if d.verdict is not Verdict.PRESENT]


def on_fix(assertion: Assertion, facts: Observations) -> Ruling | None:
    better = [d for d in facts.divergences if d.verdict in IMPROVEMENTS]
    direct = [d for d in facts.divergences if d not in facts.indirect]
    on_trigger = [d for d in direct if _triggers(d) & assertion.triggers]
    unexcluded = [d for d in direct if d in on_trigger or not (assertion.triggers and _triggers(d))]

    def has_symptom(d: Divergence, state: str) -> bool:
        return not assertion.non_finite or state in _NON_FINITE

    cured = [
        d for d in better if d in on_trigger or (d in unexcluded and has_symptom(d, d.state_old))
    ]
    cured = [d for d in cured if d.verdict is not Verdict.GAINED or not assertion.numerical]
    wrong = [
        d
        for d in on_trigger
        if d.verdict in (Verdict.PRESENT, Verdict.INTRODUCED, Verdict.WORSENED)
        and d.valid_input
        and has_symptom(d, d.state_new)
    ]
    if cured:
        rest = f"; but {evidence_of(wrong)}" if wrong else ""
        return Ruling(ClaimStatus.CONFIRMED, evidence_of(cured) + rest, better)

    masked = [d for d in unexcluded if d.verdict is Verdict.MASKED and d.valid_input]
    if masked and (assertion.non_finite or assertion.accuracy):
        return Ruling(ClaimStatus.CONTRADICTED, f"finite now, but not right: {evidence_of(masked)}")
    # A fault that was there before may be another than the one that upstream means.
    worse = [d for d in wrong if d.verdict is not Verdict.PRESENT or assertion.non_finite]
    if assertion.accuracy and not assertion.triggers and not assertion.non_finite and not better:
        worse = [d for d in direct if d.verdict in (Verdict.INTRODUCED, Verdict.WORSENED)]
    if worse:
        return Ruling(ClaimStatus.CONTRADICTED, evidence_of(worse))
    if better:
        evidence = f"perhaps another fix: {evidence_of(better)}"
        return Ruling(ClaimStatus.UNTESTED, evidence, [d for d in better if d in direct])
    if unjudged := [d for d in direct if d.verdict is Verdict.CHANGED and d.valid_input]:
        return Ruling(ClaimStatus.UNTESTED, f"no oracle can say: {evidence_of(unjudged)}", unjudged)
    return None


def on_change(assertion: Assertion, facts: Observations) -> Ruling | None:
    """A change of method discloses that results move, but not that they are now wrong."""
    moved = [d for d in facts.moved if d not in facts.indirect]
    told = [d for d in moved if assertion.admits or d.verdict in (*IMPROVEMENTS, Verdict.CHANGED)]
    if assertion.admits:
        moved = moved or [d for d in facts.divergences if d not in facts.indirect]
    return Ruling(ClaimStatus.CONFIRMED, evidence_of(moved), told) if moved else None


def untried(assertion: Assertion, facts: Observations) -> str:
    """Why the runs may have missed what sets the fault off; nothing if they had all of it."""
    if not assertion.triggers:  # A dtype alone is none: most faults need particular values too.
        return "the claim does not say what sets it off"
    if assertion.accuracy and any(checked.drift for checked in facts.ran):
        return "results moved within the allowed error"
    if assertion.conditional:
        return "they may not have met the claim's condition"
    tried = (case for checked in facts.ran for case in checked.tried)
    for title, dtype in tried:
        if assertion.triggers <= triggers(title) and dtype in (assertion.dtypes or {dtype}):
            return ""
    return f"none had {' with '.join([*sorted(assertion.triggers), *sorted(assertion.dtypes)])}"


def _triggers(divergence: Divergence) -> frozenset[str]:
    return triggers("; ".join((divergence.case, *divergence.cases)))


def what_ran(facts: Observations) -> str:
    names = sorted({callable_name(checked.entry) for checked in facts.ran})
    cases = sum(checked.cases for checked in facts.ran)
    return f"{names[0] if len(names) == 1 else f'{len(names)} kernels'} ran {cases} cases"


def in_dead_code(change: Change) -> str:
    return f"the {change.family} edit at {change.path}:{change.line} is in dead code"


def _leading(divergences: Sequence[Divergence]) -> Divergence:
    order = list(Verdict)
    return min(
        divergences,
        key=lambda d: (order.index(d.verdict), d.pass_ is Pass.BACKWARD, -(d.error_old or 0)),
    )


def _kernel(divergence: Divergence) -> str:
    return f"{callable_name(divergence.entry)} ({divergence.backend})"


def evidence_of(divergences: Sequence[Divergence]) -> str:
    d = _leading(divergences)
    more = f", and {len(divergences) - 1} more" if len(divergences) > 1 else ""
    return f"{d.verdict}: {_kernel(d)}, {d.dtype} {d.pass_}, {d.case}, {figures(d)}{more}"


def undisclosed(divergences: Sequence[Divergence], release: str) -> Iterator[Claim]:
    groups: dict[tuple[Verdict, str], list[Divergence]] = {}
    for divergence in divergences:
        groups.setdefault((divergence.verdict, _kernel(divergence)), []).append(divergence)
    for verdict in Verdict:
        for kernel in sorted(kernel for own, kernel in groups if own is verdict):
            group = groups[verdict, kernel]
            d = _leading(group)
            dtypes = ", ".join(sorted({one.dtype for one in group}))
            yield Claim(
                text=f"{kernel}: {verdict} in {dtypes}",
                status=ClaimStatus.UNDISCLOSED,
                evidence=f"{d.dtype} {d.pass_}, {d.case}, {figures(d)}",
                release=release,
            )
