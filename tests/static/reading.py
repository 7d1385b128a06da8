"""Releases made of a few lines of source, and what reading them gives."""

from textwrap import dedent

from kerneldiff.options import Options
from kerneldiff.sources.release.model import Release, content_digest
from kerneldiff.static.changes.analysis import diff_code, survey_code
from kerneldiff.static.changes.examples import PREAMBLE
from kerneldiff.static.index.code import CodeIndex

KERNEL = "pkg/kernel.py"


def module(text):
    """The usual imports on line 1, then `text`."""
    return "; ".join(PREAMBLE.splitlines()) + "\n" + dedent(text).lstrip("\n")


def function(body):
    """A module whose one function has these statements, from line 3 on."""
    lines = dedent(body).strip("\n").replace("; ", "\n").splitlines()
    return module("def f(x, y, p, i, n, keep):\n" + "".join(f"    {line}\n" for line in lines))


def release(files, version="1", **metadata):
    """`files` maps paths to text or bytes, or is the content of the one file."""
    files = files if isinstance(files, dict) else {KERNEL: files}
    data = {p: c if isinstance(c, bytes) else dedent(c).encode() for p, c in files.items()}
    data = {"pkg/__init__.py": b""} | data
    blobs = {content_digest(content): content for content in data.values()}
    digests = {path: content_digest(content) for path, content in data.items()}
    return Release(name="pkg", version=version, files=digests, load=blobs.__getitem__, **metadata)


def index(files, version="1", **metadata):
    return CodeIndex(release(files, version, **metadata), Options(static=True))


def diff(old, new, **options):
    return diff_code(index(old, "1"), index(new, "2"), Options(static=True, **options))


def survey(files, **options):
    return survey_code(index(files), Options(static=True, **options))


def told(result):
    """Each finding as "rule action"."""
    return sorted(f"{change.rule} {change.action}" for change in result.changes)
