"""The report for a terminal."""

from kerneldiff.model import Report
from kerneldiff.report.untrusted import one_line, without_commands


def draw(report: Report, *, verbose: bool, width: int, colour: bool) -> str:
    lines = [f"{report.package} {' → '.join(r.version for r in report.releases)}"]
    for d in report.divergences:
        lines.append(
            f"{d.verdict} {d.entry} {d.dtype} {d.pass_} {d.case} {d.error_old} {d.error_new}"
        )
    for c in report.changes:
        lines.append(f"{c.family} {c.action} {c.path}:{c.line} {c.function} {c.effect}")
    lines += [f"skipped {s.what}: {s.why}" for s in report.skipped]
    return without_commands("".join(f"{one_line(line)}\n" for line in lines))
