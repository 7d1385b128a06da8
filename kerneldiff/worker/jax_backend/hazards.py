"""Finds the lines where finite numbers overflow, whether or not the output shows it."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..protocol import Overflow
from ..settings import Settings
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
_MOST_SITES = 1024
_MASK = 1e9  # No logit is this negative unless it stands for minus infinity.


def watched(
    closed: Any, inputs: Sequence[Any], executables: Recent[Any], settings: Settings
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
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self.sites: dict[Overflow, int] = {}

    def constant(self, value: Any, aval: Any) -> Any:
        return np.asarray(value, aval.dtype) if isinstance(value, (int, float)) else value

    def operation(self, equation: Any, operands: Values) -> Values:
        results = super().operation(equation, operands)
        if _can_overflow(equation) and (site := self._site(equation)):
            place = self.sites.setdefault(site, len(self.sites))
            overflowed = _overflowed(equation.primitive.name, operands, results[0])
            self.state |= (overflowed & (jnp.arange(_MOST_SITES) == place)).astype(jnp.int8)
        return results

    def _site(self, equation: Any) -> Overflow | None:
        """The release's innermost line, or its caller if that only wraps the operation."""
        lines = (
            (path, line)
            for holder in (equation, *reversed(self.enclosing))
            for filename, line in stack_of(holder)
            if (path := self._settings.relative(filename)) and not _MACHINERY.match(path)
        )
        inner = next(lines, None)
        if inner is None:
            return None
        wraps = inner[1] in _wrapper_lines(Path(self._settings.root, inner[0]))
        return Overflow(*(next(lines, inner) if wraps else inner), equation.primitive.name)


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


def _overflowed(name: str, operands: Values, result: Any) -> Any:
    operands = [jnp.asarray(x) for x in operands if is_float(x.dtype)]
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
    return x <= -min(_MASK, 0.9 * float(jnp.finfo(x.dtype).max))


@functools.cache
def _wrapper_lines(file: Path) -> frozenset[int]:
    """The lines of short functions of one argument, such as a shared `exp`."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return frozenset()
    return frozenset(
        line
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and len(node.args.posonlyargs + node.args.args) - len(node.args.defaults) == 1
        and len(node.body) - (ast.get_docstring(node) is not None) <= 2
        and not any(isinstance(part, (ast.BinOp, ast.Compare)) for part in ast.walk(node))
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    )
