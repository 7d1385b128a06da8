"""Whether the package or its dependencies did it, where both moved."""

from dataclasses import replace

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.explaining.retrial import rejudge, rerun
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.measurement import Measurement
from kerneldiff.environments import Environment
from kerneldiff.judging import Result
from kerneldiff.model import Verdict

_MOST_NAMED = 4


def attribute(finding: Witnessed) -> Witnessed:
    """Runs each release's code on the other's dependencies."""
    witness, found = finding.witness, finding.divergence
    old, new = witness.old, witness.new
    if old is None or old.outcome.status == "absent" or found.verdict is Verdict.PRESENT:
        return finding
    if _environment(old).key == _environment(new).key:
        return finding
    culprit = _culprit(witness, old, new)
    moves = _moves(_environment(old), _environment(new))
    note = {
        None: f"the dependencies moved too ({moves}), and no exchange of them was conclusive",
        "package": "",
    }.get(culprit, f"the dependencies that moved: {moves}")
    found = replace(
        found,
        attribution=culprit,
        causes=() if culprit == "toolchain" else found.causes,
        notes=tuple(filter(None, (note, *found.notes))),
    )
    return replace(finding, divergence=found)


def _culprit(witness: Measurement, old: Run, new: Run) -> str | None:
    if old.kernel.digest == new.kernel.digest:
        return "toolchain"
    before, after = old.result(witness.key), new.result(witness.key)
    blamed = set()
    # One exchange is the step of the code alone from one side, and of the toolchain from the other.
    for run, other, first, second in (
        (old, new, "toolchain", "package"),
        (new, old, "package", "toolchain"),
    ):
        if (between := _exchanged(witness, run, other)) is not None:
            blamed |= {first} if _shows(witness, before, between) else set()
            blamed |= {second} if _shows(witness, between, after) else set()
    return "both" if len(blamed) > 1 else next(iter(blamed), None)


def _exchanged(witness: Measurement, run: Run, other: Run) -> Result | None:
    """The result of this run's code in the other's environment, unless it cannot work there."""
    kernel, call = run.kernel, run.call or other.call
    if call is None:
        return None
    moved = replace(kernel, site=replace(kernel.site, environment=_environment(other)))
    result = rerun(run, moved, call).result(witness.key)
    states = [x for one in (run, other) if isinstance(x := one.result(witness.key), str)]
    return None if isinstance(result, str) and result not in states else result


def _shows(witness: Measurement, old: Result, new: Result) -> bool:
    return rejudge(witness, old, new).verdict is witness.judgement.verdict


def _environment(run: Run) -> Environment:
    return run.kernel.site.environment


def _moves(old: Environment, new: Environment) -> str:
    """The frameworks first."""
    before = {"python": old.python_version, **old.versions}
    after = {"python": new.python_version, **new.versions}
    names = [name for name in before | after if before.get(name) != after.get(name)]
    names.sort(key=lambda name: (f"{name} " not in new.toolchain, name))
    moves = [f"{n} {before.get(n, 'absent')} → {after.get(n, 'absent')}" for n in names]
    more = len(moves) - _MOST_NAMED
    return ", ".join(moves[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
