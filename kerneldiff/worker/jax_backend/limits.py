"""Tells what a kernel cannot do from what this machine cannot."""

from __future__ import annotations

import dataclasses
import re

import jax

from ..failures import causes, failure, frames
from ..protocol import Outcome
from ..settings import WorkerSettings

_ACCELERATOR_MODULES = re.compile(
    r"(jax_triton|triton|cutlass|cuda|tilelang|tvm|jax\._src\.cudnn|jax\.experimental\.mosaic)\b"
    r"|jax\._src\.pallas\..*interpret"
)
_CHIP = r"(?:gpu|tpu|cuda|nvidia|rocm|cudnn)s?"
_NEEDS_HARDWARE = re.compile(
    rf"\bcpu\b|unknown backend|no visible|libcuda|resource_exhausted|\bno {_CHIP}\b"
    rf"|\b(?:requires?|needs?|only \w+ on|only supports?) (?:an? |the )?(?:nvidia )?{_CHIP}\b"
    rf"|\bonly {_CHIP}\b|\b{_CHIP}[ -](?:only|(?:device |backend )?(?:is )?(?:not av|required))",
    re.IGNORECASE,
)


def explain(error: BaseException, settings: WorkerSettings) -> Outcome:
    outcome = failure(error, settings)
    if outcome.status == "unavailable":
        return outcome
    if any(f.tb_frame.f_code.co_name == "_pallas_call_jvp_rule" for f in frames(error)):
        return dataclasses.replace(outcome, message="its Pallas kernel has no gradient rule")
    modules = (str(f.tb_frame.f_globals.get("__name__")) for e in causes(error) for f in frames(e))
    lacks_compiler = settings.device == "cpu" and any(map(_ACCELERATOR_MODULES.match, modules))
    interpreters_fault = "IOEffect" in outcome.message
    if lacks_compiler or interpreters_fault or wants_other_hardware(outcome.message):
        return dataclasses.replace(outcome, status="unavailable")
    return outcome


def wants_other_hardware(message: str) -> bool:
    return bool(_NEEDS_HARDWARE.search(message))


def needs_values(error: BaseException) -> bool:
    """Whether the code failed because it was given tracers."""
    kinds = (
        jax.errors.ConcretizationTypeError,
        jax.errors.TracerArrayConversionError,
        jax.errors.TracerIntegerConversionError,
        jax.errors.NonConcreteBooleanIndexError,
    )
    return any(
        isinstance(cause, kinds) or re.search(r"Tracer|Traced<|must have static", str(cause))
        for cause in causes(error)
    )
