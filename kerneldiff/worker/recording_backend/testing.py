"""Runs a few of a package's tests, each only as far as the calls that it is read for."""

from __future__ import annotations

import contextlib
import gc
import math
import os
import random
import re
import resource
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from ..failures import describe
from ..recording.arrays import Data
from ..recording.log import CallLog
from ..recording.wrapping import Watcher
from ..settings import WorkerSettings
from ..stand_ins import forget_uses
from .workload import Enough, OutOfTime, time_limit

_CPU_SECONDS = 8.0  # For one test. Only a very large or slow one comes near it.
_MOST_MEMORY = 3 << 29


class TestLog(CallLog):
    """No kernel runs: a test's sizes are meant for a device."""

    def __init__(self, is_own: Callable[[str], bool], limit: int, given: Mapping[str, Any]) -> None:
        self.test_modules: set[str] = set()
        super().__init__(
            lambda module: is_own(module) or module in self.test_modules,
            limit,
            given["most_values"],
        )
        self._wanted = frozenset(given["wanted"])
        self._plain = re.compile(given["references"])
        self.sparing: Callable[[], Any] = contextlib.nullcontext
        self.begin("")

    def begin(self, test: str) -> None:
        super().begin(test)
        self._met_kernel = False
        self._depth = 0
        self._spoiled = False  # Work was skipped, so what it should have written is not there.
        self.stack.muted = not test

    def changed(self, call: Data) -> None:
        """Values are most of a recording's size, so those that no replay would use are dropped."""
        is_kernel = f"{call['module']}.{call['qualname']}" in self._wanted
        for one in call.get("gradients", {}).values():
            one.pop("values", None)
        for one in call.get("arguments", {}).values():
            if isinstance(one, dict) and "values" in one and "statistics" in one:
                is_cut = "float" in one["dtype"] and one["values"]["shape"] != one["shape"]
                if is_cut or not is_kernel:
                    del one["values"]

    def spoil(self) -> None:
        self._spoiled = True

    def wants(self, module: str, qualname: str) -> bool:
        if f"{module}.{qualname}" in self._wanted:
            return not (self._depth and self._spoiled)
        return not self._depth and (module in self.test_modules or self._is_plain(module, qualname))

    def _is_plain(self, module: str, qualname: str) -> bool:
        return bool(self._plain.search(f"{module.partition('.')[2]}.{qualname}"))

    def perform(self, call: Data, run: Callable[[], Any]) -> Any:
        """A test has told all once it has called a kernel and then the package's reference."""
        is_kernel = f"{call['module']}.{call['qualname']}" in self._wanted
        if self._depth:
            return run()
        if not is_kernel:
            if self._met_kernel and call["module"] not in self.test_modules:
                raise Enough
            # A test's other helpers may be making the kernel's inputs.
            is_plain = self._is_plain(call["module"], call["qualname"])
            with self.sparing() if is_plain else contextlib.nullcontext():
                return run()
        self._met_kernel = True
        self._depth += 1
        try:
            with self.sparing():
                return _zeros_like_result(run) if call["framework"] == "jax" else run()
        finally:
            self._depth -= 1


def _zeros_like_result(run: Callable[[], Any]) -> Any:
    jax = sys.modules["jax"]
    shapes = jax.eval_shape(run)
    return jax.tree_util.tree_map(lambda one: np.zeros(one.shape, one.dtype), shapes)


