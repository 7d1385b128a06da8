"""Runs a call: compiled if it can be traced, eagerly if not, and forward alone if need be."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import core

from ..failures import Unavailable, describe
from ..loading import load
from ..outputs import to_tensor
from ..probes import run_probe
from ..protocol import Call, Outcome, Tensor
from ..settings import Settings
from ..stand_ins import refusing_stand_ins
from ..tracing import Recorder
from . import matmuls
from .chips import Pretence, describe_device
from .evaluation import Results, as_array, evaluation, take_apart
from .float64 import in_float64
from .hazards import watched
from .jaxprs import is_float, opened
from .limits import explain, needs_values
from .pallas import Interpreters, Kernel, recover
from .programs import Program, Recent

_EAGER = "run eagerly, because it needs the values of its inputs"


@dataclasses.dataclass
class _Plan:
    """What is known of the calls that differ only in their tensors' contents."""

    jaxpr: Any = None
    structure: Any = None
    eager: bool = False
    second_choice: bool = False
    failed: Outcome | None = None
    recorder: Recorder | None = None
    kernels: set[Kernel] = dataclasses.field(default_factory=set)
    variants: dict[str, Any] = dataclasses.field(default_factory=dict)


class Executor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._device = describe_device(settings.device)
        self._emulating = settings.device == "cpu" and settings.numerics != "native"
        self._pretence = Pretence(settings)
        self._interpreters = Interpreters(settings.device, self._pretence)
        self._plans: Recent[_Plan] = Recent()
        self._executables: Recent[Any] = Recent()
        self._warm = False
        self._pretence.install()
        self._interpreters.install()
        matmuls.install(settings.numerics)

    def execute(self, call: Call) -> Outcome:
        target = call.target
        self._pretence.of_target = ""
        if target.probe is not None:
            return self._attempt(call, None)
        function, notes = load(target.module, target.qualname, self._settings, target.path)
        filename = str(Path(self._settings.root, target.path))
        self._pretence.of_target = self._pretence.written_for(filename)
        outcome = self._attempt(call, function)
        if outcome.status != "ok" and call.differentiate:
            backward = outcome
            outcome = self._attempt(dataclasses.replace(call, differentiate=()), function)
            if outcome.status == "ok":
                outcome = dataclasses.replace(
                    outcome, gradient_status=backward.status, gradient_message=backward.message
                )
        if call.hazards and outcome.status == "ok" and not call.lower_only:
            outcome = self._with_hazards(outcome, call, function)
        return dataclasses.replace(outcome, notes=(*notes, *outcome.notes))

    def _attempt(self, call: Call, function: Any) -> Outcome:
        plan, inputs = self._plan(call)
        if plan.failed is not None:
            return plan.failed
        try:
            with refusing_stand_ins():
                outcome = self._run(plan, call, function, inputs)
        except Exception as error:
            recover()
            outcome = explain(error, self._settings)
            if call.float64 and (plan.jaxpr is not None or plan.eager):
                message = f"cannot be re-evaluated in float64: {outcome.message}"
                outcome = dataclasses.replace(outcome, status="unavailable", message=message)
            elif plan.jaxpr is None and not plan.eager:
                plan.failed = outcome  # Tracing fails whatever the values.
        return self._labelled(outcome, plan, call)

    def _plan(self, call: Call) -> tuple[_Plan, list[Any]]:
        if call.target.probe is not None:
            return self._plans.get(call.target, lambda: _Plan(eager=True)), []
        key, tensors = _take_apart(call)
        return self._plans.get(key, _Plan), [as_array(tensor) for tensor in tensors]

    def _run(self, plan: _Plan, call: Call, function: Any, inputs: list[Any]) -> Outcome:
        if call.target.probe is not None:
            if call.float64:
                raise Unavailable("a probe is not traced")
            return self._eagerly(plan, call, lambda: run_probe(call))
        evaluate = evaluation(function, call, self._settings)
        self._trace(plan, call, evaluate, inputs)
        if call.float64:
            plan = self._traced_somehow(plan, call, evaluate, inputs)
            program = _variant(plan, "float64", in_float64, inputs, self._executables)
            pairs = zip(_take_apart(call)[1], inputs, strict=True)
            unrounded = [t.data.astype(float) if is_float(x.dtype) else x for t, x in pairs]
            return _run_program(program, plan, call, unrounded)
        if plan.eager:
            arrays = [jnp.asarray(array) for array in inputs]
            return self._eagerly(plan, call, lambda: _outcome(evaluate(arrays), notes=(_EAGER,)))
        try:
            return self._compiled(plan, call, inputs)
        except Unavailable as first:
            if plan.second_choice or Kernel("pallas-tpu", True) not in plan.kernels:
                raise
            other = _Plan(second_choice=True)
            try:
                self._trace(other, call, evaluate, inputs)
                outcome = self._compiled(other, call, inputs)
            except Exception:
                raise first from None
            vars(plan).update(vars(other))
            return outcome

    def _trace(self, plan: _Plan, call: Call, evaluate: Any, inputs: Sequence[Any]) -> None:
        if plan.eager or (plan.jaxpr is not None and (plan.recorder or not call.trace)):
            return
        try:
            with self._observing(plan, call):
                plan.jaxpr, shapes = jax.make_jaxpr(evaluate, return_shape=True)(inputs)
        except Exception as error:
            if not needs_values(error):
                raise
            plan.eager, plan.recorder = True, None
            return
        plan.structure = jax.tree_util.tree_structure(shapes)
        plan.kernels = self._interpreters.kernels_in(plan.jaxpr)

    def _traced_somehow(self, plan: _Plan, call: Call, evaluate: Any, inputs: list[Any]) -> _Plan:
        """Code that needs values often needs only lengths and indices, so fix those."""
        if not plan.eager:
            return plan
        fixed = {n: array for n, array in enumerate(inputs) if not is_float(array.dtype)}

        def with_fixed_integers(arrays: Sequence[Any]) -> Any:
            with jax.ensure_compile_time_eval():
                return evaluate([jnp.asarray(fixed.get(n, a)) for n, a in enumerate(arrays)])

        key = id(plan), *(array.tobytes() for array in fixed.values())
        specialised = self._plans.get(key, lambda: _Plan(variants={"of": plan}))
        self._trace(specialised, call, with_fixed_integers, inputs)
        if specialised.eager:
            raise Unavailable("it needs the values of its inputs, so it cannot be traced")
        return specialised

    def _compiled(self, plan: _Plan, call: Call, inputs: list[Any]) -> Outcome:
        try:
            program = _variant(plan, "native", _as_traced, inputs, self._executables)
            return self._repeated(lambda: _run_program(program, plan, call, inputs))
        except Exception as error:
            recover()
            interpreted = any(kernel.interpreted for kernel in plan.kernels)
            if not interpreted and self._settings.device != "cpu":
                raise
            # It traced, so what remains is the business of a compiler that it was not written for.
            where = "in the Pallas interpreter" if interpreted else "on a CPU"
            raise Unavailable(f"does not run {where}: {describe(error, self._settings)}") from error

    def _eagerly(self, plan: _Plan, call: Call, run: Callable[[], Outcome]) -> Outcome:
        if call.lower_only:
            return Outcome("ok")
        self._interpreters.launched = plan.kernels
        try:
            with self._observing(plan, call):
                return self._repeated(run)
        finally:
            self._interpreters.launched = set()

    def _repeated(self, run: Callable[[], Outcome]) -> Outcome:
        outcome = run()
        if self._settings.device == "cpu":
            return outcome
        return dataclasses.replace(outcome, deterministic=_bytes(outcome) == _bytes(run()))

    @contextmanager
    def _observing(self, plan: _Plan, call: Call) -> Iterator[None]:
        """JAX's caches would hide the functions and kernels that an earlier call has traced."""
        first_look = plan.recorder is None and (call.trace or plan.eager)
        if (self._warm and first_look) or plan.second_choice != self._interpreters.second_choice:
            jax.clear_caches()
        self._warm = True
        self._interpreters.second_choice = plan.second_choice
        if first_look:
            plan.recorder = Recorder(self._settings)
        with (plan.recorder or Recorder(self._settings)).recording(call.trace or first_look):
            yield

    def _with_hazards(self, outcome: Outcome, call: Call, function: Any) -> Outcome:
        forward = dataclasses.replace(call, differentiate=(), trace=False)
        plan, inputs = self._plan(forward)
        try:
            if call.target.probe is not None:
                raise Unavailable("a probe is not traced")
            evaluate = evaluation(function, forward, self._settings)
            self._trace(plan, forward, evaluate, inputs)
            plan = self._traced_somehow(plan, forward, evaluate, inputs)
            find = _variant(plan, "hazards", watched, inputs, self._executables, self._settings)
            return dataclasses.replace(outcome, overflows=find(inputs))
        except Exception as error:
            recover()
            note = f"not searched for hidden overflows: {explain(error, self._settings).message}"
            return dataclasses.replace(outcome, notes=(*outcome.notes, note))

    def _labelled(self, outcome: Outcome, plan: _Plan, call: Call) -> Outcome:
        chip = self._settings.numerics if self._emulating else self._settings.device
        execution = "interpreter" if any(k.interpreted for k in plan.kernels) else "hardware"
        return dataclasses.replace(
            outcome,
            backend=min(plan.kernels).backend if plan.kernels else "xla",
            execution="emulation" if self._emulating and not call.float64 else execution,
            device=self._device,
            matmul_bits=matmuls.MATMUL_BITS.get(chip, matmuls.FULL_BITS),
            executed=plan.recorder.executed() if call.trace and plan.recorder else (),
        )


