"""A witness, in the report's terms."""

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.measurement import Measurement
from kerneldiff.judging import Score
from kerneldiff.model import Backend, Divergence, Execution, Oracle, Pass

_PLAIN = (Backend.XLA, Backend.TORCH, Backend.NUMPY)


def as_divergence(entry: str, witness: Measurement, titles: tuple[str, ...]) -> Divergence:
    judgement, ran = witness.judgement, witness.ran
    assert judgement.verdict
    by_row = witness.by_row
    measured = judgement.oracle is not Oracle.NONE

    def figure(score: Score | None, known: bool) -> float | None:
        if not (known and score and score.state == "finite"):
            return None
        return score.row_error if by_row else score.error

    notes = [judgement.note]
    for run in filter(None, (witness.old, witness.new)):
        message = run.outcome.message or run.outcome.gradient_message
        if message and isinstance(run.result(witness.key), str):
            notes.append(f"{run.kernel.version}: {message}")
    backend = backend_of(witness.old, witness.new)
    if witness.new.ran and witness.new.outcome.backend not in ("", backend):
        notes.append(f"the {backend.partition('-')[0].title()} kernel no longer runs")
    if ran.bound.match and ran.bound.match.mistaken_for:
        notes.append(f"it computes {ran.bound.match.mistaken_for}")
    operation = ran.bound.sample.operation if ran.bound.sample and ran.bound.match else None
    return Divergence(
        entry=entry,
        operation=operation.name if operation else None,
        backend=backend,
        device=ran.outcome.device,
        dtype=witness.dtype,
        pass_=witness.key[0],
        case=witness.title,
        output=_quantity(witness),
        verdict=judgement.verdict,
        error_old=figure(judgement.old, measured),
        error_new=figure(judgement.new, measured or bool(judgement.new.error)),
        oracle=judgement.oracle,
        release=witness.new.kernel.version,
        previous=witness.old.kernel.version if witness.old else None,
        state_old=judgement.old.state if judgement.old else "absent",
        state_new=judgement.new.state,
        allowance=judgement.tolerance.bound(by_row) if judgement.tolerance else None,
        measure="worst row" if by_row else "tensor",
        valid_input=judgement.valid,
        execution=_least_real(witness.old, witness.new),
        regime=witness.regime,
        cases=titles,
        notes=tuple(filter(None, notes)),
    )


def backend_of(*runs: Run | None) -> Backend:
    """An entry point that ran a device kernel in any release is known by that kernel."""
    found = [Backend(run.outcome.backend) for run in runs if run and run.outcome.backend]
    kernels = [backend for backend in found if backend not in _PLAIN]
    return (kernels or found or [Backend.XLA])[-1]


def _least_real(*runs: Run | None) -> Execution:
    found = (Execution(run.outcome.execution) for run in runs if run and run.ran)
    return max(found, key=list(Execution).index, default=Execution.HARDWARE)


def _quantity(witness: Measurement) -> str:
    which, name = witness.key
    if which is Pass.BACKWARD:
        return f"gradient of {witness.ran.results.get(witness.key, witness.key)[1]}"
    return output_name(name)


def output_name(name: str) -> str:
    return "output" if name == "0" else f"output {name}" if name[0].isdigit() else name
