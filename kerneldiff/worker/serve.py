"""The worker's loop: reads calls, writes outcomes."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from dataclasses import replace
from typing import Any

from . import wire
from .failures import describe, failure
from .frames import receive, send
from .libraries import LibraryWatch
from .protocol import Outcome
from .renames import allow_moves
from .settings import WorkerSettings
from .tracing import remember_cached_lines

_RARELY = (50_000, 20, 20)  # By default a tenth of the time of tracing goes on collecting garbage.


def serve(plan: dict[str, Any]) -> None:
    """Say whether the framework started, then answer each call with (outcome, spent)."""
    for descriptor in plan["pipes"]:
        os.set_inheritable(descriptor, False)
    calls, outcomes = os.fdopen(plan["pipes"][0], "rb"), os.fdopen(plan["pipes"][1], "wb")
    roots = tuple(plan["import_roots"])
    settings = WorkerSettings(
        plan["root"], roots, plan["device"], plan["numerics"], plan["scratch"], plan["binaries"]
    )
    allow_moves(settings.scratch)
    sys.path[:0] = roots
    remember_cached_lines(settings)

    gc.disable()  # An import makes many objects and little garbage.
    try:
        module = importlib.import_module(f".{plan['framework']}_backend.backend", __package__)
        backend = module.Backend(settings)
    except BaseException as error:
        outcome = replace(failure(error, settings), status="unavailable")
        send(outcomes, wire.encode((outcome, True)))
        os._exit(0)
    gc.freeze()
    gc.set_threshold(*_RARELY)
    gc.enable()
    send(outcomes, wire.encode((Outcome("ok"), False)))

    libraries = LibraryWatch(settings) if plan["has_binaries"] else None
    while (message := receive(calls)) is not None:
        try:
            call = wire.decode(message)
            os.environ.update(call.environment)  # A worker is only ever given one set of them.
            run = backend.execute
            outcome = libraries.execute(run, call) if libraries else run(call)
        except BaseException as error:
            outcome = failure(error, settings)
        send(outcomes, _reply(outcome, bool(getattr(backend, "spent", False)), settings))
    os._exit(0)


def _reply(outcome: Outcome, spent: bool, settings: WorkerSettings) -> bytes:
    try:
        return wire.encode((outcome, spent))
    except (TypeError, RecursionError, MemoryError) as error:
        why = f"its result is not plain data: {describe(error, settings)}"
        return wire.encode((Outcome("unavailable", why), spent))
