"""Starts recording in one process of a user's job. Each process writes a file of its own."""

from __future__ import annotations

import contextlib
import json
import os
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from .arrays import Data
from .log import CallLog
from .wrapping import Watcher


class _FileLog(CallLog):
    """Writes at once, since a job may be killed, and its children may end without cleaning up."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._folder = Path(plan["folder"])
        self._order: dict[str, int] = {}
        self._modules: dict[str, tuple[str, str]] = {}
        for package in plan["packages"]:
            self._modules |= _modules_of(package)
        super().__init__(self._is_own, plan["limit"], plan["most_values"])

    def _is_own(self, module: str) -> bool:
        return module.partition(".")[0] in self._modules

    def changed(self, call: Data) -> None:
        package, version = self._modules[call["module"].partition(".")[0]]
        order = self._order.setdefault(call["key"], len(self._order))
        path = self._folder / f"{order:06}-{os.getpid()}.json"
        with contextlib.suppress(OSError, RuntimeError):
            draft = path.with_suffix(".draft")
            draft.write_text(json.dumps({**call, "package": package, "version": version}))
            draft.replace(path)


def _modules_of(package: str) -> dict[str, tuple[str, str]]:
    """The top-level modules of a distribution. A name that is none is taken for a module's."""
    names, version = {re.sub(r"[-.]", "_", package)}, ""
    with contextlib.suppress(metadata.PackageNotFoundError):
        found = metadata.distribution(package)
        version = found.version
        names |= set((found.read_text("top_level.txt") or "").split())
        paths = (line.partition(",")[0] for line in (found.read_text("RECORD") or "").splitlines())
        names |= {p.partition("/")[0].removesuffix(".py") for p in paths if p.endswith(".py")}
    return dict.fromkeys(filter(str.isidentifier, names), (package, version))


def start(plan: dict[str, Any]) -> None:
    Watcher(_FileLog(plan)).install()
