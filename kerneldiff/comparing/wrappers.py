"""A wrapper's unexplained change is no finding when the kernel inside it has a verdict."""

from collections.abc import Sequence

from kerneldiff.comparing.agenda import Agenda
from kerneldiff.comparing.ledger import Finding
from kerneldiff.comparing.study import Study
from kerneldiff.model import Oracle, Verdict


def defer_to_kernels(agenda: Agenda, studies: Sequence[Study]) -> None:
    """Only where the kernels between them ran all the changed code that the wrapper did."""
    for study in studies:
        changed = [target for target in agenda.targets if target.ran(study.executed)]
        for finding in [one for one in study.findings if one.divergence.verdict is Verdict.CHANGED]:
            kernels = [
                other
                for other in studies
                if other is not study and any(_explains(one, finding) for one in other.findings)
            ]
            executed = {place for kernel in kernels for place in kernel.executed}
            if changed and all(target.ran(executed) for target in changed):
                study.findings.remove(finding)
                inside = (k for k in kernels if any(t.ran(k.executed) for t in changed))
                study.remarks[f"its results change with those of {next(inside).entry}"] = None


def _explains(kernel: Finding, wrapper: Finding) -> bool:
    theirs, ours = kernel.divergence, wrapper.divergence
    judged = theirs.oracle is not Oracle.NONE and theirs.verdict is not Verdict.PRESENT
    return judged and (theirs.release, theirs.pass_) == (ours.release, ours.pass_)