class _Plugin:
    def __init__(
        self, given: Mapping[str, Any], settings: WorkerSettings, log: TestLog, watcher: Watcher
    ) -> None:
        self.notes: list[str] = []
        self._tests: dict[str, int] = given["tests"]
        self._deadline = time.monotonic() + given["seconds"]
        self._settings, self._log, self._watcher = settings, log, watcher

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            why = str(report.longrepr).strip().rpartition("\n")[2].removeprefix("E").strip()
            why = describe(Exception(why), self._settings).removeprefix("Exception: ")
            self.notes.append(f"{report.nodeid} could not be collected: {why}")

    @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator, unused-ignore]
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        groups = defaultdict(list)
        for item in items:
            if hasattr(item, "function"):
                groups[f"{item.nodeid.partition('::')[0]}::{_written_name(item)}"].append(item)
        items[:] = [
            item for test, most in self._tests.items() for item in _varied(groups[test], most)
        ]
        for item in items:
            self._log.test_modules.add(item.module.__name__)
            self._watcher.wrap(item.module, lambda name: not name.lower().startswith("test"))

    def pytest_runtest_logfinish(self) -> None:
        if time.monotonic() > self._deadline:
            self.notes.append("some were left out, for lack of time")
            pytest.exit("out of time")

    @pytest.hookimpl(wrapper=True)  # type: ignore[untyped-decorator, unused-ignore]
    def pytest_runtest_call(self, item: Any) -> Generator[None, None, None]:
        random.seed(0)
        np.random.seed(0)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(0)
        self._log.begin(item.nodeid)
        # Its assertions fail, since no kernel ran.
        with (
            contextlib.suppress(Exception, Enough, OutOfTime, pytest.fail.Exception),
            _memory_limit() if self._settings.device == "cpu" else contextlib.nullcontext(),
            time_limit(_CPU_SECONDS, signal.ITIMER_PROF, signal.SIGPROF),
        ):
            yield
        self._log.begin("")


@contextlib.contextmanager
def _memory_limit() -> Iterator[None]:
    """A test that asks for more then fails by itself, and does not take the others with it."""
    before = _held()
    resource.setrlimit(resource.RLIMIT_DATA, (before + _MOST_MEMORY, resource.RLIM_INFINITY))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
        if _held() - before > _MOST_MEMORY // 8:
            gc.collect()


def _held() -> int:
    return int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()


def _written_name(item: Any) -> str:
    """Without the suffix that absl's and unittest's parameters give it."""
    return str(getattr(item.function, "__name__", item.originalname))


def _varied(items: list[Any], most: int) -> list[Any]:
    """The smallest, and then each time the one that sets the most parameters anew."""

    def settings(item: Any) -> dict[str, Any]:
        return dict(item.callspec.params) if hasattr(item, "callspec") else {}

    def size(item: Any) -> int:
        values = [v if isinstance(v, (tuple, list)) else [v] for v in settings(item).values()]
        return math.prod(n for group in values for n in group if type(n) is int and n > 0)

    def traits(item: Any) -> set[tuple[str, str]]:
        plain = {k: re.sub(" at 0x.*", "", repr(v)) for k, v in settings(item).items()}
        return set(plain.items()) or {("", item.name)}

    left, seen = sorted(items, key=size), set[tuple[str, str]]()
    chosen: list[Any] = []
    while left and len(chosen) < most:
        chosen.append(max(left, key=lambda item: len(traits(item) - seen)))
        seen |= traits(chosen[-1])
        left.remove(chosen[-1])
    return chosen


def run_tests(
    given: Mapping[str, Any], settings: WorkerSettings, log: TestLog, watcher: Watcher
) -> list[str]:
    if "triton.runtime.jit" in sys.modules:
        sys.modules["triton.runtime.jit"].JITFunction.run = lambda *args, **kwargs: log.spoil()
    if given["framework"] == "torch":
        from .sparing import WithoutLargeProducts, skip_long_backward_passes

        skip_long_backward_passes()
        log.sparing = lambda: WithoutLargeProducts(log.spoil)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if flags := sys.modules.get("absl.flags"):
        flags.FLAGS.mark_as_parsed()
    files = dict.fromkeys(test.partition("::")[0] for test in given["tests"])
    plugin = _Plugin(given, settings, log, watcher)
    status = pytest.main(
        [
            *(str(Path(settings.root, file)) for file in files),
            *("-c", os.devnull, "--rootdir", settings.root, "--confcutdir", settings.root),
            *("-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:warnings"),
            *("--assert=plain", "--capture=no", "--tb=line", "--continue-on-collection-errors"),
        ],
        [plugin],
    )
    forget_uses(since=0)
    if status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
        plugin.notes.append("pytest did not start on them, perhaps for their conftest.py")
    return plugin.notes
