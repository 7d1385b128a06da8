"""Evaluates definitions outside this process, where their loops would hold up every thread."""

import signal
from collections.abc import Callable
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

from loky import cpu_count, get_reusable_executor

from kerneldiff.discovery import Sample
from kerneldiff.engine.samples.drawing import Inputs
from kerneldiff.options import Options

Rest = ParamSpec("Rest")
Result = TypeVar("Result")

_WORTH_SENDING = 1 << 13  # Values.
_IDLE_SECONDS = 30


def beside(
    options: Options,
    function: Callable[Concatenate[Sample, Inputs, Rest], Result],
    sample: Sample,
    inputs: Inputs,
    *rest: Rest.args,
    **named: Rest.kwargs,
) -> Result:
    """With two jobs, a pair's workers have both cores, and another process would gain nothing."""
    size = sum(tensor.data.size for tensor in inputs.values())
    if options.jobs <= 2 or size < _WORTH_SENDING or not sample.operation:
        return function(sample, inputs, *rest, **named)
    # Unlike the standard library's pools, it does not import the caller's script again.
    pool = get_reusable_executor(
        min(options.jobs // 2, cpu_count()), timeout=_IDLE_SECONDS, initializer=_ignore_interrupts
    )
    sent = pool.submit(function, replace(sample, reference=None), inputs, *rest, **named)
    result: Result = sent.result()
    return result


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
