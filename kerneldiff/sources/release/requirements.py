"""The lines of a requirements file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

_TRAILING_OPTIONS = re.compile(r"\s--?[a-zA-Z].*")


@dataclass(frozen=True)
class RequirementsLine:
    number: int
    wanted: str = ""  # A requirement, path or URL, not yet checked.
    included: str = ""  # The file of `-r` or `-c`.
    is_constraint: bool = False


def requirements_lines(text: str) -> Iterator[RequirementsLine]:
    """As pip reads them. The library's own entry points take only files on disk."""
    import pip_requirements_parser as pip

    parse = pip.get_line_parser()
    for item in pip.preprocess(text):
        if isinstance(item, pip.CommentLine):
            continue
        number, line = item.line_number, " ".join(item.line.split())
        try:
            wanted, options, _ = parse(line.replace("\\", "/"))
        except (pip.OptionParsingError, ValueError):  # Newer installers have more options.
            if wanted := pip.break_args_options(line)[0]:
                yield RequirementsLine(number, wanted)
            continue
        if wanted or options.editables:
            yield RequirementsLine(number, wanted or options.editables[0])
        elif files := options.requirements or options.constraints:
            yield RequirementsLine(number, "", files[0], not options.requirements)


def parse_requirement(line: str) -> Requirement | None:
    """None for an option, a path or anything else that names no package."""
    try:
        return Requirement(_TRAILING_OPTIONS.sub("", " ".join(line.split())))
    except (InvalidRequirement, RecursionError):
        return None


def exact_version(requirement: Requirement) -> Version | None:
    pins = (one.version for one in requirement.specifier if one.operator == "==")
    return next((Version(pin) for pin in pins if "*" not in pin), None)


def requirements_in(text: str) -> list[str]:
    parsed = (parse_requirement(line.wanted) for line in requirements_lines(text))
    return [str(requirement) for requirement in parsed if requirement]
