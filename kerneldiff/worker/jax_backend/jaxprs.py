"""Reading jaxprs, in the same way from jax 0.4.23 on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
from jax._src import core

from ..settings import WorkerSettings
from ..tracing import SourceLine, step_at

TRACER = "trace_to_jaxpr"  # How the names begin of the functions that start a trace.


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A closed or an open jaxpr, as an open one and its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def is_jaxpr(value: Any) -> bool:
    return hasattr(value, "eqns")


def inner_jaxprs(params: Mapping[str, Any]) -> Iterator[Any]:
    for value in params.values():
        yield from filter(is_jaxpr, value if isinstance(value, (tuple, list)) else [value])


def equations(
    jaxpr: Any, inside: Callable[[Any], Iterable[Any]] = lambda one: inner_jaxprs(one.params)
) -> Iterator[Any]:
    """At every depth; those of a shared jaxpr once."""
    waiting, seen = [jaxpr], set()
    while waiting:
        for equation in waiting.pop().eqns:
            yield equation
            for inner in inside(equation):
                if id(inner) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)


def bind(primitive: Any, operands: Sequence[Any], params: Mapping[str, Any]) -> list[Any]:
    prepared = primitive.get_bind_params(dict(params))
    functions, keywords = prepared if isinstance(prepared, tuple) else ((), prepared)
    result = primitive.bind(*functions, *operands, **keywords)
    return list(result) if primitive.multiple_results else [result]


def is_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal)


def is_float(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.numpy.floating))


def stack_of(equation: Any) -> Iterator[tuple[str, int]]:
    """File and line, innermost first, within the function that was being traced.

    Frames beyond it are those of its first caller, since traces are cached.
    """
    traceback = equation.source_info.traceback
    for frame in traceback.frames if traceback is not None else ():
        if frame.function_name.startswith(TRACER):
            return
        yield frame.file_name, frame.line_num


def steps_in(found: Iterable[Any], settings: WorkerSettings) -> set[SourceLine]:
    """The release's part of what `stack_of` gives for these equations."""
    tracebacks = {id(one.source_info.traceback): one.source_info.traceback for one in found}
    steps = set()
    for traceback in tracebacks.values():
        for code, offset in zip(*traceback.raw_frames(), strict=True) if traceback else ():
            if code.co_name.startswith(TRACER):
                break
            if code.co_filename.startswith(settings.prefixes):
                steps.add(step_at(code, traceback.code_addr2line(code, offset)))
    return steps
