"""Gathers what upstream says about the step from one release to the next."""

import ast
import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from packaging.version import InvalidVersion, Version

from kerneldiff.commands.audit.changelog import UNRELEASED, ChangelogItem, read_changelog
from kerneldiff.commands.audit.language import says_fix
from kerneldiff.model import Change
from kerneldiff.sources import Commit, Release
from kerneldiff.static import CodeIndex, is_test_path
from kerneldiff.support import decode

_CHANGELOG = re.compile(
    r"((docs?|docs?/source)/)?(change[-_]?log|changes|history|news|releases?|release[-_]?notes|"
    r"whats[-_]?new)(\.(md|markdown|rst|txt))?",
    re.IGNORECASE,
)
_BOILERPLATE = re.compile(r"\[[ xX]\]|[\w-]+-(by|Id|RevId): ")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z])|\n\s*\n|\n\s*[-*] ")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class CommentPlace:
    """The function that a comment stands in."""

    path: str
    function: str
    line: int


@dataclass(frozen=True, kw_only=True)
class Remark:
    text: str
    source: str
    context: str = ""
    whole: bool = False  # It speaks for the whole step, not for one of several commits or releases.
    is_title: bool = False  # Of a commit: it is about all that the commit does.
    aside: bool = False  # From the body of a commit message, where only plain claims count.
    site: CommentPlace | None = None


@dataclass(frozen=True)
class Changelog:
    name: str
    entries: Sequence[ChangelogItem]


def bundled_changelog(release: Release) -> Changelog | None:
    paths = sorted(filter(_CHANGELOG.fullmatch, release.files), key=lambda p: ("/" in p, p.lower()))
    if not paths:
        return None
    return Changelog(paths[0], read_changelog(decode(release.read(paths[0]))))


def from_changelog(
    given: Changelog | None, old: Release, new: Release, *, is_last: bool
) -> list[Remark]:
    """The entries of this step, from the given changelog or else the new release's own."""
    changelog = given or bundled_changelog(new)
    if changelog is None:
        return []
    earlier = None if given else bundled_changelog(old)
    known = {entry.text for entry in earlier.entries} if earlier else set()
    start, end = _version(old.version), _version(new.version)
    has_sections = any(entry.version for entry in changelog.entries)

    def belongs(entry: ChangelogItem) -> bool:
        version = _version(entry.version or "")
        if version and start and end and start < end:
            return start < version <= end
        if earlier:
            return entry.text not in known
        if given and not is_last:
            return False
        # A file that the user keeps may list as unreleased what came after both releases.
        return (not given or not end) if entry.version == UNRELEASED else not has_sections

    entries = [entry for entry in changelog.entries if belongs(entry)]
    whole = len({entry.version for entry in entries}) == 1
    return [
        Remark(text=e.text, source=f"{changelog.name}:{e.line}", context=e.context, whole=whole)
        for e in entries
    ]


def _version(text: str) -> Version | None:
    try:
        return Version(re.sub(r"^[^\d.]*[-_/=]", "", text)) if "." in text else None
    except InvalidVersion:
        return None


def from_commits(commits: Sequence[Commit]) -> Iterator[Remark]:
    for commit in commits:
        subject, _, body = commit.message.partition("\n")
        source, whole = f"commit {commit.hash[:8]}", len(commits) == 1
        yield Remark(text=subject.strip(), source=source, whole=whole, is_title=True)
        entries = read_changelog(body, is_wrapped=True)
        passages = (entry.text for entry in entries if not _BOILERPLATE.match(entry.text))
        for sentence in (one for passage in passages for one in _SENTENCE_END.split(passage)):
            yield Remark(text=sentence, source=source, context=subject, whole=whole, aside=True)


def from_comments(old: CodeIndex, new: CodeIndex, changes: Sequence[Change]) -> Iterator[Remark]:
    """The sentences that the step adds to the comments and docstrings of the files it edits.

    Beside code that did not change they describe it, and claim nothing unless they say "fix".
    """
    edited = {(change.path, change.function) for change in changes}
    paths = sorted({p for p, _ in edited if p.endswith(".py") and not is_test_path(p)})
    gone = [p for p in old.release.files if p.endswith(".py") and p not in new.release.files]
    known = {text for path in (*paths, *gone) for text, _ in _remarks(old, path)}
    for path in paths:
        for text, site in _remarks(new, path):
            if text not in known and ((path, site.function) in edited or says_fix(text)):
                yield Remark(text=text, source=f"{path}:{site.line}", site=site)


def _remarks(code: CodeIndex, path: str) -> Iterator[tuple[str, CommentPlace]]:
    tree = code.tree(path) if path in code.release.files else None
    if tree is None:
        return
    scopes = list(_scopes(tree.body))
    docstrings = [
        (node.body[0].lineno, text)
        for node in ast.walk(tree)
        if isinstance(node, (ast.Module, *_SCOPES)) and (text := ast.get_docstring(node))
    ]
    for line, passage in sorted([*docstrings, *_comments(code.release.text(path))]):
        inside = (name for name, first, last in reversed(scopes) if first <= line <= last)
        site = CommentPlace(path, next(inside, ""), line)
        for sentence in _SENTENCE_END.split(passage):
            yield " ".join(sentence.split()), site


def _scopes(body: Iterable[ast.stmt], owner: str = "") -> Iterator[tuple[str, int, int]]:
    """Functions, classes and methods with their lines, shadowed ones too."""
    for node in body:
        if isinstance(node, _SCOPES):
            yield owner + node.name, node.lineno, node.end_lineno or node.lineno
            if isinstance(node, ast.ClassDef):
                yield from _scopes(node.body, f"{owner}{node.name}.")
        elif isinstance(node, ast.If | ast.Try):
            yield from _scopes([*node.body, *node.orelse], owner)


def _comments(source: str) -> Iterator[tuple[int, str]]:
    """Comments on consecutive lines are one passage."""
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    except (tokenize.TokenError, SyntaxError):
        return
    comments = enumerate(token for token in tokens if token.type == tokenize.COMMENT)
    for _, run in groupby(comments, lambda pair: (pair[1].start[0] - pair[0], pair[1].start[1])):
        own = [token for _, token in run]
        yield own[0].start[0], "\n".join(token.string.lstrip("# ") for token in own)
