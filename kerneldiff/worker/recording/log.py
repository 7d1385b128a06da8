"""Keeps each distinct call once, with the calls that it was made from."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from types import FrameType
from typing import Any

from . import arrays
from .arrays import Data
from .describing import Callee, Describer, Opaque, making_of, outline

OUTERMOST, BACKWARD = "", "backward"  # Callers that are no recorded call.
_MOST_FOR_ONE = 12  # A step counter or a free sequence length makes every call distinct.
_MOST_REFUSALS = 50  # Of a schedule, say, that takes a new number at each step.
_MOST_OUTLINES = 20_000
_PASSED_OVER: Data = {"callers": [OUTERMOST]}


class _Stack(threading.local):
    current: Data | None = None  # The recorded call that is running.
    muted = False  # Within a call that was recorded before.
    last: tuple[str, set[int]] | None = None  # The call that returned last, and its arrays' ids.


class CallLog:
    def __init__(self, is_own: Callable[[str], bool], limit: int, most_values: int) -> None:
        self.is_own, self.most_values = is_own, most_values
        self.on = True
        self.calls: dict[str, Data] = {}
        self.stack = _Stack()
        self.taps: Any = None  # Reads values out of a JAX program that is being traced.
        self._limit, self._kept = limit, 0
        self._test = ""
        self._known: dict[Hashable, Data | None] = {}  # None: it cannot be described.
        self._counts: Counter[tuple[str, str]] = Counter()
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._noted: set[tuple[str, str]] = set()

    def changed(self, call: Data) -> None:
        """The call is new, or more is known of it."""

    def repeated(self) -> None:
        """The job made a call that it has made before."""

    def stepped(self) -> None:
        """The job ended a step of training, or a compiled function that holds recorded calls."""

    def wants(self, module: str, qualname: str) -> bool:
        return True

    def begin(self, test: str) -> None:
        """What follows is recorded anew, and under this name."""
        self._test = test
        self._known.clear()
        self._counts.clear()

    def perform(self, call: Data, run: Callable[[], Any]) -> Any:
        return run()

    def observe(
        self, callee: Callee, owner: Any, args: Any, kwargs: Any, run: Callable[[], Any]
    ) -> Any:
        """`owner` is the object that is called, if it is no function."""
        stack = self.stack
        try:
            call, fresh = self._find(callee, owner, args, kwargs)
        except Exception:  # Nothing of ours may end the job.
            call, fresh = None, False
        if call is None:
            return run()
        if not fresh:
            stack.muted = True
            try:
                result = run()
            finally:
                stack.muted = False
            if stack.current is None:
                self.repeated()
            elif call is not _PASSED_OVER:
                stack.last = call["key"], {id(array) for _, array in _floats(result)}
            return result
        outer, stack.current, stack.last = stack.current, call, None
        try:
            result = self.perform(call, run)
        finally:
            stack.current = outer
        with contextlib.suppress(Exception):
            result = self._returned(call, result)
        return result

    def _find(self, callee: Callee, owner: Any, args: Any, kwargs: Any) -> tuple[Data | None, bool]:
        making = None if owner is None else making_of(owner)
        named = making.callee if making else callee
        place = named.module, named.qualname
        if not self.wants(*place) or self._refusals[place] >= _MOST_REFUSALS:
            return None, False
        if owner is not None and not (making and self.is_own(named.module)):
            self.note(callee)
            return None, False
        state = making and (making.outline, getattr(owner, "training", None))
        key = (
            callee.module,
            callee.qualname,
            state,
            outline(args),
            outline(kwargs) if kwargs else (),
        )
        call = self._known.get(key, _PASSED_OVER)
        unread = self.taps is not None and call and call.get("unread")
        if key in self._known and not unread:
            if call and OUTERMOST not in call["callers"] and call["callers"] != [BACKWARD]:
                self._note_caller(call)
            return call, False
        if not unread and self._counts[place] >= _MOST_FOR_ONE:
            return _PASSED_OVER, False
        if self._kept >= self._limit or len(self._known) >= _MOST_OUTLINES:
            self.on = False
            return None, False
        self._known[key] = None
        try:
            call = self._describe(callee, owner, args, kwargs)
        except Opaque:
            self._refusals[place] += 1
            self.note(named)
            raise
        call = self._known[key] = self.calls[call["key"]] = {
            **call,
            "callers": self.calls.get(call["key"], call)["callers"],
        }
        self._counts[place] += 1
        self._kept = sum("opaque" not in one for one in self.calls.values())
        self._note_caller(call)
        self.changed(call)
        return call, True

    def note(self, callee: Callee) -> None:
        """The job ran this code, so a report must not call it out of scope."""
        place = callee.module, callee.qualname
        if place in self._noted or self.stack.current or not self.wants(*place):
            return
        self._noted.add(place)
        if not self._in_backward():
            key, named = _digest(place), {"module": callee.module, "qualname": callee.qualname}
            self.calls[key] = {**named, "key": key, "opaque": True, "callers": [OUTERMOST]}
            self.changed(self.calls[key])

    def _describe(self, callee: Callee, owner: Any, args: Any, kwargs: Any) -> Data:
        seen: list[tuple[Data, Any, str]] = []

        def array(value: Any, framework: str) -> Data:
            seen.append((arrays.layout(value, framework), value, framework))
            return seen[-1][0]

        describer = Describer(self.is_own, array)
        making = None if owner is None else making_of(owner)
        named = making.callee if making else callee
        call: Data = {"module": named.module, "qualname": named.qualname, "test": self._test}
        call["arguments"] = describer.arguments(callee.named(args, kwargs))
        frameworks = {framework for _, _, framework in seen}
        if not frameworks:
            raise Opaque
        if making:
            call["construct_with"] = describer.arguments(named.named(making.args, making.kwargs))
            call["training"] = getattr(owner, "training", None) is True
            weights = owner.named_parameters() if hasattr(owner, "named_parameters") else ()
            call["weights"] = {name: arrays.layout(one, "torch") for name, one in weights}
        call["key"] = _digest(call)
        call["framework"] = min(frameworks - {"numpy"}, default="numpy")
        call |= {"custom_gradient": callee.custom_gradient, "callers": [], "gradients": {}}
        for described, value, framework in seen:
            described |= arrays.contents(value, framework, self.most_values)
            if framework == "jax" and "statistics" not in described:
                if self.taps is None:
                    call["unread"] = True
                else:
                    self.taps.read(value, described, call["key"])
        return call

    def _note_caller(self, call: Data) -> None:
        current = self.stack.current
        caller = current["key"] if current else BACKWARD if self._in_backward() else OUTERMOST
        if caller not in call["callers"]:
            call["callers"].append(caller)
            self.changed(call)

    def _in_backward(self) -> bool:
        """Whether a framework, and not the job, called the package's code that is running."""
        frame: FrameType | None = sys._getframe()
        inside = False
        while frame:
            module = str(frame.f_globals.get("__name__"))
            if self.is_own(module):
                inside = True
                if frame.f_code.co_name == "backward":
                    return True
            elif inside and module == "jax._src.custom_derivatives":
                return True
            frame = frame.f_back
        return False

    def _returned(self, call: Data, result: Any) -> Any:
        outputs = dict(_floats(result))
        ids, last = set(map(id, outputs.values())), self.stack.last
        if ids and last and ids <= last[1]:
            call["returns"] = last[0]
        for name, output in outputs.items():
            if getattr(output, "grad_fn", None) is not None:
                output.register_hook(self._gradient_hook(call, name))
        self.changed(call)
        if self.taps is not None and OUTERMOST in call["callers"]:
            result = self.taps.read_gradients(result, call)
        self.stack.last = call["key"], ids
        return result

    def _gradient_hook(self, call: Data, name: str) -> Callable[[Any], None]:
        def hook(gradient: Any) -> None:
            with contextlib.suppress(Exception):
                found = arrays.contents(gradient, "torch", self.most_values)
                call["gradients"][name] = arrays.layout(gradient, "torch") | found
                self.changed(call)

        return hook


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def _floats(result: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Named by their place in the result."""
    if arrays.framework_of(result):
        if "float" in str(result.dtype):
            yield name or "0", result
    elif isinstance(result, (tuple, list, dict)) and name.count(".") < 2:
        for key, item in result.items() if isinstance(result, dict) else enumerate(result):
            yield from _floats(item, f"{name}.{key}".lstrip("."))
