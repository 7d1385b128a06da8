"""What both frameworks need to know of a Triton kernel. Importing this does not import Triton."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Iterable
from types import CodeType, ModuleType
from typing import Any


def pinned_config(configs: Iterable[Any]) -> Any:
    """The autotune config with the smallest tiles, however a release orders its list."""
    return min(configs, key=_size)


def compiled_code(kernel: Any) -> frozenset[CodeType]:
    """A kernel and every helper that it names. They are compiled, so no tracer sees them run."""
    while not _is_jitted(kernel):
        if (kernel := getattr(kernel, "fn", None)) is None:  # Inside autotuning or heuristics.
            return frozenset()
    return _reach(kernel.fn, kernel.src)


def _size(config: Any) -> tuple[Any, ...]:
    tiles = math.prod(max(value, 1) for value in config.kwargs.values() if isinstance(value, int))
    # With more warps each thread has less code, which compiles a third sooner.
    return tiles, abs(config.num_warps - 8), config.num_stages, str(sorted(config.kwargs.items()))


def _is_jitted(value: Any) -> bool:
    return any(kind.__name__ == "JITFunction" for kind in type(value).__mro__)


@functools.cache
def _reach(function: Any, source: str) -> frozenset[CodeType]:
    found, waiting = {function.__code__}, [(function, source)]
    while waiting:
        function, source = waiting.pop()
        for node in ast.walk(ast.parse(source)):
            helper = _named(node, function.__globals__)
            if _is_jitted(helper) and helper.fn.__code__ not in found:
                found.add(helper.fn.__code__)
                waiting.append((helper.fn, helper.src))
    return frozenset(found)


def _named(node: ast.AST, names: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        owner = _named(node.value, names)
        return vars(owner).get(node.attr) if isinstance(owner, ModuleType) else None
    return names.get(node.id) if isinstance(node, ast.Name) else None
