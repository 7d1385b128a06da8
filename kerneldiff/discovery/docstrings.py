"""What a docstring says of each parameter, and the code of its examples."""

import ast
import contextlib
import doctest
import re
from collections.abc import Collection

from docstring_parser import ParseError, google, numpydoc, rest

_ARGUMENTS = ("Argument", "Input", "Inputs", "Keyword Args")
_GOOGLE = google.GoogleParser(
    [
        *google.DEFAULT_SECTIONS,
        *(google.Section(title, "param", google.SectionType.MULTIPLE) for title in _ARGUMENTS),
    ]
)
_LOOSE = re.compile(r"(?m)^\s*(?:[-*] )?`?(\w+(?:, \w+)*)`?\s*((?:\(.*?\)|size|shape)?\s*:.*)")


def entries(docstring: str, names: Collection[str]) -> dict[str, str]:
    """In the Google, NumPy and Sphinx styles, or as a bare `name: text` line."""
    found: list[tuple[str, str]] = []
    for parse in (_GOOGLE.parse, numpydoc.parse, rest.parse) if docstring else ():
        with contextlib.suppress(ParseError):
            for one in parse(docstring).params:
                found.append((one.arg_name, f"{one.type_name or ''}: {one.description or ''}"))
    described: dict[str, str] = {}
    for head, text in (*found, *_LOOSE.findall(docstring)):
        for name in head.split(", "):
            described.setdefault(name, " ".join(text.split()))
    if names and (text := re.search(r"(?m)^\s*- Input:(.*)", docstring)):  # As PyTorch's layers do.
        first = next(iter(names))
        described[first] = f"{described.get(first, '')} shape {text[1]}"
    return {name: text for name, text in described.items() if name in names}


def example_code(docstring: str) -> ast.Module:
    """The statements of its `>>>` lines. They are only read."""
    body: list[ast.stmt] = []
    with contextlib.suppress(ValueError):
        for example in doctest.DocTestParser().get_examples(docstring):
            with contextlib.suppress(SyntaxError):
                body += ast.parse(example.source).body
    return ast.Module(body, [])
