"""Keeps a release's text from acting on the terminal, page or CI log that shows it."""

import re
import unicodedata

# CI runners obey `##[error]`, `##vso[...]` and `##teamcity[...]` anywhere in a line, and
# `::error::` at its start. Each pattern matches the one character that has to change.
LOG_COMMAND = re.compile(r"(?<=#)#(?=\w*\[)")
LINE_COMMAND = re.compile(r"^([^\S\n]*:):", re.MULTILINE)

_UNUSUAL = re.compile(r"[^\x20-\x7e\n]")
# Controls, format characters (bidi and zero-width among them), surrogates, line separators.
_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def visible(text: str) -> str:
    """Every control character but the newline spelled out, as in a Python string."""
    return _UNUSUAL.sub(_spell, text)


def one_line(text: str, limit: int | None = None) -> str:
    line = visible(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else line[: limit - 1].rstrip() + "…"


def without_commands(text: str) -> str:
    """For finished plain text, once it is known where its lines begin."""
    return LINE_COMMAND.sub(r"\1 :", LOG_COMMAND.sub(" #", text))


def _spell(match: re.Match[str]) -> str:
    character = match[0]
    if character == "\t":
        return "    "
    return ascii(character)[1:-1] if unicodedata.category(character) in _INVISIBLE else character
