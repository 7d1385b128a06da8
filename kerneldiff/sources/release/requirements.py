"""The lines of a requirements file."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement

_COMMENT = re.compile(r"(^|\s)#.*")
_TRAILING_OPTIONS = re.compile(r"\s--?[a-zA-Z].*")


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line's number and text, with continuations joined and comments dropped."""
    start, pending = 0, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = _COMMENT.sub("", line).rstrip()
        start = start or number
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield start, pending.strip()
            start, pending = 0, ""


def parse_requirement(line: str) -> Requirement | None:
    """None for an option, a path or anything else that names no package."""
    try:
        return Requirement(_TRAILING_OPTIONS.sub("", " ".join(line.split())))
    except (InvalidRequirement, RecursionError):
        return None


def requirements_in(text: str) -> list[str]:
    parsed = (parse_requirement(line) for _, line in logical_lines(text))
    return [str(requirement) for requirement in parsed if requirement]
