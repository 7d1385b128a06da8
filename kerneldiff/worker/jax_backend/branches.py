"""JAX traces every branch. Which lines run whatever the values, and which do with given ones?"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp

from ..settings import WorkerSettings
from ..tracing import SourceLine
from .jaxprs import equations, inner_jaxprs, opened, steps_in
from .programs import Program, Recent
from .recording import Visit
from .reinterpret import Reinterpreter, Values

_MOST_BRANCHES = 1024  # Later ones are taken not to have run.


def named_steps(jaxpr: Any, settings: WorkerSettings) -> tuple[set[SourceLine], set[SourceLine]]:
    """The lines that made an equation, and those of them that no value can bypass."""
    named = steps_in(equations(jaxpr), settings)
    return named, steps_in(equations(jaxpr, _always_entered), settings)


def that_ran(visits: set[Visit], named: set[SourceLine], live: set[SourceLine]) -> set[SourceLine]:
    """A line that made no equation shares the fate of its function, and of its branch."""
    entered = {step.owner for step in live}
    bypassed = {step.owner for step in named} - entered
    return live | {
        step
        for step, guard in visits
        if step not in named and step.owner not in bypassed and (guard is None or guard in entered)
    }


def _always_entered(equation: Any) -> Iterator[Any]:
    name, params = equation.primitive.name, equation.params
    if name == "while":
        yield params["cond_jaxpr"]
    elif name != "cond" and not (name == "scan" and params["length"] == 0):
        yield from inner_jaxprs(params)


def followed(
    closed: Any, inputs: Sequence[Any], executables: Recent[Any], settings: WorkerSettings
) -> Callable[[Sequence[Any]], set[SourceLine]]:
    follower = _Follower(settings)

    def flags(constants: Values, arguments: Values) -> Values:
        follower.state = jnp.zeros(_MOST_BRANCHES, jnp.int8)
        follower.run(closed, arguments, constants)
        return [follower.state]

    program = Program(flags, opened(closed)[1], inputs, executables)

    def find(inputs: Sequence[Any]) -> set[SourceLine]:
        raised = zip(follower.bodies, program.run(inputs)[0], strict=False)
        return {step for steps, flag in raised if flag for step in steps}

    return find


class _Follower(Reinterpreter):
    def __init__(self, settings: WorkerSettings) -> None:
        super().__init__()
        self._settings = settings
        self.bodies: dict[frozenset[SourceLine], int] = {}

    def _carrying(self, state: Any, jaxpr: Any, arguments: Values) -> tuple[Any, list[Any]]:
        if steps := frozenset(steps_in(equations(jaxpr, _always_entered), self._settings)):
            here = jnp.arange(_MOST_BRANCHES) == self.bodies.setdefault(steps, len(self.bodies))
            state = state | here.astype(state.dtype)
        return super()._carrying(state, jaxpr, arguments)
