"""Which of the edits that a witness executed probably caused it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.groups import Witnessed
from kerneldiff.engine.measurement import Measurement
from kerneldiff.engine.selection.aims import Aim, Trace
from kerneldiff.engine.selection.hints import OF_PRECISION, OF_RANGE
from kerneldiff.model import Action, Cause, Change, Divergence, Family, Pass, Verdict
from kerneldiff.static import ChangedStatement, Definition

UNPROVEN = "edits that this case ran; `kerneldiff blame` can tell which"
_MOST_CAUSES = 4
_NOT_FLOAT32 = re.compile(r"16|64|half|double|float8|fp8|int\d")
_INERT = (Family.TOLERANCE, Family.TOOLCHAIN, Family.STUB)


def with_suspects(
    finding: Witnessed, aims: Sequence[Aim], changes: Sequence[Change], usual: Iterable[Run]
) -> Witnessed:
    """`aims` and `changes` lie between the witness's releases. `usual` is the plainest call."""
    found, witness = finding.divergence, finding.witness
    if found.verdict is Verdict.PRESENT:
        return finding
    trace = _trace(witness, narrow=len(aims) > 1)
    ran = [aim.statement for aim in aims if aim.is_in(trace) or aim.was_in(trace)]
    entry = witness.ran.kernel.definition
    suspects = [
        change
        for change in changes
        if change.live and change.family not in _INERT
        if any(_lies_in(change, one) for one in ran)
        or (entry and _leads_to(change, entry))
        or (change.family is Family.REROUTE and _is_called(change, trace))
    ]
    home = entry.path if entry else ""
    own = _only_in_witness(witness, aims, trace, usual)

    def suspicion(change: Change) -> float:
        is_own = any(_lies_in(change, one) for one in own)
        telling = is_own + _reads_option(change, witness)
        return _fit(change, finding) + 1.5 * telling + change.rank + _nearness(change.path, home)

    suspects.sort(key=suspicion, reverse=True)
    causes = [
        Cause(path=c.path, function=c.function, line=c.line, summary=c.effect) for c in suspects
    ]
    causes += [_cause(one) for one in ran if not any(_lies_in(c, one) for c in suspects)]
    distinct = list({(one.path, one.line): one for one in reversed(causes)}.values())
    distinct.sort(key=causes.index)
    found = replace(
        found, causes=_of_several_functions(distinct), notes=_noted(found, len(distinct))
    )
    return replace(finding, divergence=found, suspects=len(distinct))


def _only_in_witness(
    witness: Measurement, aims: Sequence[Aim], trace: Trace, usual: Iterable[Run]
) -> list[ChangedStatement]:
    """What it took the witness's options or sizes to reach."""
    if not witness.configuration.variation.count:
        return []
    plain = Trace()
    for run in usual:
        plain.add_with_guarded(run.kernel.code, run.outcome, run.kernel.definition)
    return [aim.statement for aim in aims if aim.is_in(trace) and not aim.is_in(plain)]


def _reads_option(change: Change, witness: Measurement) -> bool:
    options = {name.rpartition(".")[2] for name in witness.configuration.variation.parameters}
    before, after = (set(re.findall(r"\w+", text or "")) for text in (change.before, change.after))
    return not options.isdisjoint(before ^ after)


def _noted(found: Divergence, count: int) -> tuple[str, ...]:
    note = f"one of {count} {UNPROVEN}"
    return (*found.notes, note) if count > 1 else found.notes


def _of_several_functions(causes: list[Cause]) -> tuple[Cause, ...]:
    """One function's many edits must not crowd out another's."""
    firsts = {(one.path, one.function): one for one in reversed(causes)}
    ordered = sorted(causes, key=lambda one: firsts[one.path, one.function] is not one)
    return tuple(ordered[:_MOST_CAUSES])


def _trace(witness: Measurement, narrow: bool) -> Trace:
    """With `narrow`, an output's trace leaves out the backward pass."""
    trace = Trace()
    for run in filter(None, (witness.old, witness.new)):
        outcome = run.outcome
        if narrow and witness.key[0] is Pass.FORWARD and run.ran and run.call:
            forward = replace(run.call, differentiate=(), seeded_outputs=None, lines_only=True)
            again = outcome
            if run.call.differentiate and not run.kernel.runner.closed:
                again = run.kernel.call(forward)
            # Inference may take another kernel than training does.
            if again.lines and set(again.executed) <= set(outcome.executed):
                outcome = again
        trace.add_with_guarded(run.kernel.code, outcome, run.kernel.definition)
    return trace


def _lies_in(change: Change, statement: ChangedStatement) -> bool:
    if change.path != statement.path or statement.line == 0:
        return change.path == statement.path
    lines = statement.new
    if change.action is Action.REMOVED or lines is None:
        lines = statement.old
    within = lines is not None and lines.first <= change.line <= lines.last
    return (within or change.line == statement.line) and change.function.startswith(
        statement.function
    )


def _is_called(change: Change, trace: Trace) -> bool:
    return (change.path, change.function.rpartition(".")[2]) in trace.functions


def _cause(statement: ChangedStatement) -> Cause:
    if not statement.line:
        summary = "this file changed"
    else:
        what = "added" if not statement.old else "changed" if statement.new else "removed"
        summary = f"a statement was {what} in {statement.function or 'the module'}"
    return Cause(
        path=statement.path, function=statement.function, line=statement.line, summary=summary
    )


def _leads_to(change: Change, entry: Definition) -> bool:
    """A name that now stands for the entry point ran no code, and yet may be the cause."""
    words = re.findall(r"\w+", f"{change.function} {change.after}")
    return change.rule == "rebinding" and entry.qualname in words


def _nearness(path: str, other: str) -> float:
    return 0.3 * (path == other) + 0.3 * (posixpath.dirname(path) == posixpath.dirname(other))


def _fit(change: Change, finding: Witnessed) -> float:
    found, family = finding.divergence, change.family
    if found.pass_ is Pass.FORWARD and re.search("bwd|backward", change.function):
        return -2.0
    name = change.function.rpartition(".")[2].strip("_")
    if len(name) > 3 and re.search(rf"{re.escape(name)}\w*=", found.case):
        return 2.0  # The option that shows it is named after this function.
    better = found.verdict in (Verdict.FIXED, Verdict.IMPROVED)
    if found.verdict in (Verdict.GAINED, Verdict.LOST) or found.state_old == "refused":
        return 2.0 * (family is Family.GUARD)
    if family in OF_PRECISION:
        other = _NOT_FLOAT32.search(f"{change.before} {change.after}")
        if found.dtype == "float32" and not (other or family is Family.MATMUL_PRECISION):
            return -1.0  # Between float32 and the input's dtype, there is then no cast.
        with_the_grain = change.action is not (Action.NARROWED if better else Action.WIDENED)
        return (1.5 if found.dtype != "float32" else 0.0) if with_the_grain else -1.0
    if family is Family.NAN_SCRUB and found.verdict is Verdict.MASKED:
        return 2.0
    if family is Family.REROUTE:
        return 1.0
    if family is Family.CLIP and change.action is Action.ADDED and not better:
        # A clip prevents an overflow, but passes on a NaN that it is given.
        return -1.0 if _is_given_nan(finding) else 1.2 * (found.state_new == "finite")
    finite = found.state_old == found.state_new == "finite"
    return -1.0 if family is Family.GUARD else 0.5 * (family in OF_RANGE and not finite)


def _is_given_nan(finding: Witnessed) -> bool:
    inputs = finding.witness.ran.inputs or {}
    return any(np.isnan(tensor.data).any() for tensor in inputs.values())
