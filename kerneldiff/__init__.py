"""Find which release of a kernel package changed the numbers, and which line did it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kerneldiff.api import (
        CouldNotCheck,
        InputError,
        KerneldiffError,
        Report,
        audit,
        blame,
        cache,
        check,
        diff,
        exit_code,
        history,
        init_watch,
        load,
        locate,
        prune_cache,
        record,
        render,
        rules,
        watch,
    )

__all__ = [
    "CouldNotCheck",
    "InputError",
    "KerneldiffError",
    "Report",
    "audit",
    "blame",
    "cache",
    "check",
    "diff",
    "exit_code",
    "history",
    "init_watch",
    "load",
    "locate",
    "prune_cache",
    "record",
    "render",
    "rules",
    "watch",
]

if not TYPE_CHECKING:
    # On demand, so that importing one module of the package does not import the others.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from kerneldiff import api

        return getattr(api, name)

    def __dir__():
        return __all__
