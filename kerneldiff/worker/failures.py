"""Whose fault an exception is: a refusal, a crash, or a limit of this machine."""

from __future__ import annotations

import ast
import dis
import errno
import re
from types import TracebackType

from .protocol import Outcome
from .settings import WorkerSettings
from .statements import statements_at

_CHECKERS = frozenset({"beartype", "chex", "jaxtyping", "pydantic", "typeguard"})
_RAISE = dis.opmap["RAISE_VARARGS"]
# Something ran out, or the sandbox said no.
_MACHINES_ERRORS = frozenset(
    {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENOMEM}
    | {errno.EACCES, errno.EPERM, errno.EXDEV}
)
_LONGEST_MESSAGE = 600


class Unavailable(Exception):
    """This machine or worker cannot run the code, through no fault of the kernel's."""

    def __init__(self, message: str, missing_module: str = "") -> None:
        super().__init__(message)
        self.missing_module = missing_module


def failure(error: BaseException, settings: WorkerSettings) -> Outcome:
    """The outcome of a call that raised."""
    for cause in causes(error):
        if isinstance(cause, Unavailable):
            message = _clean(str(cause), settings)
            return Outcome("unavailable", message, missing_module=cause.missing_module)
        is_machines = isinstance(cause, OSError) and cause.errno in _MACHINES_ERRORS
        if is_machines or isinstance(cause, (ImportError, MemoryError)):
            missing = cause.name if isinstance(cause, ModuleNotFoundError) else None
            return Outcome("unavailable", describe(cause, settings), missing_module=missing or "")
    return Outcome(
        "refused" if _on_purpose(error, settings) else "crashed", describe(error, settings)
    )


def describe(error: BaseException, settings: WorkerSettings) -> str:
    """One line that is the same on every machine and in every run."""
    try:
        text = str(error).partition("=== Source Location Trace")[0]  # That is XLA's C++ stack.
    except Exception:  # A release's own exception class can do anything.
        text = ""
    if "Traceback (most recent call last)" in text:  # From a callback; the end says what it was.
        return _clean(text.strip().rpartition("\n")[2], settings)
    if isinstance(error, AssertionError) and not text:
        text = _failed_assertion(error)
    return _clean(f"{type(error).__name__}: {text}".removesuffix(": "), settings)


def without_library_folders(text: str) -> str:
    return re.sub(r"/[^\s'\"(]*/(?:site-packages|lib/python3\.\d+)/", "", text)


def causes(error: BaseException) -> list[BaseException]:
    """The exception, then those that it was explicitly raised from."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def frames(error: BaseException) -> list[TracebackType]:
    """The traceback, outermost first."""
    entries = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _failed_assertion(error: AssertionError) -> str:
    for entry in frames(error)[-1:]:
        for statement in statements_at(entry.tb_frame.f_code.co_filename, entry.tb_lineno):
            if isinstance(statement, ast.Assert):
                return ast.unparse(statement)
    return ""


def _on_purpose(error: BaseException, settings: WorkerSettings) -> bool:
    if type(error).__module__.partition(".")[0] in _CHECKERS:
        return True
    cause = error.__cause__
    if cause is not None and cause is not error and str(cause) and str(cause) in str(error):
        return _on_purpose(cause, settings)  # A wrapper that passes on whatever went wrong.
    entries = frames(error)
    if not entries:
        return False
    frame = entries[-1].tb_frame
    if str(frame.f_globals.get("__name__")).partition(".")[0] in _CHECKERS:
        return True
    in_release = settings.relative(frame.f_code.co_filename) is not None
    return in_release and frame.f_code.co_code[entries[-1].tb_lasti] == _RAISE


def _clean(text: str, settings: WorkerSettings) -> str:
    for prefix in settings.prefixes:
        text = text.replace(prefix, "")
    if settings.scratch:
        text = text.replace(settings.scratch, "<scratch>")
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    text = without_library_folders(text)
    text = " ".join(re.sub(r" at 0x[0-9a-f]+", "", text).split())
    return text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 1] + "…"
