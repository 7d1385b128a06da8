"""Traces a call once for each shape, and notes which lines and kernels that took."""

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
from ..tracing import SourceLine, steps_of, with_lines
from ..values import take_apart
from .branches import named_steps, that_ran
from .jaxprs import is_float
from .limits import needs_values
from .matmuls import bits_asked_for
from .pallas import Interpreters, PallasLaunch
from .programs import Recent
from .recording import EarlierTraces, NestingRecorder, Visit, is_jax_itself
from .triton_calls import triton_code

_MODES = ("float64", "hazards", "trace", "branches", "lower_only", "lines_only")
_PLAIN: dict[str, Any] = {**dict.fromkeys(_MODES, False), "sought": ()}


@dataclasses.dataclass
class Plan:
    """What is known of the calls that differ only in their tensors' contents."""

    jaxpr: Any = None
    structure: Any = None
    eager: bool = False
    chip: str = ""  # What a wrapper had to be told before it would launch its kernel.
    second_choice: bool = False
    failed: Outcome | None = None
    visits: set[Visit] = dataclasses.field(default_factory=set)  # Of the latest run, if eager.
    named: set[SourceLine] = dataclasses.field(
        default_factory=set
    )  # The lines that made an equation.
    live: set[SourceLine] = dataclasses.field(
        default_factory=set
    )  # Those of them outside branches.
    compiled: set[SourceLine] = dataclasses.field(default_factory=set)  # Of Triton kernels.
    traced_from: dict[SourceLine | None, set[Visit]] | None = None  # By earlier eager runs.
    kernels: set[PallasLaunch] = dataclasses.field(default_factory=set)
    variants: dict[str, Any] = dataclasses.field(default_factory=dict)
    specialised: Recent[Plan] = dataclasses.field(default_factory=Recent)

    def variant(self, name: str, make: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self.variants:
            self.variants[name] = make(self.jaxpr, *arguments)
        return self.variants[name]

    def matmul_bits(self, chip: str) -> int:
        if self.jaxpr is None:
            return bits_asked_for(None, chip)
        return int(self.variant("matmul bits", bits_asked_for, chip))

    def with_lines(
        self, outcome: Outcome, taken: set[SourceLine], settings: WorkerSettings
    ) -> Outcome:
        ran = that_ran(self.visits, self.named, self.live | (taken & self.named))
        seen = self.named.union(self.compiled, (step for step, _ in self.visits))
        return with_lines(outcome, ran, seen - ran, settings)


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
        same = dataclasses.replace(call, **_PLAIN)
        return self._known.get(take_apart(same, tensors), Plan), tensors

    def trace(self, plan: Plan, evaluate: Any, inputs: Sequence[Any]) -> None:
        """Gives the plan a jaxpr, or marks it as eager."""
        if plan.eager or plan.jaxpr is not None:
            return
        try:
            self._make_jaxpr(plan, evaluate, inputs)
            visits = self._precedents.completed(plan.visits, plan.named)
            if visits is None and not is_jax_itself(self._settings):
                jax.clear_caches()
                self._make_jaxpr(plan, evaluate, inputs)
            plan.visits = visits or plan.visits
        except Exception as error:
            if not needs_values(error):
                raise
            plan.eager = True
            return
        plan.kernels = self._interpreters.kernels_in(plan.jaxpr)
        if PallasLaunch("triton", False) in plan.kernels:
            plan.compiled = steps_of(triton_code(plan.jaxpr))

    def traced_somehow(self, plan: Plan, evaluate: Any, inputs: list[Any]) -> Plan:
        """Code that needs values often needs only lengths and indices, so fix those."""
        if not plan.eager:
            return plan
        fixed = {n: array for n, array in enumerate(inputs) if not is_float(array.dtype)}

        def with_fixed_integers(arrays: Sequence[Any]) -> Any:
            with jax.ensure_compile_time_eval():
                return evaluate([jnp.asarray(fixed.get(n, a)) for n, a in enumerate(arrays)])

        specialised = plan.specialised.get(tuple(x.tobytes() for x in fixed.values()), Plan)
        self.trace(specialised, with_fixed_integers, inputs)
        if specialised.eager:
            raise Unavailable("it needs the values of its inputs, so it cannot be traced")
        return specialised

    @contextmanager
    def running_eagerly(self, plan: Plan) -> Iterator[None]:
        """With no jaxpr, a line that runs again is taken to reuse the traces that it once began."""
        if plan.traced_from is None:
            jax.clear_caches()
            plan.traced_from = {}
        self._interpreters.launched = plan.kernels
        try:
            with self._observing(plan) as recorder:
                yield
        finally:
            self._interpreters.launched = set()
        for caller, visits in recorder.traced_from.items():
            plan.traced_from.setdefault(caller, set()).update(visits)
        for caller in {None, *(step for step, guard in plan.visits if guard is None)}:
            plan.visits |= plan.traced_from.get(caller, set())

    def _make_jaxpr(self, plan: Plan, evaluate: Any, inputs: Sequence[Any]) -> None:
        with self._observing(plan):
            plan.jaxpr, shapes = jax.make_jaxpr(evaluate, return_shape=True)(inputs)
        plan.structure = jax.tree_util.tree_structure(shapes)
        plan.named, plan.live = named_steps(plan.jaxpr, self._settings)

    @contextmanager
    def _observing(self, plan: Plan) -> Iterator[NestingRecorder]:
        """Records whether asked to or not, since a later call may reuse what this one traces."""
        if plan.second_choice != self._interpreters.second_choice:
            jax.clear_caches()
            self._interpreters.second_choice = plan.second_choice
        recorder = NestingRecorder(self._settings)
        plan.visits = recorder.visits
        try:
            with recorder.recording():
                yield recorder
        finally:
            self._precedents.learn(recorder)
