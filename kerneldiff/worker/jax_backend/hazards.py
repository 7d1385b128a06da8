"""Finds the lines where finite numbers overflow, whether or not the output shows it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..hazard_sites import hazard_at, mask_bound
from ..protocol import Overflow
from ..settings import WorkerSettings
from .jaxprs import is_float, opened, stack_of
from .programs import Program, Recent
from .reinterpret import Reinterpreter, Values

_GROWING = frozenset({"exp", "exp2", "expm1", "sinh", "cosh", "square", "integer_pow", "pow"})
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "convert_element_type"})
_GATHERING = frozenset(
    {"dot_general", "conv_general_dilated", "reduce_sum", "reduce_prod", "cumsum", "cumprod"}
)
# When the release is JAX itself, these frames lie between its functions and an operation.
_MACHINERY = re.compile(r"jax/_src/(\w+\.py|(lax|interpreters|state|pallas|numpy)/)")
_LIBRARY = re.compile(r"jax/_src/(nn|scipy)/")  # What these do inside is not the release's affair.
_MOST_SITES = 1024


def watched(
    closed: Any, inputs: Sequence[Any], executables: Recent[Any], settings: WorkerSettings
) -> Callable[[Sequence[Any]], tuple[Overflow, ...]]:
    watcher = _Watcher(settings)

    def flags(constants: Values, arguments: Values) -> Values:
        watcher.state = jnp.zeros(_MOST_SITES, jnp.int8)
        watcher.run(closed, arguments, constants)
        return [watcher.state]

    program = Program(flags, opened(closed)[1], inputs, executables)

    def find(inputs: Sequence[Any]) -> tuple[Overflow, ...]:
        raised = program.run(inputs)[0]
        by_line: dict[tuple[str, int], Overflow] = {}
        for site, flag in zip(watcher.sites, raised, strict=False):
            if flag:
                by_line.setdefault((site.path, site.line), site)
        return tuple(by_line[line] for line in sorted(by_line))

    return find


class _Watcher(Reinterpreter):
    def __init__(self, settings: WorkerSettings) -> None:
        super().__init__()
        self._settings = settings
        self.sites: dict[Overflow, int] = {}

    def constant(self, value: Any, aval: Any) -> Any:
        return np.asarray(value, aval.dtype) if isinstance(value, (int, float)) else value

    def operation(self, equation: Any, operands: Values) -> Values:
        results = super().operation(equation, operands)
        if _can_overflow(equation) and (site := self._site(equation)):
            place = self.sites.setdefault(site, len(self.sites))
            floats = [operand for operand in operands if is_float(operand.dtype)]
            self.state = _flagged(site.operation, self.state, np.int32(place), floats, results[0])
        return results

    def _site(self, equation: Any) -> Overflow | None:
        frames = [at for holder in (equation, *reversed(self.enclosing)) for at in stack_of(holder)]
        lines = []
        for filename, line in frames:
            if (path := self._settings.relative(filename)) and not _MACHINERY.match(path):
                lines.append((path, line))
            elif not lines and _LIBRARY.search(filename):
                return None
        return hazard_at(lines, equation.primitive.name, self._settings)


def _can_overflow(equation: Any) -> bool:
    name = equation.primitive.name
    if name not in _GROWING | _ARITHMETIC | _GATHERING:
        return False
    source, result = equation.invars[0].aval.dtype, equation.outvars[0].aval.dtype
    if not (is_float(source) and is_float(result)):
        return False
    return name != "convert_element_type" or float(jnp.finfo(source).max) > float(
        jnp.finfo(result).max
    )


@functools.partial(jax.jit, static_argnums=0)  # Traced once for each shape, not for each use.
def _flagged(name: str, flags: Any, place: Any, operands: Values, result: Any) -> Any:
    here = jnp.arange(_MOST_SITES) == place
    return flags | (here & _overflowed(name, operands, result)).astype(flags.dtype)


def _overflowed(name: str, operands: Values, result: Any) -> Any:
    broken = ~jnp.isfinite(result)
    if name in _GATHERING:
        sound = [jnp.all(jnp.isfinite(x) & ~_is_mask(x)) for x in operands]
        return functools.reduce(jnp.logical_and, sound, jnp.any(broken))
    for operand in operands:
        broken &= jnp.isfinite(operand)
        if name in _ARITHMETIC:  # A mask that reaches minus infinity still does its job.
            broken &= ~(_is_mask(operand) & (result < 0))
    # A pole, such as 1/0, and a root of a negative number are not overflows.
    if name == "div":
        broken &= operands[1] != 0
    elif name in ("pow", "integer_pow"):
        broken &= (operands[0] != 0) & jnp.isinf(result)
    return jnp.any(broken)


def _is_mask(x: Any) -> Any:
    return x <= mask_bound(float(jnp.finfo(x.dtype).max))
