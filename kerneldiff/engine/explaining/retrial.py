"""Puts a witness's question again: to another release, or in another environment."""

from dataclasses import replace
from functools import partial

import numpy as np

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.kernel import Kernel
from kerneldiff.engine.measurement import Measurement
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


def _run_in(witness: Measurement, kernel: Kernel) -> Run:
    own = tuple(bound for bound in witness.configuration.kernels if bound.kernel is kernel)
    return replace(witness.configuration, kernels=own).run([witness.case])[0].runs[0]


def result_in(witness: Measurement, kernel: Kernel) -> Result:
    """`kernel` is the witness's entry point in any of the releases."""
    return _run_in(witness, kernel).result(witness.key)


def has_form(witness: Measurement, kernel: Kernel) -> bool:
    """Whether it returns the dtype that the witness's new release does, and overwrites the same."""
    ours, theirs = (
        (run.dtype(witness.key), run.overwritten) for run in (witness.new, _run_in(witness, kernel))
    )
    return ours == theirs


def rejudge(witness: Measurement, old: Result | None, new: Result) -> Judgement:
    """Two other results, held to what the witness's were."""
    judgement, expectation = witness.judgement, Expectation(Oracle.NONE)
    if judgement.oracle is not Oracle.NONE and judgement.tolerance:
        expectation = Expectation(judgement.oracle, judgement.tolerance, judgement.tolerance)
    case, scrubbed = (
        replace(ORDINARY, domain=witness.case.domain),
        judgement.verdict is Verdict.MASKED,
    )
    given = Circumstances(case=case, around=partial(_around, witness), scrubbed=scrubbed)
    return judge(old, new, expectation, given)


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
