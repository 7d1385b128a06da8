"""Shrinks each witness, tries its script on both releases, and writes it."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kerneldiff.engine import EntryResult, Kernel, Witnessed
from kerneldiff.environments import tree_key
from kerneldiff.errors import KerneldiffError
from kerneldiff.model import Divergence
from kerneldiff.options import LAST_START, Options
from kerneldiff.running import Runner
from kerneldiff.scripts.bodies import bodies
from kerneldiff.scripts.evidence import Demonstration, evidence_of
from kerneldiff.scripts.heading import heading
from kerneldiff.scripts.shrinking import shrink
from kerneldiff.support import comment, in_parallel, short, slug, write_atomically
from kerneldiff.worker.protocol import Call, Outcome, Target

_SHRINKING_ENDS = 0.8  # Of the budget. A long script that was tried beats a short one that was not.
_UNTRIED = "the budget ended before it was tried"


def reproduce(results: Sequence[EntryResult], options: Options) -> None:
    if options.repro is None:
        return
    files: dict[Witnessed, Path] = {}
    for finding in (finding for result in results for finding in result.findings):
        stem = _stem(finding.divergence)
        taken = {file.stem.lower() for file in files.values()}
        stems = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
        files[finding] = options.repro / f"{next(s for s in stems if s.lower() not in taken)}.py"
    for result in results:
        result.findings = in_parallel(
            lambda finding: _attempted(finding, files[finding], options),
            result.findings,
            options.jobs,
        )


def _stem(found: Divergence) -> str:
    name = found.entry.rpartition(".")[2]
    parts = (found.backend, found.dtype, found.pass_, found.verdict, short(found.release)[-30:])
    return slug(name, *parts)


def _attempted(finding: Witnessed, file: Path, options: Options) -> Witnessed:
    try:
        return _reproduced(finding, file, options)
    except KerneldiffError:
        raise
    except Exception as error:  # The verdict is worth more than its script.
        if os.environ.get("KERNELDIFF_DEBUG"):
            raise
        return _without(finding, f"a fault in kerneldiff ({error!r})")


def _without(finding: Witnessed, why: str) -> Witnessed:
    notes = (*finding.divergence.notes, f"no reproducer: {why}")
    return replace(finding, divergence=replace(finding.divergence, notes=notes))


def _reproduced(finding: Witnessed, file: Path, options: Options) -> Witnessed:
    found, witness = finding.divergence, finding.witness
    options.progress(f"Shrinking {found.entry}: {found.dtype}, {found.pass_}, {found.verdict}")
    evidence = evidence_of(shrink(witness, options.time_at(_SHRINKING_ENDS)))
    if evidence is None:
        return _without(finding, "no few values tell the two results apart")
    attempts = []
    for body in bodies(witness, evidence):
        attempts.append((body, _doubt(body, evidence, options)))
        if attempts[-1][1] in ("", _UNTRIED):
            break
    body, doubt = attempts[0] if attempts[-1][1] else attempts[-1]
    assert witness.ran.call
    lines = heading(found, evidence, witness.ran.call.target.framework, file.name)
    if doubt:
        note = f"its reproducer is not confirmed: {attempts[-1][1]}"
        if found.execution != "hardware" and attempts[-1][1] != _UNTRIED:
            note += "; it may need the accelerator"
        lines += ["#", *comment(f"Warning: {note.replace('its', 'this', 1)}.")]
        found = replace(found, notes=(*found.notes, note))
    write_atomically(file, "\n".join([*lines, "", body]).encode())
    return replace(finding, divergence=replace(found, reproducer=str(file)))


def _doubt(body: str, evidence: Demonstration, options: Options) -> str:
    """Why the script does not fail on the bad release and pass on the good one, if it does not."""
    if time.monotonic() > options.time_at(LAST_START):
        return _UNTRIED
    if good := evidence.good and evidence.good.kernel:
        outcome = _execute(body, good, options)
        if outcome.status != "ok":
            return f"here it fails on {short(good.version)} too ({outcome.message})"
    bad = evidence.bad.kernel
    outcome = _execute(body, bad, options)
    if outcome.status == "ok":
        return f"here it passes on {short(bad.version)}"
    if outcome.status == "timeout" or not outcome.message.startswith(evidence.failure):
        return f"here it fails on {short(bad.version)} for another reason ({outcome.message})"
    return ""


def _execute(body: str, kernel: Kernel, options: Options) -> Outcome:
    """In the sandbox, in a process of its own, where no framework has been set up for it."""
    target = Target("reproducer", "run", "numpy", probe=f"{body}\ndef run():\n    return 0\n")
    with Runner(replace(options, scheduler=None)) as runner:
        return runner.run(kernel.site, tree_key(kernel.code.release), [Call(target, {})])[0]
