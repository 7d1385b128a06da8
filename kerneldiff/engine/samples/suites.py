"""Where a release's tests are, and which of them to read."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from packaging.version import InvalidVersion, Version

from kerneldiff.options import Options
from kerneldiff.sources import Release, open_repository, resolve_one
from kerneldiff.static import CodeIndex, Definition, is_test_path, parse
from kerneldiff.support import cache_key

_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_tests?)\.py$")
_MOST_FILES_READ, _LEVELS, _MOST_WRAPPERS = 4, 4, 12  # For one entry point.
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class ChosenTest:
    path: str
    name: str
    changed: bool  # The newer release adds or changes it.


@dataclass(frozen=True)
class _Test:
    digest: str
    uses: set[str] = field(compare=False)  # Names, also by way of its file's helpers.


def with_tests(release: Release, options: Options) -> Release:
    """With the tests that `--tests` names in place of its own."""
    if not options.tests:
        return release
    suite, folder = _suite(options.tests, release, options), Path(options.tests).resolve().name
    prefix = f"{folder}/" if is_test_path(f"{folder}/") else ""
    paths = {prefix + path.removeprefix(prefix): digest for path, digest in suite.files.items()}
    tests = {path: digest for path, digest in paths.items() if is_test_path(path)}
    theirs = frozenset(tests.values())

    def load(digest: str) -> bytes:
        return (suite if digest in theirs else release).load(digest)

    return replace(release, files={**release.files, **tests}, load=load)


def _suite(place: str, release: Release, options: Options) -> Release:
    folder = Path(place)
    if folder.is_dir() and not any((folder / name).exists() for name in (".git", "HEAD")):
        return resolve_one([place], options)
    repository = open_repository(place, options)
    if repository.find(release.version):
        return repository.at(release.version)
    own = _version(release.packaged_version or "")
    tags = sorted((found, tag) for tag in repository.tags() if (found := _version(tag)))
    earlier = [(version, tag) for version, tag in tags if own and version <= own]
    if earlier and earlier[-1][0] == own:
        return repository.at(earlier[-1][1])
    if release.date and (
        then := repository.log("-1", f"--before={release.date.isoformat()}", "--")
    ):
        return repository.release(then[0])
    # An earlier release's tests ask for nothing that this one lacks.
    return repository.at(earlier[-1][1] if 0 < len(earlier) < len(tags) else "HEAD")


def _version(tag: str) -> Version | None:
    try:
        return Version(re.sub(r"^\D*[-_/]", "", tag))
    except InvalidVersion:
        return None


class Suite:
    def __init__(self, release: Release, older: Release | None) -> None:
        self.release, self._older = release, older
        paths = filter(_TEST_FILE.search, sorted(release.files))
        self._words = {path: set(re.findall(r"\w+", release.text(path))) for path in paths}
        self._tests_in = cache(_tests_in)

    @property
    def is_empty(self) -> bool:
        return not self._words

    def tests_of(
        self, code: CodeIndex, definition: Definition, only_changed: bool
    ) -> list[ChosenTest]:
        """Those that name it or else its nearest wrappers, the changed ones first."""
        paths = [path for path in self._words if self._is_changed(path) or not only_changed]
        found: list[ChosenTest] = []
        for level in _levels_above(code, definition) if paths else ():
            naming = self._naming(level, paths)
            found += [t for t in naming if t not in found and (t.changed or not only_changed)]
            if found:
                break
        return sorted(found, key=lambda test: not test.changed)

    def _naming(self, definitions: Sequence[Definition], paths: list[str]) -> list[ChosenTest]:
        names = {one.qualname.partition(".")[0] for one in definitions}
        words = {word for one in definitions for word in re.split(r"[._]", one.module)}
        paths = [path for path in paths if names & self._words[path]]

        def remoteness(path: str) -> tuple[bool, int]:
            return not self._is_changed(path), -len(words & set(re.split(r"[/._]", path)))

        found = []
        for path in sorted(paths, key=remoteness)[:_MOST_FILES_READ]:
            older = self._older if self._is_changed(path) else None
            before = self._tests_in(older or self.release, path)
            for name, test in self._tests_in(self.release, path).items():
                if names & test.uses:
                    found.append(ChosenTest(path, name, before.get(name) != test))
        return found

    def _is_changed(self, path: str) -> bool:
        return bool(self._older and self._older.files.get(path) != self.release.files[path])


def _levels_above(code: CodeIndex, definition: Definition) -> Iterator[list[Definition]]:
    """It, its callers, and theirs."""
    level, seen = [definition], {definition}
    for _ in range(_LEVELS):
        yield level
        level = sorted({c for one in level for c in code.callers(one)} - seen)[:_MOST_WRAPPERS]
        seen.update(level)
        if not level:
            return


def _tests_in(release: Release, path: str) -> Mapping[str, _Test]:
    try:
        tree = parse(release.text(path) if path in release.files else "")
    except SyntaxError:
        return {}
    members = [m for node in tree.body if isinstance(node, ast.ClassDef) for m in node.body]
    named = [one for one in (*tree.body, *members) if isinstance(one, _Function | ast.ClassDef)]
    uses: dict[str, list[str]] = {}
    for node in named:
        uses.setdefault(node.name, []).extend(_words(node))
    for alias in ast.walk(tree):
        if isinstance(alias, ast.alias) and alias.asname:
            uses.setdefault(alias.asname, []).append(alias.name)
    return {
        node.name: _Test(cache_key(ast.dump(node)), _reached(node.name, uses))
        for node in named
        if isinstance(node, _Function) and node.name.startswith("test")
    }


def _reached(start: str, uses: Mapping[str, list[str]]) -> set[str]:
    found, fresh = {start}, {start}
    while fresh := {word for name in fresh for word in uses.get(name, ())} - found:
        found |= fresh
    return found


def _words(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word) | ast.arg(arg=word):
                yield word
