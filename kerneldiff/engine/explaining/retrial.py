"""Puts a witness's question again: to another release, or in another environment."""

from dataclasses import replace
from functools import partial

import numpy as np

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.groups import Measurement
from kerneldiff.engine.kernel import Kernel
from kerneldiff.judging import (
    Circumstances,
    Expectation,
    Judgement,
    Result,
    Tolerance,
    judge,
    tolerance,
)
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import ORDINARY
from kerneldiff.worker.protocol import Array, Call


def rerun(run: Run, kernel: Kernel, call: Call) -> Run:
    return replace(
        run, bound=replace(run.bound, kernel=kernel), call=call, outcome=kernel.call(call)
    )


def result_in(witness: Measurement, kernel: Kernel) -> Result:
    """`kernel` is the witness's entry point in any of the releases."""
    own = tuple(bound for bound in witness.configuration.kernels if bound.kernel is kernel)
    (trial,) = replace(witness.configuration, kernels=own).run([witness.case])
    return trial.runs[0].result(witness.key)


def rejudge(witness: Measurement, old: Result | None, new: Result) -> Judgement:
    """Two other results, held to what the witness's were."""
    judgement, expectation = witness.judgement, Expectation(Oracle.NONE)
    if judgement.oracle is not Oracle.NONE and judgement.tolerance:
        right = judgement.tolerance
        expectation = Expectation(judgement.oracle, right, right, notable=0)
    case = replace(ORDINARY, domain=witness.case.domain)
    return judge(old, new, expectation, Circumstances(case=case, around=partial(_around, witness)))


def differs(witness: Measurement, one: Result, other: Result) -> bool | None:
    """By more than rounding. None where either is no array."""
    if not isinstance(one, np.ndarray) or not isinstance(other, np.ndarray):
        return None
    given = Circumstances(case=ORDINARY, around=partial(_around, witness))
    return judge(one, other, Expectation(Oracle.NONE), given).verdict is Verdict.CHANGED


def _around(witness: Measurement, expected: Array) -> Tolerance:
    if witness.judgement.tolerance:
        return replace(witness.judgement.tolerance, expected=expected)
    return tolerance(expected, witness.dtype, terms=max(expected.shape, default=1))
