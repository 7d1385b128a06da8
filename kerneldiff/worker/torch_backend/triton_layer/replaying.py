"""Triton's rules take far longer than the arithmetic, so each form of call goes through them once.

What they asked of the builder is written down, and later calls of that form repeat only that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import triton.language as tl

from .blocks import Block, block
from .builder import Builder

Function = Callable[..., Any]
_MOST_FORMS = 4096
_LAUNCH_FACTS = ("create_get_program_id", "create_get_num_programs")


def replayed(function: Function, semantic: Any) -> Function:
    """For a function that does the same whatever its tensors hold."""
    builder = semantic.builder
    replays: dict[tuple[Any, ...], Function] = {}

    def call(*args: Any, **kwargs: Any) -> Any:
        if semantic.builder is not builder:
            return function(*args, **kwargs)  # Part of a call that is being written down.
        given = (*args, *kwargs.values()) if kwargs else args
        try:
            form = (builder.session.wide, *kwargs, *map(_form, given))
        except _Formless:
            return function(*args, **kwargs)
        if replay := replays.get(form):
            return replay(*given)
        tape = _Tape(builder, semantic)
        inputs = [tape.follow(value, f"a{place}") for place, value in enumerate(given)]
        named = dict(zip(kwargs, inputs[len(args) :], strict=True))
        result = tape.run(lambda: function(*inputs[: len(args)], **named))
        if len(replays) < _MOST_FORMS:
            replays[form] = tape.as_function(len(given), result)
        return result

    return call


class _Formless(Exception):
    pass


def _form(value: Any) -> Any:
    if isinstance(value, Block):
        return value.__class__, value.data.shape[1:]
    return _constant_form(value)


def _constant_form(value: Any) -> Any:
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is tl.dtype:
        return kind, value.name
    if kind is float or kind is bool:
        return kind, repr(value)
    if kind is tl.constexpr:
        return kind, _constant_form(value.value)
    if kind is list or kind is tuple or kind is tl.core.tuple:
        return kind, *map(_constant_form, value)
    raise _Formless


class _Tape:
    """Stands in for the builder."""

    def __init__(self, builder: Builder, semantic: Any) -> None:
        self._builder, self._semantic = builder, semantic
        self._variables: dict[int, tuple[str, Block]] = {}  # By the identity of their arrays.
        self._constants: dict[str, Any] = {}
        self._steps: list[str] = []

    def follow(self, value: Any, name: str) -> Any:
        if isinstance(value, tuple) and value and isinstance(value[0], Block):
            if name.startswith("v"):
                return tuple(self.follow(item, f"{name}[{n}]") for n, item in enumerate(value))
        elif isinstance(value, Block):
            value = block(value.data.view(), value.dtype, value.padding)
            self._variables[id(value.data)] = name, value
        return value

    def run(self, function: Callable[[], Any]) -> Any:
        return self._through(self, function)

    def as_function(self, count: int, result: Any) -> Function:
        parameters = ", ".join(f"a{place}" for place in range(count))
        body = [*self._steps, f"return {self._spelled(result)}"]
        exec("\n ".join([f"def replay({parameters}):", *body]), self._constants)
        return self._constants["replay"]  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._builder, name)
        if not callable(member):
            return member

        def step(*args: Any) -> Any:
            result = self._through(self._builder, lambda: member(*args))
            if name not in _LAUNCH_FACTS and not self._varies(args):
                return result
            variable, spelled = f"v{len(self._steps)}", ", ".join(map(self._spelled, args))
            self._steps.append(f"{variable} = {self._spelled(member)}({spelled})")
            return self.follow(result, variable)

        return step

    def _through(self, builder: Any, function: Callable[[], Any]) -> Any:
        before = self._semantic.builder, self._builder.careful
        self._semantic.builder, self._builder.careful = builder, True
        try:
            return function()
        finally:
            self._semantic.builder, self._builder.careful = before

    def _varies(self, value: Any) -> bool:
        if isinstance(value, Block):
            return id(value.data) in self._variables
        return isinstance(value, (list, tuple, tl.core.tuple)) and any(map(self._varies, value))

    def _spelled(self, value: Any) -> str:
        if not self._varies(value):
            self._constants[name := f"c{len(self._constants)}"] = value
            return name
        if isinstance(value, Block):
            return self._variables[id(value.data)][0]
        return f"({', '.join(map(self._spelled, value))},)"