def _take_apart(call: Call) -> tuple[object, list[Tensor]]:
    tensors: list[Tensor] = []
    same = dataclasses.replace(call, float64=False, hazards=False, trace=False, lower_only=False)
    return take_apart(same, tensors), tensors


def _variant(plan: _Plan, name: str, make: Callable[..., Any], *arguments: Any) -> Any:
    if name not in plan.variants:
        plan.variants[name] = make(plan.jaxpr, *arguments)
    return plan.variants[name]


def _as_traced(closed: Any, inputs: Sequence[Any], executables: Recent[Any]) -> Program:
    jaxpr, constants = opened(closed)
    return Program(lambda c, x: core.eval_jaxpr(jaxpr, c, *x), constants, inputs, executables)


def _run_program(program: Program, plan: _Plan, call: Call, inputs: list[Any]) -> Outcome:
    if call.lower_only:
        return Outcome("ok", program=program.digest)
    return _outcome(plan.structure.unflatten(program.run(inputs)), program=program.digest)


def _outcome(results: Results, **fields: Any) -> Outcome:
    outputs, gradients = ({name: to_tensor(x) for name, x in part.items()} for part in results)
    return Outcome("ok", outputs=outputs, gradients=gradients, **fields)


def _bytes(outcome: Outcome) -> list[bytes]:
    return [t.data.tobytes() for t in (*outcome.outputs.values(), *outcome.gradients.values())]
