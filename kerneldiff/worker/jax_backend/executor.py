"""Runs a call: compiled if it can be traced, eagerly if not, and forward alone if need be."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
from jax._src import core

from ..failures import Unavailable, describe
from ..loading import load
from ..outputs import to_tensor, with_noise
from ..probes import run_probe
from ..protocol import Call, Outcome, Tensor
from ..settings import WorkerSettings
from ..stand_ins import refusing_stand_ins
from . import matmuls, relaunching
from .branches import followed
from .chips import Pretence, describe_device, is_healthy
from .evaluation import Results, as_array, evaluation
from .float64 import in_float64
from .hazards import watched
from .jaxprs import is_float, opened
from .limits import explain, wants_other_hardware
from .pallas import Interpreters, PallasLaunch, recover
from .plans import Plan, Plans
from .programs import Program, Recent

_EAGER = "run eagerly, because it needs the values of its inputs"


class JaxExecutor:
    def __init__(self, settings: WorkerSettings) -> None:
        self.spent = False
        self._settings = settings
        self._device = describe_device(settings.device)
        self._emulating = settings.device == "cpu" and settings.numerics != "native"
        self._pretence = Pretence(settings)
        interpreters = Interpreters(settings.device, self._pretence)
        self._plans = Plans(settings, interpreters)
        self._executables: Recent[Any] = Recent()
        self._pretence.install()
        interpreters.install()
        matmuls.install(settings.numerics)
        relaunching.install()

    def execute(self, call: Call) -> Outcome:
        target = call.target
        self._pretence.of_target = ""
        if target.probe is not None:
            return self._attempt(call, None)
        function, notes = load(target.module, target.qualname, self._settings, target.path)
        filename = str(Path(self._settings.root, target.path))
        self._pretence.of_target = self._pretence.written_for(filename)
        worked, outcome = call, self._attempt(call, function)
        if outcome.status != "ok" and call.differentiate and not self.spent:
            backward, worked = outcome, dataclasses.replace(call, differentiate=())
            outcome = self._attempt(worked, function)
            if outcome.status == "ok":
                outcome = dataclasses.replace(
                    outcome, gradient_status=backward.status, gradient_message=backward.message
                )
        if call.hazards and outcome.status == "ok" and not call.lines_only:
            outcome = self._with_hazards(outcome, worked, function)
        if call.branches and outcome.guarded_lines and outcome.status == "ok":
            outcome = self._with_branches(outcome, worked, function)
        return dataclasses.replace(outcome, notes=(*notes, *outcome.notes))

    def _attempt(self, call: Call, function: Any) -> Outcome:
        plan, tensors = self._plans.of(call)
        if plan.failed is not None:
            return self._labelled(plan.failed, plan, call)
        self._pretence.of_target = plan.chip or self._pretence.of_target
        try:
            with refusing_stand_ins():
                outcome = self._run(plan, call, function, tensors)
        except Exception as error:
            outcome = self._failure(error)
            if call.float64 and (plan.jaxpr is not None or plan.eager):
                message = f"cannot be re-evaluated in float64: {outcome.message}"
                outcome = dataclasses.replace(outcome, status="unavailable", message=message)
            elif not plan.eager and "native" not in plan.variants:
                plan.failed = outcome  # Tracing and lowering fail whatever the values.
        return self._labelled(outcome, plan, call)

    def _failure(self, error: Exception) -> Outcome:
        recover()
        outcome = explain(error, self._settings)
        if self._settings.device != "cpu" and not is_healthy():
            self.spent = True
            return dataclasses.replace(outcome, status="crashed")
        return outcome

    def _run(self, plan: Plan, call: Call, function: Any, tensors: list[Tensor]) -> Outcome:
        if call.target.probe is not None:
            if call.float64:
                raise Unavailable("a probe is not traced")
            return self._eagerly(plan, call, lambda: run_probe(call))
        inputs = [as_array(tensor) for tensor in tensors]
        evaluate = evaluation(function, call, self._settings)
        self._trace(plan, evaluate, inputs)
        if call.lines_only:
            return Outcome("ok")
        if call.float64:
            plan = self._plans.traced_somehow(plan, evaluate, inputs)
            program = plan.variant("float64", in_float64, inputs, self._executables)
            pairs = zip(tensors, inputs, strict=True)
            unrounded = [t.data.astype(float) if is_float(x.dtype) else x for t, x in pairs]
            return _run_program(program, plan, call, unrounded)
        if plan.eager:
            arrays = [jnp.asarray(array) for array in inputs]
            return self._eagerly(plan, call, lambda: _outcome(evaluate(arrays), notes=(_EAGER,)))
        try:
            return self._compiled(plan, call, inputs)
        except Unavailable as first:
            if plan.second_choice or PallasLaunch("pallas-tpu", True) not in plan.kernels:
                raise
            other = Plan(chip=plan.chip, second_choice=True)
            try:
                self._plans.trace(other, evaluate, inputs)
                outcome = self._compiled(other, call, inputs)
            except Exception:
                raise first from None
            vars(plan).update(vars(other))
            return outcome

    def _trace(self, plan: Plan, evaluate: Any, inputs: list[Any]) -> None:
        """A wrapper that refuses this device is told of each chip, until it launches a kernel."""
        try:
            self._plans.trace(plan, evaluate, inputs)
        except Exception as error:
            if self._pretence.of_target or not wants_other_hardware(str(error)):
                raise
            for chip in ("tpu", "gpu"):
                self._pretence.of_target, other = chip, Plan(chip=chip)
                with contextlib.suppress(Exception):
                    self._plans.trace(other, evaluate, inputs)
                if PallasLaunch(f"pallas-{chip}", True) in other.kernels:
                    vars(plan).update(vars(other))
                    return
            self._pretence.of_target = ""
            raise

    def _compiled(self, plan: Plan, call: Call, inputs: list[Any]) -> Outcome:
        try:
            program = plan.variant("native", _as_traced, inputs, self._executables)
            return self._repeated(lambda: _run_program(program, plan, call, inputs))
        except Exception as error:
            recover()
            interpreted = any(kernel.interpreted for kernel in plan.kernels)
            if not interpreted and self._settings.device != "cpu":
                raise
            # It traced, so what remains is the business of a compiler that it was not written for.
            where = "in the Pallas interpreter" if interpreted else "on a CPU"
            raise Unavailable(f"does not run {where}: {describe(error, self._settings)}") from error

    def _eagerly(self, plan: Plan, call: Call, run: Callable[[], Outcome]) -> Outcome:
        if call.lower_only or call.lines_only:
            return Outcome("ok")
        with self._plans.running_eagerly(plan):
            return self._repeated(run)

    def _repeated(self, run: Callable[[], Outcome]) -> Outcome:
        outcome = run()
        if self._settings.device == "cpu":
            return outcome
        return with_noise(outcome, run())

    def _with_branches(self, outcome: Outcome, call: Call, function: Any) -> Outcome:
        try:
            plan, taken = self._reinterpreted("branches", followed, call, function)
            return plan.with_lines(outcome, taken, self._settings)
        except Exception as error:
            note = f"its branches were not followed: {self._failure(error).message}"
            return dataclasses.replace(outcome, notes=(*outcome.notes, note))

    def _reinterpreted(self, name: str, make: Any, call: Call, function: Any) -> tuple[Plan, Any]:
        plan, tensors = self._plans.of(call)
        inputs = [as_array(tensor) for tensor in tensors]
        evaluate = evaluation(function, call, self._settings)
        self._plans.trace(plan, evaluate, inputs)
        plan = self._plans.traced_somehow(plan, evaluate, inputs)
        return plan, plan.variant(name, make, inputs, self._executables, self._settings)(inputs)

    def _with_hazards(self, outcome: Outcome, call: Call, function: Any) -> Outcome:
        try:
            _, overflows = self._reinterpreted("hazards", watched, call, function)
            return dataclasses.replace(outcome, overflows=overflows)
        except Exception as error:
            note = f"not searched for hidden overflows: {self._failure(error).message}"
            return dataclasses.replace(outcome, notes=(*outcome.notes, note))

    def _labelled(self, outcome: Outcome, plan: Plan, call: Call) -> Outcome:
        chip = self._settings.numerics if self._emulating else self._settings.device
        execution = "interpreter" if any(k.interpreted for k in plan.kernels) else "hardware"
        if call.trace:
            outcome = plan.with_lines(outcome, set(), self._settings)
        return dataclasses.replace(
            outcome,
            backend=min(plan.kernels).backend if plan.kernels else "xla",
            execution="emulation" if self._emulating and not call.float64 else execution,
            device=self._device,
            matmul_bits=plan.matmul_bits(chip),
        )


def _as_traced(closed: Any, inputs: Sequence[Any], executables: Recent[Any]) -> Program:
    jaxpr, constants = opened(closed)
    return Program(lambda c, x: core.eval_jaxpr(jaxpr, c, *x), constants, inputs, executables)


def _run_program(program: Program, plan: Plan, call: Call, inputs: list[Any]) -> Outcome:
    # Which output is which is not in the program's text.
    named = f"{program.digest} {plan.structure}".encode()
    digest = program.digest and hashlib.sha256(named).hexdigest()[:32]
    if call.lower_only:
        return Outcome("ok", program=digest)
    return _outcome(plan.structure.unflatten(program.run(inputs)), program=digest)


def _outcome(results: Results, **fields: Any) -> Outcome:
    outputs, gradients = ({name: to_tensor(x) for name, x in part.items()} for part in results)
    return Outcome("ok", outputs=outputs, gradients=gradients, **fields)
