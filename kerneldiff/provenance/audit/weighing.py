"""Holds each statement against the measurements of one step between releases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kerneldiff.judging.describing import callable_name, figures
from kerneldiff.judging.failing import IMPROVEMENTS, is_regression
from kerneldiff.model import (
    Change,
    Checked,
    Claim,
    ClaimStatus,
    Divergence,
    Pass,
    Report,
    Verdict,
)
from kerneldiff.provenance.audit.language import Assertion, Kind, interpret, triggers
from kerneldiff.provenance.audit.statements import Statement
from kerneldiff.provenance.audit.subjects import Subject, Subjects
from kerneldiff.static.code import CodeIndex

# A name that this many definitions bear names nothing in particular.
_MOST_DEFINITIONS = 400
_NON_FINITE = ("NaN", "Inf")


class _Ruling(NamedTuple):
    status: ClaimStatus
    evidence: str
    mentions: Sequence[Divergence] = ()


@dataclass(frozen=True, kw_only=True)
class _Facts:
    """What is known about the code that one statement speaks of."""

    subject: Subject | None
    changed: bool | None  # None where that cannot be told.
    ran: Sequence[Checked]
    divergences: Sequence[Divergence]
    indirect: frozenset[Divergence] = frozenset()  # It reaches the subject, which may be innocent.

    @property
    def moved(self) -> list[Divergence]:
        return [d for d in self.divergences if d.verdict is not Verdict.PRESENT]


class Step:
    """`report` holds only what happened from `old` to `new`."""

    def __init__(self, old: CodeIndex, new: CodeIndex, report: Report) -> None:
        self._old, self._new, self._report = old, new, report
        self._subjects = Subjects(new)

    def claims(self, statements: Iterable[Statement]) -> list[Claim]:
        """Each claim about numerics, then the divergences that none of them mentions."""
        release = self._new.release.version
        claims: dict[tuple[str, ClaimStatus], Claim] = {}
        mentioned: set[Divergence] = set()
        for statement in statements:
            if ruling := self._weigh(statement):
                mentioned.update(ruling.mentions)
                claim = Claim(
                    text=statement.text,
                    status=ruling.status,
                    source=statement.source,
                    evidence=ruling.evidence,
                    release=release,
                )
                claims.setdefault((claim.text, claim.status), claim)
        moved = (d for d in self._report.divergences if d.verdict is not Verdict.PRESENT)
        return [*claims.values(), *_undisclosed([d for d in moved if d not in mentioned], release)]

    def _weigh(self, statement: Statement) -> _Ruling | None:
        assertion = interpret(statement.text, "" if statement.aside else statement.context)
        if assertion is None or not _counts(statement, assertion):
            return None
        if statement.site:
            subject: Subject | None = self._subjects.at(statement.site)
        else:
            subject = self._subjects.named(statement.text) or self._subjects.named(
                statement.context
            )
        facts = self._facts(subject, assertion)
        if not assertion.numerical and not (subject and (subject.is_kernel or facts.ran)):
            return None

        if assertion.kind is Kind.SUPPORT:
            gained = [d for d in facts.moved if d.verdict is Verdict.GAINED]
            return _Ruling(ClaimStatus.CONFIRMED, _told(gained), gained) if gained else None
        if assertion.kind is Kind.DENIAL:
            return self._denial(statement, assertion, facts)
        if subject is None:
            return _Ruling(ClaimStatus.UNTESTED, "it names no kernel of this release")
        if dead := self._dead_code(statement, subject):
            return _Ruling(ClaimStatus.UNSUPPORTED, dead)
        ruling = (_fix if assertion.kind is Kind.FIX else _change)(assertion, facts)
        ruling = ruling or self._no_effect(assertion, subject, facts)
        means = [c for c in self._edits(subject) if c.family in assertion.means]
        if means and not any(change.live for change in means):
            return ruling._replace(evidence=f"{ruling.evidence}; {_in_dead_code(means[0])}")
        return ruling

    def _facts(self, subject: Subject | None, assertion: Assertion) -> _Facts:
        report, subjects = self._report, self._subjects
        if subject is None:
            return _Facts(
                subject=None, changed=None, ran=report.checked, divergences=report.divergences
            )
        changed = self._is_changed(subject)

        def is_about(item: Checked | Divergence) -> bool:
            if assertion.backends and item.backend not in assertion.backends:
                return False
            return subjects.is_named(subject, item) or bool(
                changed and subjects.is_reached(subject, item)
            )

        divergences = [
            d
            for d in report.divergences
            if is_about(d)
            and (not assertion.dtypes or d.dtype in assertion.dtypes)
            and (not assertion.passes or d.pass_ in assertion.passes)
        ]
        places = {(definition.path, definition.qualname) for definition in subject.definitions}
        return _Facts(
            subject=subject,
            changed=changed,
            ran=list(filter(is_about, report.checked)),
            divergences=divergences,
            indirect=frozenset(
                d
                for d in divergences
                if not (subjects.is_named(subject, d) or subject.is_kernel)
                and places.isdisjoint(
                    (c.path, c.function) for c in [c for c in d.causes if c.proven] or d.causes[:1]
                )
            ),
        )

    def _is_changed(self, subject: Subject) -> bool | None:
        if not 0 < len(subject.definitions) <= _MOST_DEFINITIONS:
            return None
        for definition in sorted(subject.definitions):
            before = self._old.lookup(definition.dotted)
            if not before or self._old.reach_digest(before) != self._new.reach_digest(definition):
                return True
        # Compiled code is not read, so any of it may be the subject's.
        unread = any(file.status == "not-analysed" for file in self._report.files)
        return False if subject.is_sure and not unread else None

    def _edits(self, subject: Subject) -> list[Change]:
        places = {(definition.path, definition.qualname) for definition in subject.definitions}
        return [c for c in self._report.changes if (c.path, c.function) in places]

    def _dead_code(self, statement: Statement, subject: Subject) -> str | None:
        if site := statement.site:
            if site.function and not any(map(self._new.is_live, subject.definitions)):
                return f"it sits in dead code: nothing reaches {site.function}"
            return None
        edits = self._edits(subject)
        if not subject.is_sure or not edits or any(change.live for change in edits):
            return None
        live = frozenset(filter(self._new.is_live, subject.definitions))
        if live and self._is_changed(Subject(subject.name, live)) is not False:
            return None
        return _in_dead_code(edits[0])

    def _no_effect(self, assertion: Assertion, subject: Subject, facts: _Facts) -> _Ruling:
        if facts.changed is False:
            return _Ruling(ClaimStatus.UNSUPPORTED, f"the code of {subject.name} is unchanged")
        if not facts.ran:
            return _Ruling(ClaimStatus.UNTESTED, f"{subject.name} did not run")
        if assertion.hardware and all(checked.device == "cpu" for checked in facts.ran):
            where = f"no effect on a CPU, but the claim is about {assertion.hardware} hardware"
            return _Ruling(ClaimStatus.UNTESTED, where)
        if assertion.kind is Kind.CHANGE or not assertion.numerical:
            return _Ruling(
                ClaimStatus.UNTESTED, f"{_ran(facts)}; the claim names no effect to test"
            )
        return _Ruling(ClaimStatus.UNSUPPORTED, f"{_ran(facts)} without that effect")

    def _denial(self, statement: Statement, assertion: Assertion, facts: _Facts) -> _Ruling | None:
        if facts.subject is None and not assertion.sweeping and not statement.is_title:
            return _Ruling(ClaimStatus.UNTESTED, "it names no kernel of this release")
        moved = [d for d in facts.moved if d.verdict is not Verdict.GAINED]
        moved = [d for d in moved if d.valid_input or is_regression(d)]
        if moved:
            direct = [d for d in moved if d not in facts.indirect]
            if direct and statement.whole and not assertion.hedged:
                return _Ruling(ClaimStatus.CONTRADICTED, _told(direct))
            return _Ruling(ClaimStatus.UNTESTED, f"the claim may not cover this: {_told(moved)}")
        if facts.subject and facts.changed is False:
            return _Ruling(ClaimStatus.CONFIRMED, f"the code of {facts.subject.name} is unchanged")
        coverage = self._report.coverage
        if facts.subject is None and coverage and coverage.ran < coverage.changed:
            ran = f"only {coverage.ran} of {coverage.changed} changed functions ran"
            return _Ruling(ClaimStatus.UNTESTED, ran)
        if not facts.ran:
            return _Ruling(ClaimStatus.UNTESTED, "no kernel that it covers ran")
        return _Ruling(ClaimStatus.CONFIRMED, f"{_ran(facts)} with the same results")


def _counts(statement: Statement, assertion: Assertion) -> bool:
    """Comments and the bodies of commit messages say much that is no claim."""
    if statement.site:
        return assertion.kind is Kind.FIX and assertion.numerical
    return assertion.numerical or not statement.aside


def _fix(assertion: Assertion, facts: _Facts) -> _Ruling | None:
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
        rest = f"; but {_told(wrong)}" if wrong else ""
        return _Ruling(ClaimStatus.CONFIRMED, _told(cured) + rest, better)

    masked = [d for d in unexcluded if d.verdict is Verdict.MASKED and d.valid_input]
    if masked and (assertion.non_finite or assertion.accuracy):
        return _Ruling(ClaimStatus.CONTRADICTED, f"finite now, but not right: {_told(masked)}")
    # A fault that was there before may be another than the one that upstream means.
    worse = [d for d in wrong if d.verdict is not Verdict.PRESENT or assertion.non_finite]
    if assertion.accuracy and not assertion.triggers and not assertion.non_finite and not better:
        worse = [d for d in direct if d.verdict in (Verdict.INTRODUCED, Verdict.WORSENED)]
    if worse:
        return _Ruling(ClaimStatus.CONTRADICTED, _told(worse))
    if better:
        evidence = f"perhaps another fix: {_told(better)}"
        return _Ruling(ClaimStatus.UNTESTED, evidence, [d for d in better if d in direct])
    if unjudged := [d for d in direct if d.verdict is Verdict.CHANGED and d.valid_input]:
        return _Ruling(ClaimStatus.UNTESTED, f"no oracle can say: {_told(unjudged)}", unjudged)
    return None


def _change(assertion: Assertion, facts: _Facts) -> _Ruling | None:
    """A change of method discloses that results move, but not that they are now wrong."""
    moved = [d for d in facts.moved if d not in facts.indirect]
    told = [d for d in moved if assertion.admits or d.verdict in (*IMPROVEMENTS, Verdict.CHANGED)]
    if assertion.admits:
        moved = moved or [d for d in facts.divergences if d not in facts.indirect]
    return _Ruling(ClaimStatus.CONFIRMED, _told(moved), told) if moved else None


def _triggers(divergence: Divergence) -> frozenset[str]:
    return triggers("; ".join((divergence.case, *divergence.cases)))


def _ran(facts: _Facts) -> str:
    names = sorted({callable_name(checked.entry) for checked in facts.ran})
    cases = sum(checked.cases for checked in facts.ran)
    return f"{names[0] if len(names) == 1 else f'{len(names)} kernels'} ran {cases} cases"


def _in_dead_code(change: Change) -> str:
    return f"the {change.family} edit at {change.path}:{change.line} is in dead code"


def _leading(divergences: Sequence[Divergence]) -> Divergence:
    order = list(Verdict)
    return min(
        divergences,
        key=lambda d: (order.index(d.verdict), d.pass_ is Pass.BACKWARD, -(d.error_old or 0)),
    )


def _kernel(divergence: Divergence) -> str:
    return f"{callable_name(divergence.entry)} ({divergence.backend})"


def _told(divergences: Sequence[Divergence]) -> str:
    d = _leading(divergences)
    more = f", and {len(divergences) - 1} more" if len(divergences) > 1 else ""
    return f"{d.verdict}: {_kernel(d)}, {d.dtype} {d.pass_}, {d.case}, {figures(d)}{more}"


def _undisclosed(divergences: Sequence[Divergence], release: str) -> Iterator[Claim]:
    groups: dict[tuple[Verdict, str], list[Divergence]] = {}
    for divergence in divergences:
        groups.setdefault((divergence.verdict, _kernel(divergence)), []).append(divergence)
    for verdict in Verdict:
        for kernel in sorted(kernel for own, kernel in groups if own is verdict):
            group = groups[verdict, kernel]
            d = _leading(group)
            dtypes = " and ".join(sorted({one.dtype for one in group}))
            yield Claim(
                text=f"{kernel}: {verdict} in {dtypes}",
                status=ClaimStatus.UNDISCLOSED,
                evidence=f"{d.dtype} {d.pass_}, {d.case}, {figures(d)}",
                release=release,
            )
