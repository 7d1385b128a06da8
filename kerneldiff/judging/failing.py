"""What `--fail-on` names, and the exit code that follows."""

import difflib
from collections.abc import Iterable

from kerneldiff.errors import InputError
from kerneldiff.model import ClaimStatus, Divergence, Family, Regime, Report, Verdict

NAMES = (*Verdict, *Family, "hazard", "contradicted", "skipped", "default", "never")
IMPROVEMENTS = frozenset({Verdict.FIXED, Verdict.IMPROVED, Verdict.GAINED})
REGRESSIONS = frozenset({Verdict.INTRODUCED, Verdict.WORSENED, Verdict.MASKED, Verdict.LOST})


def parse_fail_on(values: str | Iterable[str]) -> tuple[str, ...]:
    """Names, also with commas between them. `never` cancels those before it."""
    names: list[str] = []
    for value in [values] if isinstance(values, str) else values:
        for name in value.lower().replace(",", " ").split() or [""]:
            if name not in NAMES:
                nearest = difflib.get_close_matches(name, NAMES, n=1)
                hint = f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(NAMES)}"
                raise InputError(f"cannot fail on {name!r}: {hint}")
            names = [name] if name == "never" else [*names, name]
    return tuple(names)


def is_regression(divergence: Divergence) -> bool:
    """Whether the verdict fails every command by default."""
    changed = divergence.verdict is Verdict.CHANGED and divergence.valid_input
    return changed or divergence.verdict in REGRESSIONS


def _is_reached(regime: Regime | None, furthest: Regime) -> bool:
    order = list(Regime)
    return regime is None or order.index(regime) <= order.index(furthest)


def failures(report: Report, fail_on: str | Iterable[str] = ()) -> frozenset[str]:
    """The names, of those that fail this report, that it holds a finding for."""
    given = parse_fail_on(fail_on)
    names = set(given or report.fail_on or ["default"])
    standing = [
        d
        for d in report.divergences
        if d.remains and d.accepted is None and _is_reached(d.regime, report.regime)
    ]
    held: set[str] = {d.verdict for d in standing} | {change.family for change in report.changes}
    if report.hazards:
        held.add("hazard")
    if report.skipped:
        held.add("skipped")
    if any(claim.status is ClaimStatus.CONTRADICTED for claim in report.claims):
        held.add("contradicted")

    found = held & names
    if "default" in names:
        found |= {d.verdict for d in standing if is_regression(d)}
        found |= held & {"check": {"present"}, "audit": {"contradicted"}}.get(report.command, set())
    for watched in report.watched:
        if watched.report:
            found |= failures(watched.report, given or watched.report.fail_on or report.fail_on)
    return frozenset(found)


def is_complete(report: Report) -> bool:
    return report.complete and all(
        not watched.unchecked and (watched.report is None or is_complete(watched.report))
        for watched in report.watched
    )


def exit_code(report: Report, fail_on: str | Iterable[str] = ()) -> int:
    """1 for a finding that `fail_on` names; else 3 if the check is incomplete; else 0."""
    if failures(report, fail_on):
        return 1
    return 0 if is_complete(report) else 3
