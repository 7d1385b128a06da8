"""Traces a call once for each shape, and notes which functions and kernels that took."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp

from ..failures import Unavailable
from ..protocol import Call, Outcome, Tensor
from ..settings import WorkerSettings
from ..tracing import of_release
from ..values import take_apart
from .jaxprs import is_float, traced_code
from .limits import needs_values
from .pallas import Interpreters, PallasLaunch
from .programs import Recent
from .reuse import EarlierTraces, NestingRecorder
from .triton_calls import triton_code


@dataclasses.dataclass
class Plan:
    """What is known of the calls that differ only in their tensors' contents."""

    jaxpr: Any = None
    structure: Any = None
    eager: bool = False
    chip: str = ""  # What a wrapper had to be told before it would launch its kernel.
    second_choice: bool = False
    failed: Outcome | None = None
    recorder: NestingRecorder | None = None
    kernels: set[PallasLaunch] = dataclasses.field(default_factory=set)
    variants: dict[str, Any] = dataclasses.field(default_factory=dict)
    specialised: Recent[Plan] = dataclasses.field(default_factory=Recent)

    def variant(self, name: str, make: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self.variants:
            self.variants[name] = make(self.jaxpr, *arguments)
        return self.variants[name]


class Plans:
    def __init__(self, settings: WorkerSettings, interpreters: Interpreters) -> None:
        self._settings = settings
        self._interpreters = interpreters
        self._known: Recent[Plan] = Recent()
        self._precedents = EarlierTraces()

    def of(self, call: Call) -> tuple[Plan, list[Tensor]]:
        """The plan, and the tensors that its jaxpr takes."""
        tensors: list[Tensor] = []
        if call.target.probe is not None:
            return self._known.get(call.target, lambda: Plan(eager=True)), tensors
        same = dataclasses.replace(
            call, float64=False, hazards=False, trace=False, lower_only=False
        )
        return self._known.get(take_apart(same, tensors), Plan), tensors

    def trace(self, plan: Plan, call: Call, evaluate: Any, inputs: Sequence[Any]) -> None:
        """Gives the plan a jaxpr, or marks it as eager."""
        if plan.eager or (plan.jaxpr is not None and (plan.recorder or not call.trace)):
            return
        try:
            self._make_jaxpr(plan, call, evaluate, inputs)
            if not self._complete_recording(plan):
                jax.clear_caches()
                self._make_jaxpr(plan, call, evaluate, inputs)
                self._complete_recording(plan)
        except Exception as error:
            if not needs_values(error):
                raise
            plan.eager, plan.recorder = True, None
            return
        plan.kernels = self._interpreters.kernels_in(plan.jaxpr)
        if plan.recorder and PallasLaunch("triton", False) in plan.kernels:
            plan.recorder.add(triton_code(plan.jaxpr))

    def traced_somehow(self, plan: Plan, call: Call, evaluate: Any, inputs: list[Any]) -> Plan:
        """Code that needs values often needs only lengths and indices, so fix those."""
        if not plan.eager:
            return plan
        fixed = {n: array for n, array in enumerate(inputs) if not is_float(array.dtype)}

        def with_fixed_integers(arrays: Sequence[Any]) -> Any:
            with jax.ensure_compile_time_eval():
                return evaluate([jnp.asarray(fixed.get(n, a)) for n, a in enumerate(arrays)])

        specialised = plan.specialised.get(tuple(x.tobytes() for x in fixed.values()), Plan)
        self.trace(specialised, call, with_fixed_integers, inputs)
        if specialised.eager:
            raise Unavailable("it needs the values of its inputs, so it cannot be traced")
        return specialised

    @contextmanager
    def running_eagerly(self, plan: Plan, call: Call) -> Iterator[None]:
        first_look = plan.recorder is None
        if first_look:
            jax.clear_caches()  # With no jaxpr, nothing would tell that a trace was reused.
        self._interpreters.launched = plan.kernels
        try:
            with self._observing(plan, call.trace or first_look):
                yield
        finally:
            self._interpreters.launched = set()

    def _complete_recording(self, plan: Plan) -> bool:
        if plan.recorder is None:
            return True
        named = of_release(traced_code(plan.jaxpr), self._settings)
        return self._precedents.complete(plan.recorder, named)

    def _make_jaxpr(self, plan: Plan, call: Call, evaluate: Any, inputs: Sequence[Any]) -> None:
        with self._observing(plan, call.trace):
            plan.jaxpr, shapes = jax.make_jaxpr(evaluate, return_shape=True)(inputs)
        plan.structure = jax.tree_util.tree_structure(shapes)

    @contextmanager
    def _observing(self, plan: Plan, record: bool) -> Iterator[None]:
        if plan.second_choice != self._interpreters.second_choice:
            jax.clear_caches()
            self._interpreters.second_choice = plan.second_choice
        if not record:
            yield
            return
        plan.recorder = plan.recorder or NestingRecorder(self._settings)
        with plan.recorder.recording():
            yield
