"""Adjusts a module as soon as it is imported, so that nobody pays for importing it early."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Adjustment = Callable[[ModuleType], None]


class _ImportWatcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Adjustment]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        specs = (f.find_spec(name, path, target) for f in sys.meta_path if f is not self)
        spec = next((found for found in specs if found is not None), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adjust(module: ModuleType) -> None:
            execute(module)
            for adjust in self.waiting.pop(module.__name__, ()):
                adjust(module)

        spec.loader.exec_module = execute_and_adjust  # type: ignore[method-assign]
        return spec


_watcher = _ImportWatcher()


def when_imported(name: str, adjust: Adjustment) -> None:
    if name in sys.modules:
        adjust(sys.modules[name])
        return
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.waiting.setdefault(name, []).append(adjust)
