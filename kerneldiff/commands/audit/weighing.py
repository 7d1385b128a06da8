"""Holds each statement against the measurements of one step between releases."""

from collections.abc import Iterable, Iterator

from kerneldiff.commands.audit.language import Assertion, ClaimKind, interpret, triggers
from kerneldiff.commands.audit.rulings import (
    Observations,
    Ruling,
    evidence_of,
    in_dead_code,
    on_change,
    on_fix,
    undisclosed,
    untried,
    what_ran,
)
from kerneldiff.commands.audit.statements import Remark
from kerneldiff.commands.audit.subjects import Subject, Subjects
from kerneldiff.judging import is_regression
from kerneldiff.model import (
    Change,
    ChangedCode,
    Checked,
    Claim,
    ClaimStatus,
    CodeStatus,
    Divergence,
    Report,
    Verdict,
)
from kerneldiff.operations import CASES, OPERATIONS
from kerneldiff.static import CodeIndex

# A name that this many definitions bear names nothing in particular.
_MOST_DEFINITIONS = 400


class AuditedStep:
    """`report` holds only what happened from `old` to `new`."""

    def __init__(self, old: CodeIndex, new: CodeIndex, report: Report) -> None:
        self._old, self._new, self._report = old, new, report
        self._subjects = Subjects(new)

    def claims(self, statements: Iterable[Remark]) -> list[Claim]:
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
        return [*claims.values(), *undisclosed([d for d in moved if d not in mentioned], release)]

    def _weigh(self, statement: Remark) -> Ruling | None:
        assertion = _assertion(statement)
        if assertion is None:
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

        if assertion.kind is ClaimKind.SUPPORT:
            gained = [d for d in facts.moved if d.verdict is Verdict.GAINED]
            return Ruling(ClaimStatus.CONFIRMED, evidence_of(gained), gained) if gained else None
        if assertion.kind is ClaimKind.DENIAL:
            return self._denial(statement, assertion, facts)
        if subject is None:
            return Ruling(ClaimStatus.UNTESTED, "it names no kernel of this release")
        if dead := self._dead_code(statement, subject):
            return Ruling(ClaimStatus.UNSUPPORTED, dead)
        ruling = (on_fix if assertion.kind is ClaimKind.FIX else on_change)(assertion, facts)
        ruling = ruling or self._no_effect(assertion, subject, facts)
        means = [c for c in self._edits(subject) if c.family in assertion.means]
        if means and not any(change.live for change in means):
            return ruling._replace(evidence=f"{ruling.evidence}; {in_dead_code(means[0])}")
        return ruling

    def _facts(self, subject: Subject | None, assertion: Assertion) -> Observations:
        report, subjects = self._report, self._subjects
        if subject is None:
            return Observations(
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
        return Observations(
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

    def _dead_code(self, statement: Remark, subject: Subject) -> str | None:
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
        return in_dead_code(edits[0])

    def _no_effect(self, assertion: Assertion, subject: Subject, facts: Observations) -> Ruling:
        if facts.changed is False:
            return Ruling(ClaimStatus.UNSUPPORTED, f"the code of {subject.name} is unchanged")
        if not facts.ran:
            return Ruling(ClaimStatus.UNTESTED, f"{subject.name} did not run")
        lines = self._changed_code(subject)
        if unchecked := _unchecked(lines):
            return Ruling(ClaimStatus.UNTESTED, unchecked)
        if assertion.hardware and all(checked.device == "cpu" for checked in facts.ran):
            where = f"no effect on a CPU, but the claim is about {assertion.hardware} hardware"
            return Ruling(ClaimStatus.UNTESTED, where)
        if assertion.kind is ClaimKind.CHANGE or not assertion.numerical:
            return Ruling(
                ClaimStatus.UNTESTED, f"{what_ran(facts)}; the claim names no effect to test"
            )
        # A true fix that was not reproduced must not read as a false one.
        why = untried(assertion, facts) if lines else "no changed line is known to have run"
        if why:
            return Ruling(ClaimStatus.UNTESTED, f"{what_ran(facts)} without that effect, but {why}")
        ran = f"{what_ran(facts)} without that effect, with every changed line and the trigger"
        return Ruling(ClaimStatus.UNSUPPORTED, ran)

    def _changed_code(self, subject: Subject | None) -> list[ChangedCode]:
        """What the subject may use: changed files and settings too, for all we know."""
        if subject is None or not 0 < len(subject.definitions) <= _MOST_DEFINITIONS:
            return list(self._report.changed_code)
        reach = {(d.path, d.qualname) for own in subject.definitions for d in self._new.reach(own)}
        return [
            line
            for line in self._report.changed_code
            if (line.path, line.function) in reach or not line.path.endswith(".py")
        ]

    def _denial(
        self, statement: Remark, assertion: Assertion, facts: Observations
    ) -> Ruling | None:
        if facts.subject is None and not assertion.sweeping and not statement.is_title:
            return Ruling(ClaimStatus.UNTESTED, "it names no kernel of this release")
        moved = [d for d in facts.moved if d.verdict is not Verdict.GAINED]
        moved = [d for d in moved if d.valid_input or is_regression(d)]
        if moved:
            direct = [d for d in moved if d not in facts.indirect]
            if direct and statement.whole and not assertion.hedged:
                return Ruling(ClaimStatus.CONTRADICTED, evidence_of(direct))
            return Ruling(
                ClaimStatus.UNTESTED, f"the claim may not cover this: {evidence_of(moved)}"
            )
        if facts.subject and facts.changed is False:
            return Ruling(ClaimStatus.CONFIRMED, f"the code of {facts.subject.name} is unchanged")
        coverage = self._report.coverage
        if facts.subject is None and coverage and coverage.ran < coverage.changed:
            ran = f"only {coverage.ran} of {coverage.changed} changed functions ran"
            return Ruling(ClaimStatus.UNTESTED, ran)
        if not facts.ran:
            return Ruling(ClaimStatus.UNTESTED, "no kernel that it covers ran")
        if unchecked := _unchecked(self._changed_code(facts.subject)):
            return Ruling(ClaimStatus.UNTESTED, unchecked)
        return Ruling(ClaimStatus.CONFIRMED, f"{what_ran(facts)} with the same results")


def _unchecked(lines: list[ChangedCode]) -> str:
    left = [line for line in lines if line.status not in (CodeStatus.RAN, CodeStatus.SAME)]
    if not left:
        return ""
    first = f"{left[0].path}:{left[0].line}".removesuffix(":0")
    return f"{len(left)} of {len(lines)} changed statements did not run, such as {first}"


def _assertion(statement: Remark) -> Assertion | None:
    """Comments and the bodies of commit messages say much that is no claim."""
    found = interpret(statement.text, "" if statement.aside else statement.context)
    if found is None or not (statement.site or statement.aside):
        return found
    is_plain = found.numerical and found.outright
    return found if is_plain and (statement.aside or found.kind is ClaimKind.FIX) else None


def focus_on(statements: Iterable[Remark], code: CodeIndex) -> Iterator[str]:
    """For `Options.focus`: each claim, the names in the code that it means, and its cases."""
    subjects = Subjects(code)
    cases = [*CASES, *(case for operation in OPERATIONS for case in operation.cases)]
    for statement in statements:
        if (assertion := _assertion(statement)) is None:
            continue
        subject = subjects.named(statement.text) or subjects.named(statement.context)
        if assertion.numerical or (subject and assertion.kind is ClaimKind.FIX):
            yield statement.text
            yield from [subject.name] if subject else []
            yield from sorted(assertion.dtypes)
            yield from (case.name for case in cases if triggers(case.name) & assertion.triggers)
