"""How far the right answer moves when the inputs move by one rounding step."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.oracles.interface import Question
from kerneldiff.engine.samples.drawing import Inputs
from kerneldiff.judging import Tolerance, limits
from kerneldiff.operations import CONSTANTS
from kerneldiff.worker.protocol import Array

Moved = Callable[[float], Array | None]  # The answer after a step of this relative size.
_OFF_ZERO = 1e-30


def jittered(run: Run, step: float) -> Inputs:
    """In float64. Zeros move too, so that a kink at zero shows as a leap."""
    assert run.bound.sample and run.inputs is not None
    rng, inputs = np.random.default_rng(7), dict(run.inputs)
    for slot in run.bound.sample.slots:
        data = inputs[slot.parameter].data
        if data.dtype.kind == "f" and slot.kind not in CONSTANTS:
            # Of many sizes, since equal steps would leave half of the ties as they are.
            steps = rng.choice([-1, 1], data.shape) * rng.uniform(0.5, 1.5, data.shape)
            moved = np.where(data == 0, _OFF_ZERO * steps, data * (1 + step * steps))
            inputs[slot.parameter] = replace(inputs[slot.parameter], data=moved)
    return inputs


def steps(question: Question, dtype: str) -> tuple[float, float]:
    """That of the stricter precision which a release asks for, and that of the storage format."""
    bits = [run.outcome.matmul_bits for run in (question.old, question.new) if run and run.ran]
    strict = 2.0 ** -min(max(bits, default=23), 23)
    return strict, max(strict, limits(dtype)[0], 2.0 ** -min(bits, default=23))


def with_sensitivity(floor: Tolerance, question: Question, dtype: str, moved: Moved) -> Tolerance:
    """Measured only where it can change the verdict, since each step costs a run."""
    runs = [run for run in (question.old, question.new) if run]
    results = [one for run in runs if not isinstance(one := run.result(question.key), str)]
    scores = [floor.score(one) for one in results]
    if not any(score.wrong and not score.broken for score in scores):
        return floor
    alike = max(s.excess for s in scores) < 2 * min(s.excess for s in scores)
    if alike and not any(score.plainly_wrong for score in scores):
        return floor
    strict, storage = steps(question, dtype)
    found = floor
    if not (alike and storage > strict) and (answer := moved(strict)) is not None:
        found = floor.allowing_for(answer)
    stands_alone = all(found.score(one).plainly_wrong for one in results)
    if stands_alone and storage > strict and (answer := moved(storage)) is not None:
        found = found.with_slack_for(answer)
    return found
