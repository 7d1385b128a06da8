"""Puts a witness's question again: to another release, or in another environment."""

from dataclasses import replace
from functools import partial

import numpy as np

from kerneldiff.engine.configuration import Run
from kerneldiff.engine.groups import Measurement
from kerneldiff.engine.kernel import Kernel
from kerneldiff.judging import Expectation, Judgement, Result, Tolerance, read, yardstick
from kerneldiff.model import Oracle, Verdict
from kerneldiff.operations import Domain
from kerneldiff.worker.protocol import Array, Call


def rerun(run: Run, side: Kernel, call: Call) -> Run:
    return replace(run, seat=replace(run.seat, side=side), call=call, outcome=side.call(call))


def result_in(witness: Measurement, side: Kernel) -> Result:
    """`side` is one of those of the witness's study."""
    if witness.setting and witness.case:
        seats = tuple(seat for seat in witness.setting.seats if seat.side is side)
        run = replace(witness.setting, seats=seats).run([witness.case])[0].runs[0]
        return run.result(witness.key)
    assert witness.ran.call
    return rerun(witness.ran, side, witness.ran.call).result(witness.key)


def reread(
    witness: Measurement, old: Result | None, new: Result, expected: Array | None = None
) -> Judgement:
    """Two other results by the witness's standard, or by its allowance around `expected`."""
    reading, standard = witness.reading, Expectation(Oracle.NONE)
    if reading.oracle is not Oracle.NONE and reading.yardstick:
        right = reading.yardstick if expected is None else _around(witness, expected)
        standard = Expectation(reading.oracle, right, right, notable=0)
    domain = witness.case.domain if witness.case else Domain.VALID
    return read(old, new, standard, domain, partial(_around, witness))


def differs(witness: Measurement, one: Result, other: Result) -> bool | None:
    """By more than rounding. None where either is no array."""
    if not isinstance(one, np.ndarray) or not isinstance(other, np.ndarray):
        return None
    reading = read(one, other, Expectation(Oracle.NONE), Domain.VALID, partial(_around, witness))
    return reading.verdict is Verdict.CHANGED


def _around(witness: Measurement, expected: Array) -> Tolerance:
    if witness.reading.yardstick:
        return replace(witness.reading.yardstick, expected=expected)
    return yardstick(expected, witness.dtype, terms=max(expected.shape, default=1))
