"""Whether a verdict holds on fresh values, or was a matter of luck in rounding."""

from dataclasses import replace

from kerneldiff.engine.configuration import Trial
from kerneldiff.engine.measurement import Measurement
from kerneldiff.engine.measuring import Measurer
from kerneldiff.model import Origin, Verdict

_NEEDED, _TRIES = 2, 3
_ALIKE = (
    {Verdict.INTRODUCED, Verdict.WORSENED, Verdict.CHANGED, Verdict.MASKED},
    {Verdict.FIXED, Verdict.IMPROVED},
    {Verdict.PRESENT},
)


def repeats(witness: Measurement, scrubbed: bool) -> bool:
    found, configuration = witness.judgement, witness.configuration
    if _strays_unseen(witness):
        return False
    alike = next((one for one in _ALIKE if found.verdict in one), None)
    if alike is None or found.of_form or configuration.sample.origin is Origin.PROBE:
        return True  # No values to draw, or none that matter.
    if found.verdict is Verdict.PRESENT and (found.new.broken or found.new.tensor_excess > 10):
        return True  # No second release is there for luck to favour.
    runs = [run for run in (witness.old, witness.new) if run]
    pair = replace(configuration, kernels=tuple(run.bound for run in runs))
    measurer, held = Measurer(pair, witness.old is None, scrubbed), 0
    for tried in range(1, _TRIES + 1):
        (trial,) = pair.run([replace(witness.case, seed=witness.case.seed + 7919 * tried)])
        again = (one for one in measurer.measure(trial) if one.key[0] is witness.key[0])
        held += any(one.judgement.verdict in alike for one in again)
        if held == _NEEDED or tried - held > _TRIES - _NEEDED:
            break
    return held == _NEEDED


def _strays_unseen(witness: Measurement) -> bool:
    """Whether it ran on a device, and the interpreter shows the call to be invalid."""
    runs = [run for run in (witness.old, witness.new) if run and run.ran]
    if not any((r.outcome.backend, r.outcome.execution) == ("triton", "hardware") for r in runs):
        return False
    interpreted = tuple(
        replace(run, outcome=run.kernel.call(replace(run.call, branches=True)))
        for run in runs
        if run.call
    )
    return witness.configuration.is_invalid(Trial(witness.case, interpreted))
