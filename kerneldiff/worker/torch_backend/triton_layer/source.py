"""A kernel's source lines. `inspect` tokenizes them, which takes most of a package's import."""

from __future__ import annotations

import inspect
import linecache
from typing import Any


def source_lines(function: Any) -> tuple[list[str], int]:
    """As `inspect.getsourcelines`. A function at the margin ends before the next such line."""
    code = inspect.unwrap(function).__code__
    lines, start = linecache.getlines(code.co_filename), code.co_firstlineno - 1
    end = max((line or 0 for _, _, line in code.co_lines()), default=0)
    if not start + 1 < end <= len(lines) or lines[start][0] in " \t":
        return inspect.getsourcelines(function)
    while end < len(lines) and lines[end][0] in " \t\r\n#)]}":
        end += 1
    found = lines[start:end]
    text = "".join(found)
    if any(text.count(quotes) % 2 for quotes in ('"""', "'''")):
        return inspect.getsourcelines(function)  # It stopped inside a string.
    return found, start + 1
