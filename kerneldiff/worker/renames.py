"""Landlock's first ABI (before Linux 5.19) lets no file move to another folder.

Triton's cache does that with each kernel that it compiles.
"""

from __future__ import annotations

import errno
import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def allow_moves(scratch: str) -> None:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        inner = Path(folder, "inner")
        inner.mkdir()
        (inner / "file").touch()
        try:
            (inner / "file").rename(inner.with_name("file"))
        except OSError:
            # Not a plain function, which Python 3.10's pathlib would bind as a method.
            os.rename = functools.partial(_move, os.rename)
            os.replace = functools.partial(_move, os.replace)


def _move(rename: Callable[..., None], src: Any, dst: Any, **folders: Any) -> None:
    try:
        rename(src, dst, **folders)
    except OSError as error:
        source, target = Path(os.fsdecode(src)), Path(os.fsdecode(dst))
        if error.errno != errno.EXDEV or folders or not source.is_file():
            raise
        # Copied beside the target first, so that no reader finds half of it.
        descriptor, copy = tempfile.mkstemp(dir=target.parent)
        os.close(descriptor)
        shutil.copyfile(source, copy)
        rename(copy, target)
        source.unlink()
