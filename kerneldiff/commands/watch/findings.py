"""Join the reports of several comparisons, and apply what the user has accepted."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kerneldiff.judging import failures, fingerprint, is_regression
from kerneldiff.model import Change, CodeStatus, Coverage, Divergence, Hazard, Report, Verdict

Found = Divergence | Change | Hazard

_LISTS = (
    "divergences",
    "changes",
    "changed_code",
    "files",
    "hazards",
    "checked",
    "skipped",
    "notes",
)


def joined(reports: Sequence[Report]) -> Report:
    lists: dict[str, Any] = {
        name: tuple(dict.fromkeys(item for report in reports for item in getattr(report, name)))
        for name in _LISTS
    }
    releases = {info.version: info for report in reports for info in report.releases}
    coverages = [report.coverage for report in reports if report.coverage]
    coverage = Coverage(
        changed=sum(c.changed for c in coverages), ran=sum(c.ran for c in coverages)
    )
    return replace(
        reports[0],
        **lists,
        releases=tuple(releases.values()),
        complete=all(report.complete for report in reports),
        coverage=coverage if coverages else None,
        device=next((report.device for report in reports if report.device), None),
        sandbox=next((report.sandbox for report in reports if report.sandbox), None),
    )


def beyond(report: Report, known: Report) -> Report:
    """Of a comparison with the pin, what the one with the predecessor has not told already."""
    told = {*map(fingerprint, known.divergences), *map(fingerprint, known.hazards)}
    return replace(
        report,
        divergences=tuple(d for d in report.divergences if fingerprint(d) not in told),
        hazards=tuple(hazard for hazard in report.hazards if fingerprint(hazard) not in told),
        changes=(),
        changed_code=(),
        files=(),
        checked=tuple(c for c in report.checked if c.entry not in {k.entry for k in known.checked}),
        coverage=None,
    )


def each_once(report: Report, pin: str, fail_on: Iterable[str]) -> Iterator[Divergence]:
    """A regression shows against the pin in every later release, and as `present` between them."""
    failed = set(failing(report, fail_on))
    regressions = [d for d in report.divergences if is_regression(d)]

    def repeats(later: Divergence, earlier: Divergence) -> bool:
        if later.previous != pin or (earlier.previous, earlier.release) == (pin, later.release):
            return False
        alike = later.verdict is earlier.verdict or later.release == earlier.release
        return alike and (earlier in failed or later not in failed)

    for d in report.divergences:
        place = d.entry, d.dtype, d.pass_
        same = [r for r in regressions if (r.entry, r.dtype, r.pass_) == place]
        if d.verdict is Verdict.PRESENT and d.previous != pin and same:
            continue
        if d not in same or not any(repeats(d, earlier) for earlier in same[: same.index(d)]):
            yield d


def failing(report: Report, fail_on: Iterable[str]) -> Iterator[Found]:
    """The findings that would fail the job, each by itself."""
    empty = Report(command=report.command, package="", fail_on=tuple(fail_on), regime=report.regime)
    yield from (d for d in report.divergences if failures(replace(empty, divergences=(d,))))
    yield from (c for c in report.changes if failures(replace(empty, changes=(c,))))
    yield from (h for h in report.hazards if failures(replace(empty, hazards=(h,))))


def with_accepted(report: Report, accepted: Mapping[str, str]) -> Report:
    """An accepted divergence stays, with its reason; an accepted edit or hazard becomes a note."""
    found: list[Found] = [*report.changes, *report.hazards]
    dropped = [item for item in found if fingerprint(item) in accepted]
    notes = (f"Accepted: {_describe(item)} ({accepted[fingerprint(item)]})" for item in dropped)
    return replace(
        report,
        divergences=tuple(
            replace(d, accepted=accepted.get(fingerprint(d))) for d in report.divergences
        ),
        changes=tuple(change for change in report.changes if change not in dropped),
        hazards=tuple(hazard for hazard in report.hazards if hazard not in dropped),
        notes=(*report.notes, *dict.fromkeys(notes)),
    )


def how_to_accept(report: Report, fail_on: Iterable[str]) -> Iterator[str]:
    """A kernel's dtypes and passes each have a fingerprint; one line of TOML takes them all."""
    found: dict[str, set[str]] = defaultdict(set)
    for item in failing(report, fail_on):
        found[_describe(item)].add(fingerprint(item))
    for what, fingerprints in found.items():
        # No spaces around the sign: a line that is wrapped there is not TOML.
        yield f"To accept {what}: fingerprint={json.dumps(sorted(fingerprints))}"


def _describe(item: Found) -> str:
    if isinstance(item, Divergence):
        return f"{item.verdict} in {item.entry}"
    if isinstance(item, Change):
        return f"{item.family} {item.action} in {item.function or item.path}"
    return f"hazard in {item.entry}"


def extent(report: Report) -> str:
    """How much a comparison checked."""
    if report.static:
        return "read only, nothing was run"
    entries = len({checked.entry for checked in report.checked})
    cases = sum(checked.cases for checked in report.checked)
    parts = [f"{_count(entries, 'entry point')} ran, in {_count(cases, 'case')}"]
    if not entries:
        parts = ["no kernel needed to run"]
    statuses = Counter(code.status for code in report.changed_code)
    checked = statuses[CodeStatus.RAN] + statuses[CodeStatus.SAME]
    if in_scope := checked + statuses[CodeStatus.UNCHECKED]:
        parts.append(f"{checked} of {_count(in_scope, 'changed statement')} checked")
    if report.skipped:
        parts.append(f"{len(report.skipped)} skipped")
    return "; ".join(parts)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
