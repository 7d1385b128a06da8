"""A release's text, made harmless for the names and comments of files that we write."""

import re
import textwrap

WIDTH = 96


def short(version: str) -> str:
    return version[:8] if re.fullmatch(r"[0-9a-f]{40}", version) else version


def slug(*parts: str) -> str:
    """Fit for the name of a file, and of a module."""
    return re.sub(r"[^A-Za-z0-9]+", "_", "_".join(parts)).strip("_")[-150:]


def comment(text: str, indent: str = "") -> list[str]:
    """No line of it can end the comment, or pass for metadata or a coding line."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    printable = re.sub(r"coding(?=[:=])", "coding ", printable).replace("///", "/ / /")
    start = f"# {indent}"
    return textwrap.wrap(
        printable,
        WIDTH,
        initial_indent=start,
        subsequent_indent=start,
        break_long_words=False,
        break_on_hyphens=False,
    )
