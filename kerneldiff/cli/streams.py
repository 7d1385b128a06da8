"""Standard output, standard error and `--output`."""

import codecs
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from kerneldiff.api import require_writable_folder
from kerneldiff.errors import CouldNotCheck, InputError
from kerneldiff.options import Progress
from kerneldiff.report import one_line, visible, without_commands
from kerneldiff.support import redact, write_atomically

WIDEST = 120
_PLAIN = {"→": "->", "·": "-", "…": "...", "−": "-", "×": "x", "±": "+-", "≤": "<=", "≥": ">="}


def _plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_PLAIN.get(c) or ascii(c)[1:-1] for c in text), error.end


codecs.register_error("kerneldiff.plainly", _plainly)


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "kerneldiff.plainly").decode(encoding)


def _tell(text: str) -> None:
    with suppress(OSError):  # A closed standard error must not end the run.
        sys.stderr.write(_encodable(without_commands(text), sys.stderr) + "\n")
        sys.stderr.flush()


def inform(message: str) -> None:
    _tell(f"kerneldiff: {visible(redact(message)).rstrip()}")


@contextmanager
def progress(quiet: bool) -> Iterator[Progress | None]:
    """A spinner on a terminal, plain lines elsewhere. Any thread may call it."""
    if quiet:
        yield None
    elif _is_terminal(sys.stderr):
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=True)
        spinner = "line" if console.options.ascii_only else "dots"
        with console.status("", spinner=spinner) as status:
            yield lambda message: status.update(
                Text(_encodable(one_line(redact(message), max(console.width - 3, 9)), sys.stderr))
            )
    else:
        lock = threading.Lock()

        def print_line(message: str) -> None:
            with lock:
                _tell(one_line(redact(message)))

        yield print_line


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(sys.stdout)


def line_width() -> int:
    return max(40, min(shutil.get_terminal_size((100, 24)).columns, WIDEST))


def require_writable_file(path: Path, flag: str) -> None:
    if path.is_dir():
        raise InputError(f"{flag}: {path} is a folder")
    if not path.exists():
        require_writable_folder(path.parent, flag)
    elif not os.access(path, os.W_OK):
        raise InputError(f"{flag}: no permission to write {path}")


def write_file(path: Path, text: str) -> None:
    """An earlier report at that path survives a full disk."""
    data = text.encode(errors="surrogateescape")
    try:
        if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
            path.write_bytes(data)
        else:
            write_atomically(path.resolve(), data)
    except OSError as error:
        raise CouldNotCheck(f"could not write {path}: {error.strerror}") from error


def write_out(text: str, *, as_utf8: bool = False) -> bool:
    """False if the reader of a pipe left early."""
    try:
        if as_utf8:
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode())
        else:
            sys.stdout.write(_encodable(text, sys.stdout))
        sys.stdout.flush()
    except OSError as error:
        # Else Python tries again as it exits, and changes the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise CouldNotCheck(f"could not write the report: {error.strerror}") from error
        return False
    return True
